"""`@fsm.step`: a call whose result is recorded, so that recovering does not make it again."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar, overload

from attrs import frozen

from .. import _arguments as check
from .._errors import DefinitionError
from .._machine.service import Service
from .._procedures import Procedure, arun_calls, run_calls
from .._values import NotData
from . import calls, threads
from .attempt import Attempt, running
from .declaring import check_service
from .ledger import Ledger
from .workflow import is_async

_P = ParamSpec("_P")
_R = TypeVar("_R")

# What frameworks pass to a tool beside its arguments. By name, so that none has to be imported.
_CONTEXTS = {"RunContext", "RunContextWrapper", "ToolRuntime", "Runtime", "BaseCallbackManager"}
_CONTEXT_HINTS = "RunnableConfig", "InjectedToolCallId", "InjectedState", "InjectedStore"


@frozen
class Durable:
    """A function that has been made a step or an effect."""

    function: Callable[..., Any]
    name: str
    signature: inspect.Signature
    ignore: frozenset[str]

    @classmethod
    def of(cls, function: Any, sort: str, name: str | None, ignore: Iterable[str]) -> "Durable":
        yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        if yields or not callable(function):
            raise DefinitionError(f"{sort} must be a function that returns, not {function!r:.60}")
        own = getattr(function, "__qualname__", type(function).__name__).rpartition("<locals>.")[2]
        name = check.name(own if name is None else name, f"the name of {sort}")
        signature, ignored = inspect.signature(function), set(check.several(ignore))
        for argument in sorted(ignored - signature.parameters.keys()):
            raise DefinitionError(f"{name} has no argument {argument!r} to ignore")
        for argument, parameter in signature.parameters.items():
            if any(hint in str(parameter.annotation) for hint in _CONTEXT_HINTS):
                ignored.add(argument)
        return cls(function, name, signature, frozenset(ignored))

    def wrap(self, begin: Callable[[Attempt, Ledger, Any, Any], Procedure]) -> Any:
        """The function, which goes through `begin` when it is called inside a stage."""
        threads.inherit_attempts()

        def procedure(args: Any, kwargs: Any) -> Procedure | None:
            attempt = running.get()
            if attempt is None or (ledger := attempt._ledger) is None:
                return None
            return (
                None
                if ledger.ended and not ledger.abandoned
                else begin(attempt, ledger, args, kwargs)
            )

        def call(*args: Any, **kwargs: Any) -> Any:
            durable = procedure(args, kwargs)
            return run_calls(durable) if durable else self.function(*args, **kwargs)

        async def acall(*args: Any, **kwargs: Any) -> Any:
            durable = procedure(args, kwargs)
            return await (arun_calls(durable) if durable else self.function(*args, **kwargs))

        return wraps(self.function)(acall if is_async(self.function) else call)

    def arguments(self, args: Any, kwargs: Any) -> dict[str, Any]:
        """Those that say which call it is."""
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments.items()
        return {k: v for k, v in given if k not in self.ignore and not _is_context(v)}

    def digest(self, arguments: dict[str, Any], ledger: Ledger) -> str:
        try:
            digest = calls.digest(self.name, arguments)
        except NotData as error:
            raise DefinitionError(
                f"{self.name}: {error}. Arguments say which call it is: "
                "name this one in ignore= if it does not matter"
            ) from None
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        if ledger.callers.setdefault(digest, code) is not code:
            raise self.name_taken()
        return digest

    def name_taken(self) -> DefinitionError:
        return DefinitionError(f"two functions are named {self.name}: give one of them a name=")

    def type_of(self, annotation: Any) -> Any:
        return calls.annotated_type(self.function, annotation, self.name)

    def keep(self, result: Any) -> Any:
        calls.check_result(result, self.type_of(self.signature.return_annotation))
        return result

    def restore(self, data: Any) -> Any:
        hint = self.type_of(self.signature.return_annotation)
        return calls.typed(data, hint, f"the result of {self.name}")


def _is_context(value: Any) -> bool:
    kinds = type(value).__mro__
    return isinstance(value, Attempt) or any(kind.__name__ in _CONTEXTS for kind in kinds)


@overload
def step(function: Callable[_P, _R], /) -> Callable[_P, _R]: ...
@overload
def step(
    *, ignore: Iterable[str] = (), name: str | None = None, uses: Service | None = None
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]: ...
def step(
    function: Any = None,
    /,
    *,
    ignore: Iterable[str] = (),
    name: str | None = None,
    uses: Service | None = None,
) -> Any:
    """Records each result of a function that is slow or paid for, such as a model call.

    Inside a stage, a call that has finished is not made again after a crash, a pause or a
    transient failure. Outside one, it is an ordinary call. The result must be JSON data, or be
    rebuilt from that by the function's return annotation. An exception is not recorded, and the
    arguments are stored only as a hash.

    With `uses`, a call waits for its turn inside the handler. If the service is down, or the wait
    would take half of the time that is left, it raises, and the handler is called again later at
    no cost.

    Args:
        function: A plain or `async` function.
        ignore: Arguments that do not say which call it is, such as a client.
        name: What its calls are known by. The default is the function's own name.
        uses: The service that each call needs a turn of.
    """
    if function is None:
        return partial(step, ignore=ignore, name=name, uses=uses)
    check_service(uses)
    durable = Durable.of(function, "a step", name, ignore)

    def begin(attempt: Attempt, ledger: Ledger, args: Any, kwargs: Any) -> Procedure:
        digest = durable.digest(durable.arguments(args, kwargs), ledger)
        call = partial(function, *args, **kwargs)
        return ledger.stepping(
            durable.name, digest, call, durable.keep, durable.restore, True, uses
        )

    return durable.wrap(begin)
