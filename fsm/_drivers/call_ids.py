"""Which run a call of an `@fsm.stage` function belongs to.

A call with plain JSON arguments is known by a hash of them, as every call was in release 0.1.
Other arguments add their classes to the hash.

Calls can still differ in what the function's factory was given, or in hidden parts such as a
secret. The first such call takes the id, and the others get ids of their own. The log says whose
a run is, in its handler's label: `name(given, hidden)`, with a hash of each. The label is
`name()` where calls cannot differ, and the bare name in a run of 0.1.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from attrs import frozen

from .._define import calls, captures
from .._define.calls import Detail
from .._define.workflow import Stage
from .._errors import DefinitionError, RefusedError, RunBusyError
from .._log.repository import Repository
from .._values import NotData, copy, to_data
from .._values.records import leaves
from .journal import Journal

_RunId = str | Callable[..., str | None] | None
_STAR_ARGS = inspect.Parameter.VAR_POSITIONAL


class Found(NamedTuple):
    run_id: str | None
    label: str  # for the handler
    is_unclaimed: bool = False  # there is no such run yet, and a different call may get there first


class NewRunJournal(Journal):
    """For a run that was unclaimed. Only under the hold is it certain that it still is."""

    @contextmanager
    def hold(self) -> Iterator[Self]:
        with super().hold():
            if self.session.exists:
                raise RunBusyError(f"another call has just begun run {self.run_id!r}")
            yield self


@frozen
class Identity:
    """What one call's run is known by, and the inputs that are recorded with it."""

    stage: Stage
    inputs: dict[str, Any]
    run_id: str | None
    marks: tuple[str, str] | None = None  # given and hidden, if other calls may have this id
    released_id: str = ""  # what 0.1 called this call's run
    inputs_are_whole: Callable[[], bool] = lambda: True

    def run_in(self, store: Repository) -> Found:
        name = self.stage.name
        if not (self.marks and self.run_id):
            return Found(self.run_id, f"{name}()")
        given, hidden = self.marks
        ours, same_function = f"{name}({given}, {hidden})", f"{name}({given}, "
        ids = [self.run_id, _id(name, self.run_id, given), _id(name, self.run_id, given, hidden)]
        labels = {id: _label_in(store, id) for id in dict.fromkeys([*ids, self.released_id])}
        for id in ids:
            if labels[id] in (ours, f"{name}()"):
                return Found(id, ours)
        if labels[self.released_id] == name and self.inputs_are_whole():
            return Found(self.released_id, name)
        for id, label in labels.items():
            may_be_ours = label == name or (id in ids and label.startswith(same_function))
            if may_be_ours and not self.stage.idempotent:
                raise RefusedError(
                    f"run {id!r} may be this very call of {name}, which is not idempotent: they "
                    "differ at most in hidden parts, such as a secret or a private attribute. Give "
                    "run_id= to go on with that run or with a new one, or leave out with ignore= "
                    "what does not matter"
                )
        return Found(next(id for id in ids if not labels[id]), ours, is_unclaimed=True)


def _label_in(store: Repository, run_id: str) -> str:
    """Empty if there is no such run."""
    journal = Journal(store, run_id).refresh(missing_ok=True)
    return str(journal.run.plan.stages[0].run) if journal.session.exists else ""


def _id(name: str, *parts: Any) -> str:
    return f"{name:.100}-{calls.hashed(parts)[:20]}"


@frozen
class Naming:
    """Gives each call of one function its `Identity`."""

    stage: Stage
    qualified_name: str  # keeps functions of one name apart in a store
    given: list[Any]  # what its factory was given
    given_in_full: list[Any]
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
        known = {*inspect.signature(function).parameters, *captures.variables(function)}
        if unknown := [each for each in ignore if each not in known]:
            raise DefinitionError(f"{stage.name} has no argument {unknown[0]!r} to ignore")
        own_name = f"{function.__module__}.{getattr(function, '__qualname__', stage.name)}"
        given, in_full = (
            captures.captured(function, ignore, detail) if name is None and run_id is None else []
            for detail in (Detail.SHOWN, Detail.ALL)
        )
        return cls(stage, name or own_name, given, in_full, run_id, ignore)

    def of_call(self, bound: inspect.BoundArguments, args: Any, kwargs: Any) -> Identity:
        inputs = self._inputs(bound)
        if self.run_id is not None:
            named = self.run_id(*args, **kwargs) if callable(self.run_id) else self.run_id
            return Identity(self.stage, inputs, named)
        released_id = _id(self.stage.name, self.qualified_name, inputs)
        parameters = bound.signature.parameters
        rich = {  # the arguments that are more than their data
            name: value
            for name, value in bound.arguments.items()
            if name in inputs and not _is_told_by_its_data(value, parameters[name])
        }
        if not rich and not self.given_in_full:
            return Identity(self.stage, inputs, released_id)
        try:
            shown, in_full = (calls.digest("", rich, each) for each in (Detail.SHOWN, Detail.ALL))
        except NotData as error:
            raise _cannot_tell(error, "...") from None
        return Identity(
            self.stage,
            inputs,
            _id(self.stage.name, released_id, shown) if rich else released_id,
            (calls.hashed(self.given)[:20], calls.hashed([self.given_in_full, in_full])[:20]),
            released_id,
            lambda: shown == in_full or _is_kept_whole(rich),
        )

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


def _is_told_by_its_data(value: Any, parameter: inspect.Parameter) -> bool:
    """The default is, and so is plain data unless it spells the default: `[]` is not `()`."""
    default = parameter.default
    if value is default:
        return True
    try:
        if type(value) is type(default) and _exact(value) == _exact(default):
            return True
        spelled = calls.hashed(to_data(default, "it", whole=False))
    except (NotData, RecursionError):
        spelled = None
    data = list(value) if parameter.kind is _STAR_ARGS else value
    return calls.is_plain(data) and (spelled is None or spelled != calls.hashed(data))


def _exact(value: Any) -> str:
    return calls.hashed(calls.spelling(value))


def _is_kept_whole(value: Any) -> bool:
    try:
        to_data(value, "it")
    except NotData:
        return False
    return True


def _cannot_tell(error: NotData, argument: str) -> DefinitionError:
    return DefinitionError(
        f"{error}. Arguments say which run a call belongs to: add ignore=[{argument}] if this one "
        "does not matter, or else give run_id="
    )
