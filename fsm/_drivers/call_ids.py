"""Which run a call of an `@fsm.stage` function belongs to.

A call with plain JSON arguments is known by a hash of them. Release 0.1 knew every call that way,
so a date shared a run with its text, and a model with any other that dumps alike. Such calls now
get an id from their exact values, but take up the run that 0.1 left for them, if there is one.
A run of 0.1 is told by its handler's label, which has no "()" at the end.
"""

import inspect
from collections.abc import Callable
from types import GenericAlias
from typing import Any

from attrs import frozen

from .._define import calls, captures
from .._define.workflow import Stage
from .._errors import DefinitionError, RefusedError
from .._log.repository import Repository
from .._values import NotData, copy, to_data
from .._values.records import leaves
from .journal import Journal

_RunId = str | Callable[..., str | None] | None
_STAR_ARGS = inspect.Parameter.VAR_POSITIONAL


@frozen
class Identity:
    """One call's run, and the inputs that are recorded with it."""

    stage: Stage
    run_id: str | None
    inputs: dict[str, Any]
    earlier_id: str | None = None  # what 0.1 called this call's run, if that differs
    is_only_reading: Callable[[], bool] = lambda: False  # no other call has these inputs

    def run_in(self, store: Repository) -> tuple[str | None, str]:
        """The run's id, and the label for its handler."""
        name = self.stage.name
        if self.earlier_id and _is_of_release_0_1(store, self.earlier_id, name):
            if self.is_only_reading():
                return self.earlier_id, name
            if not self.stage.idempotent:
                raise RefusedError(
                    f"run {self.earlier_id!r}, of an earlier release, may be this very call of "
                    f"{name}, which is not idempotent. Give run_id= to go on with that run or "
                    "with a new one, or prune it"
                )
        return self.run_id, f"{name}()"


def _is_of_release_0_1(store: Repository, run_id: str, name: str) -> bool:
    journal = Journal(store, run_id).refresh(missing_ok=True)
    return journal.session.exists and journal.run.plan.stages[0].run == name


@frozen
class Naming:
    """Gives each call of one function its `Identity`."""

    function: Callable[..., Any]
    stage: Stage
    qualified_name: str  # keeps functions of one name apart in a store
    captured: dict[str, Any]
    run_id: _RunId
    ignore: tuple[str, ...]

    @classmethod
    def of(
        cls,
        function: Callable[..., Any],
        stage: Stage,
        name: str | None,
        run_id: _RunId,
        ignore: tuple[str, ...],
    ) -> "Naming":
        known = {*inspect.signature(function).parameters, *captures.carried_names(function)}
        if unknown := [each for each in ignore if each not in known]:
            raise DefinitionError(f"{stage.name} has no argument {unknown[0]!r} to ignore")
        own_name = f"{function.__module__}.{getattr(function, '__qualname__', stage.name)}"
        captured = captures.captured(function, ignore) if name is None and run_id is None else {}
        return cls(function, stage, name or own_name, captured, run_id, ignore)

    def of_call(self, bound: inspect.BoundArguments, args: Any, kwargs: Any) -> Identity:
        inputs = self._inputs(bound)
        if self.run_id is not None:
            given = self.run_id(*args, **kwargs) if callable(self.run_id) else self.run_id
            return Identity(self.stage, given, inputs)
        by_data = calls.hashed([self.qualified_name, inputs])
        parameters = bound.signature.parameters
        passed = {
            name: list(value) if parameters[name].kind is _STAR_ARGS else value
            for name, value in bound.arguments.items()
            if name in inputs and not _same(value, parameters[name].default)
        }
        by_data_alone = all(_is_told_by_its_data(passed[name], parameters[name]) for name in passed)
        if by_data_alone and not self.captured:
            return Identity(self.stage, self._id(by_data), inputs)
        try:
            exact = calls.digest(calls.hashed([by_data, self.captured]), passed)
        except NotData as error:
            raise _cannot_tell(error, "...") from None

        def is_only_reading() -> bool:
            return by_data_alone or all(
                self._is_as_annotated(value, inputs[name], parameters[name])
                for name, value in passed.items()
            )

        return Identity(self.stage, self._id(exact), inputs, self._id(by_data), is_only_reading)

    def _id(self, digest: str) -> str:
        return f"{self.stage.name:.100}-{digest[:20]}"

    def _inputs(self, bound: inspect.BoundArguments) -> dict[str, Any]:
        inputs = {}
        for name, value in bound.arguments.items():
            if name in self.ignore:
                continue
            counts = self.run_id is None and value is not bound.signature.parameters[name].default
            what = f"the argument {name!r} of {self.stage.name}"
            try:
                data = copy(to_data(value, what, whole=False))
            except NotData as error:
                if counts:  # to leave it out would give two different calls the same output
                    raise _cannot_tell(error, repr(name)) from None
            else:
                # Runs of 0.1 have no bytes in their inputs, and other inputs would be refused.
                if counts or not any(type(leaf) is bytes for _, leaf in leaves(data)):
                    inputs[name] = data
        return inputs

    def _is_as_annotated(self, value: Any, data: Any, parameter: inspect.Parameter) -> bool:
        """Whether the annotation makes this very value of the data, so that no other fits both."""
        try:
            hint = calls.annotated_type(self.function, parameter.annotation, self.stage.name)
            if parameter.kind is parameter.VAR_POSITIONAL:
                hint = GenericAlias(list, hint)
            elif parameter.kind is parameter.VAR_KEYWORD:
                hint = GenericAlias(dict, (str, hint))
            return _same(calls.typed(data, hint, "it"), value)
        except DefinitionError:
            return False


def _is_told_by_its_data(value: Any, parameter: inspect.Parameter) -> bool:
    """Plain data is, unless it spells the default: `[]` is not the default `()`."""
    if not calls.is_plain(value):
        return False
    try:
        return calls.hashed(to_data(parameter.default, "it", whole=False)) != calls.hashed(value)
    except NotData:
        return True


def _same(one: Any, other: Any) -> bool:
    if one is other or type(one) is not type(other):
        return one is other
    try:
        return calls.digest("", {"it": one}) == calls.digest("", {"it": other})
    except NotData:
        return False


def _cannot_tell(error: NotData, argument: str) -> DefinitionError:
    return DefinitionError(
        f"{error}. Arguments say which run a call belongs to: add ignore=[{argument}] if this one "
        "does not matter, or else give run_id="
    )
