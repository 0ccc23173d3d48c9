"""A function under `@fsm.step`, `@fsm.effect` or `@fsm.stage`, and what its annotations rebuild."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from types import SimpleNamespace
from typing import Any, Self, TypeVar, get_args, get_origin, get_type_hints

from attrs import frozen

from .. import _arguments as check
from .._errors import DefinitionError
from .._procedures import Procedure, arun_calls, run_calls
from .._values import bare_result, restore
from .._values.hints import UNIONS
from .._values.records import SCALARS
from . import threads
from .declaring import is_async

_PLAIN = (Any, object, bytes, *SCALARS)
_HOLDERS = (list, Sequence, Iterable, *UNIONS)


@frozen
class Decorated:
    function: Callable[..., Any]
    name: str
    signature: inspect.Signature
    ignore: frozenset[str]  # the arguments that do not say which call it is
    sort: str  # "a step", for instance

    @classmethod
    def of(cls, function: Any, sort: str, name: str, ignore: Iterable[str]) -> Self:
        is_generator = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        if is_generator or not callable(function):
            raise DefinitionError(f"{sort} must be a function that returns, not {function!r:.60}")
        signature, ignored = inspect.signature(function), frozenset(check.several(ignore))
        for argument in sorted(ignored - signature.parameters.keys()):
            raise DefinitionError(f"{name} has no argument {argument!r} to ignore")
        return cls(function, name, signature, ignored, sort)

    def wrap(self, begin: Callable[[Any, Any], Procedure | None]) -> Any:
        """The function, whose calls run the procedure that `begin` gives, if it gives one."""
        threads.inherit_attempts()

        def call(*args: Any, **kwargs: Any) -> Any:
            procedure = begin(args, kwargs)
            return run_calls(procedure) if procedure else self.function(*args, **kwargs)

        async def acall(*args: Any, **kwargs: Any) -> Any:
            procedure = begin(args, kwargs)
            return await (arun_calls(procedure) if procedure else self.function(*args, **kwargs))

        return wraps(self.function)(acall if is_async(self.function) else call)

    def bind(self, args: Any, kwargs: Any) -> dict[str, Any]:
        """A call's arguments by name, with the defaults."""
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments

    def unbind(self, arguments: dict[str, Any]) -> tuple[Any, Any]:
        """The `args` and `kwargs` that `bind` would make these of."""
        bound = inspect.BoundArguments(self.signature, arguments)
        return bound.args, bound.kwargs

    def rebuilt(self, recorded: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Each argument as it is `given`, or else as it was `recorded`, or else its default."""
        bound = self.signature.bind_partial()
        for name, data in recorded.items():
            if name in self.signature.parameters and name not in given:
                bound.arguments[name] = self._argument(name, data)
        bound.arguments |= given
        bound.apply_defaults()
        return bound.arguments

    def _argument(self, name: str, data: Any) -> Any:
        parameter = self.signature.parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            return tuple(bare_result(data))
        hint = Any if parameter.kind is parameter.VAR_KEYWORD else self._type(parameter.annotation)
        return typed(data, hint, f"the argument {name!r}")

    @property
    def return_type(self) -> Any:
        return self._type(self.signature.return_annotation)

    def _type(self, annotation: Any) -> Any:
        """Looks up one annotation alone, since others may name what only a type checker sees."""
        if annotation is inspect.Signature.empty:
            return Any
        names = getattr(inspect.unwrap(self.function), "__globals__", {})
        try:
            return get_type_hints(SimpleNamespace(__annotations__={"it": annotation}), names)["it"]
        except NameError as error:
            raise DefinitionError(
                f"cannot look up the type {annotation!r} of {self.name}: {error}"
            ) from None


def is_data(hint: Any) -> bool:
    """Whether values of this type are stored as they are, so that there is nothing to rebuild."""
    outer, inner = get_origin(hint) or hint, get_args(hint)
    if outer in (dict, Mapping):
        return not inner or (inner[0] in (str, Any) and is_data(inner[1]))
    if outer in _HOLDERS:
        return all(map(is_data, inner))
    return hint in _PLAIN or isinstance(hint, TypeVar)


def typed(data: Any, hint: Any, what: str) -> Any:
    """`data`, as a reader gets it, as the annotated type. `what` names it in the error."""
    if data is None or is_data(hint):
        return bare_result(data)
    try:
        return restore(data, hint)
    except Exception as error:
        raise DefinitionError(f"{what} does not fit {hint!r}: {error}") from error
