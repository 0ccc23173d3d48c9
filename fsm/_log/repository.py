"""What the machine needs from a store. A store keeps lines of text and knows no rules."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any, Self

from attrs import Factory, define, evolve

from .._errors import CorruptRunError, DefinitionError, RunBusyError, RunNotFoundError, StoreError
from .._machine.activity import RunSummary as RunSummary
from .._machine.vocabulary import Status
from .._runtime import runtime_of
from .query import Brief, Query

if TYPE_CHECKING:
    from concurrent.futures import Future

_MAX_CACHED = 200_000  # summaries whose details were read from logs, for each store object
# A run that is done, and has none of these in its log, has no details.
_EVENTFUL = re.compile(r'"(?:failure|stop)":|"type":"(?:spent|answered|rolledback)"')


class Repository(ABC):
    """Append-only logs, one a run. Every method may be called from any thread.

    An event is one line of ASCII JSON with no line break, and comes back exactly as it went in.
    Trouble with the medium is raised as `StoreError`.

    Attributes:
        public_location: What `open_store` or `--store` opens the store by from any folder, less
            any password. Notifications show it in the commands that answer them.
    """

    public_location: str | None = None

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
        """The latest summary of every run, oldest run first, with all its details or none."""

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

    def select_runs(self, **filters: Any) -> Sequence[RunSummary]:
        """The summaries, with their details, that pass every filter. `fsm.find` is built on this.

        The filters are the fields of `fsm.ports.store.Query`. This default lists every run, and
        reads the log of each that may match, lacks its details and has changed.
        """
        query = Query(**filters)
        listed = filter(query.may_match, self.list())
        runs = (run if run.tally else self.read_details(run) for run in listed)
        return query.pick(filter(None, runs))

    def select_briefs(self, **filters: Any) -> Sequence[Brief]:
        """The same runs as `select_runs` with no `limit`, in any order."""
        return [brief_of(run) for run in self.select_runs(**filters)]

    def search_runs(self, part: bytes) -> Collection[str] | None:
        """The ids of the runs whose `fsm.ports.store.search_text` has this part in it.

        None says that there is no index of those texts. `fsm.find` then reads the logs.
        """
        return None

    def read_details(self, listed: RunSummary) -> RunSummary | None:
        """A summary that lacks its details, with them read from the log. None if the run is gone.

        The result is cached until the run changes. A run whose log is damaged, or of a newer
        format, is returned as it was given, so that it does not hide the others.
        """
        cache = runtime_of(self).part(_Memory).summaries
        before, detailed = cache.get(listed.run_id, (None, listed))
        if before != listed:
            try:
                detailed = _from_log(listed, self.read(listed.run_id))
            except RunNotFoundError:
                return None
            except CorruptRunError:
                detailed = listed
            if len(cache) >= _MAX_CACHED:
                cache.clear()
            cache[listed.run_id] = listed, detailed
        return detailed

    def shared_records(self) -> Mapping[str, str]:
        """The few small texts that users of the store share, such as each service's state.

        This default keeps them in the store object, so other processes do not share them.
        """
        return dict(runtime_of(self).part(_Memory).records)

    def update_record(self, name: str, change: Callable[[str | None], str | None]) -> None:
        """Replaces a record with `change(record)`, atomically. None stands for no record.

        `change` must be quick and must not use the store. It may be called again after a lost
        race. A power cut may undo the latest updates.
        """
        memory = runtime_of(self).part(_Memory)
        with memory.updating:
            if (text := change(memory.records.get(name))) is None:
                memory.records.pop(name, None)
            else:
                memory.records[name] = text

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
    updating: AbstractContextManager[object] = Factory(threading.RLock)
    summaries: dict[str, tuple[RunSummary, RunSummary]] = Factory(dict)  # as listed; with details


def _from_log(listed: RunSummary, lines: Sequence[str]) -> RunSummary:
    from .chain import Chain  # slow to import, and seldom needed

    if listed.status is Status.DONE and not any(map(_EVENTFUL.search, lines)):
        return evolve(listed, tally="{}")  # most runs
    with suppress(StoreError):
        return Chain.of(lines[: listed.version], f"run {listed.run_id!r}").summary()
    return listed


def brief_of(run: RunSummary) -> Brief:
    return Brief(run.started, run.run_id, run.workflow, run.status, run.degraded, run.tally)


def check_store(store: Repository) -> Repository:
    if not isinstance(store, Repository):
        raise DefinitionError(
            f"the store must come from open_store(), not be a {type(store).__name__}"
        )
    return store
