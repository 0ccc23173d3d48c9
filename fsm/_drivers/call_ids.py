"""Which run a call of an `@fsm.stage` function belongs to.

A call with plain JSON arguments is known by a hash of them and of the function's name. Other
arguments add their classes to the hash.

Calls can still differ in hidden parts, such as a secret. The first such call takes the id, and the
others get ids of their own. The log says whose a run is, in its handler's label: `name(hidden)`,
with a hash of those parts, or `name()` where calls cannot differ. Every script is the module
`__main__`, so its functions' labels end with ` in script.py`.
"""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple, Self

from attrs import evolve, frozen

from .._define import calls
from .._define.calls import Detail
from .._define.declaring import check_ignored
from .._define.digest_migration import is_old
from .._define.workflow import Stage
from .._errors import DefinitionError, RefusedError, RunBusyError
from .._log.repository import Repository
from .._values import NotData, copy, to_data
from .._values.records import leaves
from .call_ids_migration import OldName
from .function_names import Name, as_stated, check_own_name, name_of
from .journal import Journal

_RunId = str | Callable[..., str | None] | None
_STAR_ARGS = inspect.Parameter.VAR_POSITIONAL
_NO_CAPTURES = calls.hashed([])[:20]
_SCRIPTS = "__main__", "__mp_main__"  # the second is the same script, in a spawned process
_IN_SCRIPT = ") in "


class Found(NamedTuple):
    run_id: str | None
    label: str  # for the handler
    is_unclaimed: bool = False  # there is no such run yet, and a different call may get there first


class CallJournal(Journal):
    """Checks, whenever it reads the run, that it is not another call's."""

    found: Found

    def refresh(self, *, missing_ok: bool = False) -> Self:
        super().refresh(missing_ok=missing_ok)
        if self.session.exists and not self.committed:
            if self.found.is_unclaimed:
                raise RunBusyError(f"another call has just begun run {self.run_id!r}")
            name = self.run.plan.name
            labels = _label_of(self), self.found.label
            theirs, ours = (label.removeprefix(name).partition(_IN_SCRIPT)[2] for label in labels)
            if theirs and ours and theirs != ours:
                raise RefusedError(
                    f"run {self.run_id!r} belongs to the {name} of {theirs}, and this is {ours}. "
                    "Give this function a name= of its own, or if it is the same function, "
                    + as_stated(Name(name, f"__main__.{name}"))
                )
        return self


@frozen
class Identity:
    """What one call's run is known by, and the inputs that are recorded with it."""

    naming: "Naming"
    inputs: dict[str, Any]
    run_id: str | None
    hidden: str = ""  # a hash of all the arguments' parts, if other calls may have this id
    old_name: OldName | None = None
    as_spawned: "Identity | None" = None  # a spawned process may have stored it under its own name
    as_released: "Identity | None" = None  # formats 1 and 2 ignored which fields were set

    @property
    def needs_reading(self) -> bool:
        return bool(self.hidden or self.as_spawned or self.as_released)

    def run_in(self, store: Repository) -> Found:
        if (spawned := self.as_spawned) and _label_in(store, str(spawned.run_id)):
            return spawned.run_in(store)
        if (released := self.as_released) and released._has_an_old_run(store):
            return released.run_in(store)
        naming, name = self.naming, self.naming.stage.name
        ours = f"{name}({self.hidden}{_IN_SCRIPT + naming.script if naming.script else ')'}"
        if not (self.old_name and (first := self.run_id)):
            return Found(self.run_id, ours)
        labels = {}
        for id in first, *(_id(name, first, _NO_CAPTURES, *more) for more in ([], [self.hidden])):
            labels[id] = label = _label_in(store, id)
            if f"{self.hidden})" in label or label.startswith(f"{name}()"):
                return Found(id, ours)
        old = self.old_name.candidates(labels, partial(_label_in, store))
        if old and self.old_name.inputs_are_whole():
            return Found(*next(iter(old.items())))
        for id, label in (labels | old).items():
            if label and (not naming.stage.idempotent or old.get(id, name) != name):
                raise RefusedError(
                    f"run {id!r} may be this very call of {name}: they differ at most in hidden "
                    "parts, such as a secret or a private attribute. Give run_id= to go on with "
                    "that run or with a new one, or leave out with ignore= what does not matter"
                )
        return Found(next(id for id, label in labels.items() if not label), ours, True)

    def _has_an_old_run(self, store: Repository) -> bool:
        ids = {self.run_id, self.old_name and self.old_name.id_without_classes}
        journals = (Journal(store, id).refresh(missing_ok=True) for id in ids if id)
        return any(each.session.exists and is_old(each.run.events[0]) for each in journals)


