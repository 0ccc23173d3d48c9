"""What the machine needs from a store. A store keeps lines of text and knows no rules."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self

from attrs import Factory, asdict, astuple, define, frozen

from .._errors import CorruptRunError, DefinitionError, RunBusyError, RunNotFoundError, StoreError
from .._locks import ForkSafeLock
from .._machine.activity import Details
from .._machine.vocabulary import Activity, Kind, Signal, Status
from .query import Allowed, Query

if TYPE_CHECKING:
    from concurrent.futures import Future

_UNKNOWN = Details()
_MAX_DERIVED = 200_000  # summaries that a store object remembers having read from logs


class _HasDetails:
    """The details are not attrs fields, because stores rely on there being just six of those."""

    __slots__ = ("_known",)

    @property
    def _details(self) -> Details | None:
        """None if the summary was made from the six fields alone."""
        return getattr(self, "_known", None)

    def _with(self, details: Details | None) -> Self:
        """Only for a summary that has just been made."""
        object.__setattr__(self, "_known", details)
        return self

    @property
    def stage(self) -> str | None:
        """The stage that the run has reached, unless it is done."""
        return (self._details or _UNKNOWN).stage

    @property
    def kind(self) -> Kind | None:
        """Of the run's escalation."""
        return (self._details or _UNKNOWN).kind

    @property
    def signal(self) -> Signal | None:
        """Of the run's escalation."""
        return (self._details or _UNKNOWN).signal

    @property
    def reason(self) -> str:
        """Of the run's escalation, in 200 characters at most."""
        return (self._details or _UNKNOWN).reason

    @property
    def cost(self) -> float:
        """What the run has spent."""
        return (self._details or _UNKNOWN).cost

    @property
    def activity(self) -> Activity | None:
        """What a `running` run is doing."""
        return (self._details or _UNKNOWN).activity

    @property
    def wakes_at(self) -> float | None:
        """When a worker next has something to do for the run."""
        return (self._details or _UNKNOWN).wakes_at

    @property
    def service(self) -> str | None:
        """The service that the run waits for."""
        return (self._details or _UNKNOWN).service


@frozen(repr=False)
class RunSummary(_HasDetails):
    """What a listing shows of a run. `version` counts its events; times are Unix seconds.

    A store keeps these six fields, and only they are compared. A summary from `find` also has
    `stage`, `kind`, `signal`, `reason`, `cost`, `activity`, `wakes_at` and `service`.
    """

    run_id: str
    workflow: str
    status: Status
    version: int
    started: float
    updated: float

    def _having(self, details: Details | None) -> "RunSummary":
        return RunSummary(*astuple(self, recurse=False))._with(details)

    def _as_dict(self) -> dict[str, Any]:
        """The fields and the details."""
        return asdict(self) | (self._details or _UNKNOWN)._asdict()

    def __repr__(self) -> str:
        shown = self._as_dict() if self._details else asdict(self)
        return f"RunSummary({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a copy has the details too."""
        return _rebuild, (astuple(self), self._details)


def _rebuild(fields: tuple[Any, ...], details: Details | None) -> RunSummary:
    return RunSummary(*fields)._with(details)


