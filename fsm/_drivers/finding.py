"""Finding runs in a store, and telling a live driver from a dead one, which the log cannot."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, TypeAlias

from attrs import asdict, evolve

from .. import _arguments as check, _clock as clock
from .._errors import CorruptRunError, DefinitionError, RunNotFoundError, StoreError
from .._log.chain import Chain
from .._log.query import Allowed, Query
from .._log.repository import Repository, check_store
from .._machine.activity import RunSummary
from .._machine.state import Run
from .._machine.vocabulary import Activity, Kind, Signal, Status
from .._services.health import Health
from .._services.queue import RECORD
from .._views.state import RunState, state_of

if TYPE_CHECKING:
    from .._define.workflow import Workflow

Filter: TypeAlias = str | Iterable[str] | None

# What the store may have for a run that shows each of these.
_STORED_AS: dict[str, tuple[Activity, ...]] = {
    Activity.WORKING: (Activity.WORKING, Activity.READY),
    Activity.ORPHANED: (Activity.WORKING,),
    Activity.READY: (Activity.READY,),
}
_READS = 3  # of a run that keeps changing


def find(
    store: Repository,
    *,
    status: Filter = None,
    activity: Filter = None,
    kind: Filter = None,
    signal: Filter = None,
    workflow: "str | Workflow | Iterable[str | Workflow] | None" = None,
    since: float | datetime | timedelta | None = None,
    limit: int | None = None,
    before: tuple[float, str] | None = None,
) -> list[RunSummary]:
    """The summaries of the runs that pass every filter, oldest run first.

    Each of the first five filters takes one value or several.

    Args:
        store: Where the runs are kept.
        status: `running`, `done`, `blocked`, `escalated` or `aborted`.
        activity: Of a running run: `working`, `waiting`, `ready`, `orphaned` or `hosted`.
        kind: Of the run's escalation, such as `transient`.
        signal: Of the run's escalation, such as `APPROVAL_REQUIRED`.
        workflow: A workflow, or its name.
        since: Only runs with an event since this Unix time or `datetime`, or within this
            `timedelta` before now.
        limit: At most this many.
        before: For paging, newest run first: only runs whose `(started, run_id)` is less. Give
            `(math.inf, "")` for the first page, and then those of the last run on the page.
    """
    check_store(store)
    wanted = Query(
        status=_members(status, Status, "status"),
        activity=_members(activity, Activity, "activity"),
        kind=_members(kind, Kind, "kind"),
        signal=_members(signal, Signal, "signal"),
        workflow=_names(workflow),
        since=_time(since),
        limit=None if limit is None else check.whole(limit, "limit", 0, 10**9),
        before=_cursor(before),
    )
    stored = wanted
    if wanted.activity and any(shown in _STORED_AS for shown in wanted.activity):
        forms = (form for shown in wanted.activity for form in _STORED_AS.get(shown, (shown,)))
        stored = evolve(wanted, activity=tuple(dict.fromkeys(forms)), limit=None)
    runs = _with_live_activity(store, store.select_runs(**asdict(stored, recurse=False)))
    return list(islice(filter(wanted.matches, runs), wanted.limit))


def observed(store: Repository, run_id: str) -> tuple[Run, RunState]:
    """The run, and its state with what it is doing now."""
    chain, activity = _read(check_store(store), check.name(run_id, "a run id"))
    state, summary = state_of(chain.run, activity), chain.summary()
    if summary.service:
        state = evolve(state, wakes_at=_earliest_wake(summary, store.shared_records()))
    return chain.run, state


def _earliest_wake(run: RunSummary, records: Mapping[str, str]) -> float:
    """What is stored is the latest that a run waits for a service. It may get a slot sooner."""
    opens_at = Health.read(records.get(f"{RECORD}{run.service}")).opens_at()
    return min(run.wakes_at or 0.0, max(opens_at, clock.now()))


def _with_live_activity(store: Repository, runs: Iterable[RunSummary]) -> Iterator[RunSummary]:
    records = cache(lambda: store.shared_records())
    for run in runs:
        try:
            activity = _by_hold(store, run.run_id, run.activity)
            with suppress(CorruptRunError):  # no driver can be working on it either
                if activity is Activity.ORPHANED and store.read(run.run_id, after=run.version):
                    chain, activity = _read(store, run.run_id)
                    run = chain.summary()
        except RunNotFoundError:
            continue
        if activity is not run.activity:
            run = evolve(run, activity=activity)
        if run.service:
            run = evolve(run, wakes_at=_earliest_wake(run, records()))
        yield run


def _read(store: Repository, run_id: str) -> tuple[Chain, Activity | None]:
    """A driver commits before its hold ends, so a run is orphaned only if its log has not grown."""
    chain = Chain(f"run {run_id!r}")
    chain.catch_up(store, run_id)
    for _ in range(_READS):
        activity, version = _by_hold(store, run_id, chain.summary().activity), chain.version
        if activity is Activity.ORPHANED:
            chain.catch_up(store, run_id)
        if chain.version == version:
            return chain, activity
    return chain, chain.summary().activity


def _by_hold(store: Repository, run_id: str, stored: Activity | None) -> Activity | None:
    if stored is not Activity.WORKING and stored is not Activity.READY:
        return stored
    if stored is Activity.READY and type(store).is_held is Repository.is_held:
        return stored  # that default takes the hold, and a driver is likely to come for this run
    try:
        if store.is_held(run_id):
            return Activity.WORKING
    except StoreError:  # as from a read-only store that can only tell by taking the hold
        return stored
    return Activity.ORPHANED if stored is Activity.WORKING else stored


def _members(given: object, enum: type[StrEnum], what: str) -> Allowed:
    if given is None:
        return None
    return tuple(dict.fromkeys(check.member(value, enum, what) for value in check.several(given)))


def _names(given: object) -> Allowed:
    if given is None:
        return None
    names = (w if isinstance(w, str) else getattr(w, "name", w) for w in check.several(given))
    return tuple(dict.fromkeys(check.name(name, "a workflow's name") for name in names))


def _cursor(before: object) -> tuple[float, str] | None:
    match before:
        case None:
            return None
        case (int() | float() as started, str(run_id)):
            return started, run_id and check.name(run_id, "a run id")
    raise DefinitionError(f"before must be a run's (started, run_id), not {before!r:.60}")


def _time(since: object) -> float | None:
    match since:
        case None:
            return None
        case timedelta() if since < timedelta(0):
            raise DefinitionError("a timedelta for since says how long ago, so it is not negative")
        case timedelta():
            return clock.current.now() - since.total_seconds()
        case datetime():
            with suppress(ValueError, OverflowError):  # at the ends of the calendar
                return since.timestamp()
        case int() | float() if not isinstance(since, bool) and abs(since) < 1e12:
            return float(since)
    raise DefinitionError(
        f"since must be a Unix time in seconds, a datetime or a timedelta, not {since!r:.60}"
    )
