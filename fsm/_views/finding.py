"""Finding runs in a store, and telling a live driver from a dead one, which the log cannot."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from attrs import asdict, evolve

from .. import _arguments as check, _clock as clock
from .._errors import CorruptRunError, DefinitionError, RunNotFoundError, StoreError
from .._log.chain import Chain
from .._log.query import Allowed, Brief, Query, time_of
from .._log.repository import Repository, brief_of, check_store
from .._machine.activity import RunSummary
from .._machine.state import Run
from .._machine.vocabulary import Activity, Kind, Signal, Status
from .._services.health import Health
from .._services.queue import RECORD
from .searching import folded, has_text
from .state import RunState, state_of

if TYPE_CHECKING:
    from .._define.workflow import Workflow

Filter: TypeAlias = str | Iterable[str] | None
_Run = TypeVar("_Run", RunSummary, Brief)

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
    text: str | None = None,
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
        workflow: A workflow, or its name. A name that no run has matches in any letter case.
        since: Only runs with an event since this Unix time or `datetime`, or within this
            `timedelta` before now.
        text: Part of the run's id or inputs, in any letter case. A masked secret is not found.
        limit: At most this many.
        before: For paging, newest run first: only runs whose `(started, run_id)` is less. Give
            `(math.inf, "")` for the first page, and then those of the last run on the page.
    """
    wanted = _query(status, activity, kind, signal, workflow, since, limit, before)
    runs = _stored(store, check_store(store).select_runs, wanted, text)
    return _as_they_are(store, runs, wanted)


def find_briefs(store: Repository, text: str | None = None, **filters: Any) -> Sequence[Brief]:
    """The same runs, in a form that is quicker to fetch."""
    if (wanted := _query(**filters)).activity:
        return [*map(brief_of, find(store, text=text, **filters))]
    return _stored(store, store.select_briefs, wanted, text)


def _query(
    status: object = None,
    activity: object = None,
    kind: object = None,
    signal: object = None,
    workflow: object = None,
    since: object = None,
    limit: int | None = None,
    before: object = None,
) -> Query:
    return Query(
        status=_members(status, Status, "status"),
        activity=_members(activity, Activity, "activity"),
        kind=_members(kind, Kind, "kind"),
        signal=_members(signal, Signal, "signal"),
        workflow=_names(workflow),
        since=time_of(since),
        limit=None if limit is None else check.whole(limit, "limit", 0, 10**9),
        before=_cursor(before),
    )


def _stored(
    store: Repository, select: Callable[..., Sequence[_Run]], query: Query, text: str | None
) -> Sequence[_Run]:
    """The runs that pass the filters, but for a live activity and the limit."""
    if not isinstance(text, str | None):
        raise DefinitionError(f"text must be text, not {text!r:.60}")
    if query.activity and any(shown in _STORED_AS for shown in query.activity):
        forms = (form for shown in query.activity for form in _STORED_AS.get(shown, (shown,)))
        query = evolve(query, activity=tuple(dict.fromkeys(forms)), limit=None)
    part = folded(text or "")
    if part and (ids := store.search_runs(part)) is not None:
        part, query = b"", evolve(query, run_ids=frozenset(ids))
    runs = _of_workflows(store, select, evolve(query, limit=None) if part else query)
    return [run for run in runs if _is_found(store, run.run_id, part)] if part else runs


def _of_workflows(
    store: Repository, select: Callable[..., Sequence[_Run]], query: Query
) -> Sequence[_Run]:
    runs, names = select(**asdict(query, recurse=False)), query.workflow or ()
    unseen = set(names).difference(run.workflow for run in runs) if names else ()
    loose = {folded(name) for name in unseen if not store.select_runs(workflow=(name,), limit=1)}
    if not loose:
        return runs
    is_meant = cache(lambda name: name in names or folded(name) in loose)
    runs = _of_workflows(store, select, evolve(query, workflow=None, limit=None))
    return [run for run in runs if is_meant(run.workflow)]


def _is_found(store: Repository, run_id: str, part: bytes) -> bool:
    log: Sequence[str] = ()
    with suppress(RunNotFoundError, CorruptRunError):
        log = store.read(run_id)
    return has_text(run_id, log, part)


def _as_they_are(store: Repository, runs: Iterable[RunSummary], wanted: Query) -> list[RunSummary]:
    still_wanted = evolve(wanted, workflow=None).matches  # which may be in another letter case
    return list(islice(filter(still_wanted, with_live_activity(store, runs)), wanted.limit))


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


def with_live_activity(store: Repository, runs: Iterable[RunSummary]) -> Iterator[RunSummary]:
    records = cache(lambda: store.shared_records())
    for run in runs:
        if run.activity is None:  # as most are
            yield run
            continue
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