class Repository(ABC):
    """Append-only logs, one a run. Every method may be called from any thread.

    An event is one line of ASCII JSON with no line break, and comes back exactly as it went in.
    Trouble with the medium is raised as `StoreError`.
    """

    _location: str | None = None  # what `--store` opens it by from any folder, with no password

    @abstractmethod
    def append(self, summary: RunSummary, events: Sequence[str], *, expected: int) -> None:
        """Adds all of `events` and the new `summary`, or nothing, and returns once that is durable.

        Raises `ConflictError` unless the log holds exactly `expected` events (0 for a new run).
        """

    @abstractmethod
    def read(self, run_id: str, *, after: int = 0) -> Sequence[str]:
        """The run's events in order, less the first `after`. Raises `RunNotFoundError`."""

    @abstractmethod
    def list(self) -> Sequence[RunSummary]:
        """The latest summary of every run, oldest run first."""

    @abstractmethod
    def delete(self, run_id: str) -> None:
        """Removes the run. Raises `RunNotFoundError`."""

    @abstractmethod
    def hold(self, run_id: str) -> AbstractContextManager["Future[None] | None"]:
        """Reserves the run, which need not exist yet, until the block or the process ends.

        Entering raises `RunBusyError` at once if anyone holds it, even this thread. The block
        may be left from another thread. Reading and appending need no hold.

        A store that can lose a hold, such as a lease that it fails to renew, yields a future, and
        fails it with a `StoreError` before anyone else can take the run. The driver then stops.
        """

    def is_held(self, run_id: str) -> bool:
        """Whether `hold` would be refused now.

        This default takes the hold for a moment, and a driver that comes just then is refused.
        """
        try:
            with self.hold(run_id):
                return False
        except RunBusyError:
            return True

    def select_runs(
        self,
        *,
        status: Allowed = None,
        activity: Allowed = None,
        kind: Allowed = None,
        signal: Allowed = None,
        workflow: Allowed = None,
        since: float | None = None,
        service: str | None = None,
        due: float | None = None,
        limit: int | None = None,
        before: tuple[float, str] | None = None,
    ) -> Sequence[RunSummary]:
        """The summaries, with their details, that pass every filter. `fsm.find` is built on this.

        The first five are tuples of allowed values. The activity is the stored one, which is
        never `orphaned`. `since` is the earliest `updated`, and `due` the latest `wakes_at`.
        With `due` the order is by `wakes_at`; else with `service` by `updated`; else by `started`.
        `before` is for paging: it keeps runs whose `(started, run_id)` is less, in reverse order.

        This default lists every run, and reads the log of each that may match and has changed.
        """
        query = Query(status, activity, kind, signal, workflow, since, service, due, limit, before)
        return self._runs_matching(query)

    def shared_records(self) -> Mapping[str, str]:
        """The few small texts that users of the store share, such as each service's state.

        This default keeps them in the store object, so other processes do not share them.
        """
        return dict(_memory_of(self).records)

    def update_record(self, name: str, change: Callable[[str | None], str | None]) -> None:
        """Replaces a record with `change(record)`, atomically. None stands for no record.

        `change` must be quick and must not use the store. It may be called again after a lost
        race. A power cut may undo the latest updates.
        """
        memory = _memory_of(self)
        with memory.updating:
            if (text := change(memory.records.get(name))) is None:
                memory.records.pop(name, None)
            else:
                memory.records[name] = text

    def _runs_matching(self, query: Query) -> Sequence[RunSummary]:
        return query.pick(self._with_details(filter(query.may_match, self.list())))

    def _with_details(self, runs: Iterable[RunSummary]) -> Sequence[RunSummary]:
        """Gives details from the log to those that lack them, less any deleted meanwhile."""
        derived, found = _memory_of(self).derived, []
        for run in runs:
            if run._details is None:
                listed, detailed = derived.get(run.run_id, (None, run))
                if listed != run:
                    try:
                        detailed = _from_log(self, run)
                    except RunNotFoundError:
                        continue
                    derived[run.run_id] = run, detailed
                    if len(derived) > _MAX_DERIVED:
                        derived.clear()
                run = detailed
            found.append(run)
        return found

    def require_room(self, size: int) -> None:  # noqa: B027 - a store may have no way to tell
        """Raises `StoreError` if an append of `size` bytes would not fit now."""

    def close(self) -> None:  # noqa: B027 - a store may have nothing to close
        """Frees what the store has open."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@define
class _Memory:
    """What the defaults keep for one store."""

    records: dict[str, str] = Factory(dict)
    updating: AbstractContextManager[object] = Factory(ForkSafeLock)
    derived: dict[str, tuple[RunSummary, RunSummary]] = Factory(dict)  # as listed; with details


def _memory_of(store: Repository) -> _Memory:
    """A store need not call our `__init__`, and may be frozen or unhashable."""
    memory: _Memory = vars(store).get("_fsm") or vars(store).setdefault("_fsm", _Memory())
    return memory


def _from_log(store: Repository, listed: RunSummary) -> RunSummary:
    """One run that cannot be read must not hide the others, so it gets empty details."""
    from .chain import Chain

    chain = Chain(f"run {listed.run_id!r}")
    try:
        lines = store.read(listed.run_id)
    except CorruptRunError:
        return listed._having(_UNKNOWN)
    if listed.status is Status.DONE and not any('"cost":' in line for line in lines):
        return listed._having(
            _UNKNOWN
        )  # most runs: there is nothing more to tell, so skip the work
    try:
        chain.read(lines[: listed.version])
    except StoreError:  # it is damaged, or of a newer release
        return listed._having(_UNKNOWN)
    return listed._having(chain.summary()._details if chain.version else _UNKNOWN)


def check_store(store: Repository) -> Repository:
    if not isinstance(store, Repository):
        raise DefinitionError(
            f"the store must come from open_store(), not be a {type(store).__name__}"
        )
    return store