def _label_in(store: Repository, run_id: str) -> str:
    """Empty if there is no such run."""
    return _label_of(Journal(store, run_id).refresh(missing_ok=True))


def _label_of(journal: Journal) -> str:
    return str(journal.run.plan.stages[0].run) if journal.session.exists else ""


def _id(name: str, *parts: Any) -> str:
    return f"{name:.100}-{calls.hashed(parts)[:20]}"


@frozen
class Naming:
    """Gives each call of one function its `Identity`."""

    stage: Stage
    full_name: str
    script: str  # the file's name, if the function is known only as a part of `__main__`
    may_capture: bool  # so a stored label may have hashes of what it captured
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
        script, full_name = "", name_of(function, name).in_full
        if name is None and run_id is None:
            check_own_name(function, ignore)
            if function.__module__ in _SCRIPTS:
                script = PurePath(inspect.unwrap(function).__globals__.get("__file__", "")).name
        check_ignored(inspect.signature(function), ignore, stage.name)
        may_capture = hasattr(function, "__wrapped__") if name is None else name != full_name
        return cls(stage, full_name, script, may_capture, run_id, ignore)

    def of_call(self, bound: inspect.BoundArguments, args: Any, kwargs: Any) -> Identity:
        inputs = self._inputs(bound)
        if self.run_id is not None:
            named = self.run_id(*args, **kwargs) if callable(self.run_id) else self.run_id
            return Identity(self, inputs, named)
        identity = self._identity(self.full_name, bound, inputs)
        if self.full_name.startswith("__mp_main__."):
            in_parent = self._identity(self.full_name.replace("mp_", "", 1), bound, inputs)
            return evolve(in_parent, as_spawned=identity)
        return identity

    def _identity(
        self, full_name: str, bound: inspect.BoundArguments, inputs: dict[str, Any]
    ) -> Identity:
        identity = self._known_by(full_name, bound, inputs, unset=True)
        old = self._known_by(full_name, bound, inputs, unset=False) if identity.hidden else identity
        return identity if old.run_id == identity.run_id else evolve(identity, as_released=old)

    def _known_by(
        self, full_name: str, bound: inspect.BoundArguments, inputs: dict[str, Any], *, unset: bool
    ) -> Identity:
        id, parameters = _id(self.stage.name, full_name, inputs), bound.signature.parameters
        rich = {  # the arguments that are more than their data
            name: value
            for name, value in bound.arguments.items()
            if name in inputs and not _is_told_by_its_data(value, parameters[name], unset)
        }
        if not rich:
            return Identity(self, inputs, id)
        try:
            details = Detail.SHOWN, Detail.ALL
            shown, in_full = (calls.digest("", rich, each, unset=unset) for each in details)
        except NotData as error:
            raise _cannot_tell(error, "...") from None
        name, hidden = self.stage.name, calls.hashed([[], in_full])[:20]
        old = OldName(name, id, self.may_capture, lambda: shown == in_full or _is_kept_whole(rich))
        return Identity(self, inputs, _id(name, id, shown), hidden, old)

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
                # Format 1 had no bytes, and a run refuses a call whose inputs differ from its own.
                if counts or not any(type(leaf) is bytes for _, leaf in leaves(data)):
                    inputs[name] = data
        return inputs


def _is_told_by_its_data(value: Any, parameter: inspect.Parameter, unset: bool) -> bool:
    """True for the default, and for plain data that has other JSON than the default."""
    default = parameter.default
    if value is default:
        return True
    try:
        if type(value) is type(default) and _exact(value, unset) == _exact(default, unset):
            return True
        spelled = calls.hashed(to_data(default, "it", whole=False))
    except (NotData, RecursionError):
        spelled = None
    data = list(value) if parameter.kind is _STAR_ARGS else value
    return calls.is_plain(data) and (spelled is None or spelled != calls.hashed(data))


def _exact(value: Any, unset: bool = False) -> str:
    return calls.hashed(calls.spelling(value, unset=unset))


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
