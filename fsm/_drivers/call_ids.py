"""Which run a call of an `@fsm.stage` function belongs to.

A call with plain JSON arguments is known by a hash of them and of the function's name. Other
arguments add their classes to the hash.

Calls can still differ in hidden parts, such as a secret. The first such call takes the id, and the
others get ids of their own. The log says whose a run is, in its handler's label: `name(hidden)`,
with a hash of those parts, or `name()` where calls cannot differ. Every script is the module
`__main__`, so its functions' labels end with ` in script.py`.
"""

import inspect
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import PurePath
from typing import Any, NamedTuple, Self

from attrs import frozen

from .._define import calls
from .._define.calls import Detail
from .._define.decorated import Decorated
from .._errors import DefinitionError, RefusedError, RunBusyError
from .._log.repository import Repository
from .._machine.state import Run
from .._values import NotData, copy, to_data
from .._values.records import leaves
from .call_ids_migration import has_old_run, may_be_ours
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
            labels = _label_of(self.run), self.found.label
            theirs, ours = (label.removeprefix(name).partition(_IN_SCRIPT)[2] for label in labels)
            if theirs and ours and theirs != ours:
                raise RefusedError(
                    f"run {self.run_id!r} belongs to the {name} of {theirs}, and this is {ours}. "
                    "Give this function a name= of its own, or if it is the same function, "
                    + as_stated(Name(name, f"__main__.{name}"))
                )
        return self


class CallId(NamedTuple):
    run_id: str | None
    hidden: str = ""  # a hash of all the arguments' parts, if other calls may have this id
    without_classes: str = ""  # the id that the arguments' data has by itself
    hiding: Any = None  # the arguments, if they have hidden parts


@frozen
class Naming:
    """Finds the run of each call of one function."""

    decorated: Decorated
    run_id: _RunId
    idempotent: bool
    full_name: str
    script: str  # the file's name, if the function is known only as a part of `__main__`
    may_capture: bool  # so a stored label may have hashes of what it captured

    @classmethod
    def of(cls, decorated: Decorated, name: str | None, run_id: _RunId, idempotent: bool) -> Self:
        function = decorated.function
        script, full_name = "", name_of(function, name).in_full
        if name is None and run_id is None:
            check_own_name(function, decorated.ignore)
            if function.__module__ in _SCRIPTS:
                script = PurePath(inspect.unwrap(function).__globals__.get("__file__", "")).name
        may_capture = hasattr(function, "__wrapped__") if name is None else name != full_name
        return cls(decorated, run_id, idempotent, full_name, script, may_capture)

    def inputs(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """What the run records of a call's arguments."""
        inputs, decorated = {}, self.decorated
        for name, value in arguments.items():
            if name in decorated.ignore:
                continue
            is_default = value is decorated.signature.parameters[name].default
            counts = self.run_id is None and not is_default
            what = f"the argument {name!r} of {decorated.name}"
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

    def ids(self, args: Any, kwargs: Any, inputs: dict[str, Any]) -> list[CallId]:
        """A call's own id, and then those that an earlier format would have given it."""
        if self.run_id is not None:
            return [CallId(self.run_id(*args, **kwargs) if callable(self.run_id) else self.run_id)]
        arguments, ids = self.decorated.bind(args, kwargs), {}
        in_parent = re.sub(r"^__mp_main__\.", "__main__.", self.full_name)
        for full_name in dict.fromkeys([in_parent, self.full_name]):
            id = self._id(full_name, arguments, inputs, unset=True)
            former = self._id(full_name, arguments, inputs, unset=False) if id.hidden else id
            ids[id.run_id] = id
            ids.setdefault(former.run_id, former)
        return list(ids.values())

    def _id(
        self, full_name: str, arguments: dict[str, Any], inputs: dict[str, Any], *, unset: bool
    ) -> CallId:
        name, parameters = self.decorated.name, self.decorated.signature.parameters
        id = _run_id(name, full_name, inputs)
        rich = {  # the arguments that are more than their data
            key: arguments[key]
            for key in inputs
            if not _is_told_by_its_data(arguments[key], parameters[key], unset)
        }
        if not rich:
            return CallId(id)
        try:
            details = Detail.SHOWN, Detail.ALL
            shown, in_full = (calls.digest("", rich, each, unset=unset) for each in details)
        except NotData as error:
            raise _cannot_tell(error, "...") from None
        hidden = calls.hashed([[], in_full])[:20]
        return CallId(_run_id(name, id, shown), hidden, id, None if shown == in_full else rich)

    def find(self, store: Repository, ids: list[CallId]) -> Found:
        """It reads the store only if there are several ids, or one with hidden parts."""
        read, name = cache(partial(_read, store)), self.decorated.name
        stored = (id for id in ids[:0:-1] if has_old_run(read(id.run_id), read(id.without_classes)))
        first, hidden, without_classes, hiding = next(stored, ids[0])
        ours = f"{name}({hidden}{_IN_SCRIPT + self.script if self.script else ')'}"
        if not (first and hidden):
            return Found(first, ours)
        labels = {}
        for id in first, *(_run_id(name, first, _NO_CAPTURES, *more) for more in ([], [hidden])):
            labels[id] = label = _label_of(read(id))
            if f"{hidden})" in label or label.startswith(f"{name}()"):
                return Found(id, ours)
        old = {id: its for id, its in labels.items() if may_be_ours(its, name, self.may_capture)}
        if _label_of(read(without_classes)) == name:
            old[without_classes] = name
        if old and _is_kept_whole(hiding):  # so the inputs say whose run it is
            return Found(*next(iter(old.items())))
        for id, label in (labels | old).items():
            if label and (not self.idempotent or old.get(id, name) != name):
                raise RefusedError(
                    f"run {id!r} may be this very call of {name}: they differ at most in hidden "
                    "parts, such as a secret or a private attribute. Give run_id= to go on with "
                    "that run or with a new one, or leave out with ignore= what does not matter"
                )
        return Found(next(id for id, label in labels.items() if not label), ours, True)


def _read(store: Repository, run_id: str | None) -> Run | None:
    journal = Journal(store, run_id).refresh(missing_ok=True) if run_id else None
    return journal.run if journal and journal.session.exists else None


def _label_of(run: Run | None) -> str:
    return str(run.plan.stages[0].run) if run else ""


def _run_id(name: str, *parts: Any) -> str:
    return f"{name:.100}-{calls.hashed(parts)[:20]}"


def _is_told_by_its_data(value: Any, parameter: inspect.Parameter, unset: bool) -> bool:
    """True for the default, and for plain data that has other JSON than the default."""
    default = parameter.default
    if value is default:
        return True
    try:
        if type(value) is type(default) and _is_same(value, default, unset):
            return True
        spelled = calls.hashed(to_data(default, "it", whole=False))
    except (NotData, RecursionError):
        spelled = None
    data = list(value) if parameter.kind is _STAR_ARGS else value
    return calls.is_plain(data) and (spelled is None or spelled != calls.hashed(data))


def _is_same(one: Any, other: Any, unset: bool) -> bool:
    return len({calls.digest("", {"": it}, Detail.ALL, unset=unset) for it in (one, other)}) == 1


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
