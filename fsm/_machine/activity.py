"""What a run is doing, for its summary. Each commit asks, so it looks only at what is open."""

from typing import Any

from attrs import field, frozen
from attrs.converters import optional

from .admit import team_to_answer
from .inputs import Told
from .state import Run
from .vocabulary import Activity, Kind, Signal, Status
from .waiting import in_words

MAX_REASON = 200  # characters
MAX_NOTICE_GAP = 3600.0  # seconds between tries of a channel that fails


@frozen
class RunSummary:
    """What a listing shows of a run. Times are Unix seconds, and an enum may be given as text.

    A store must keep the first six fields. The rest are the *details*, which it may keep too.
    `find` reads them from the log if it does not.

    Attributes:
        version: How many events the run has.
        updated: When the latest was, apart from notifications.
        stage: The stage that the run has reached, unless it is done.
        kind: Of the run's escalation.
        signal: Of the run's escalation.
        reason: Of the run's escalation, or what its work waits for, in 200 characters at most.
        cost: What the run has spent.
        activity: What a `running` run is doing.
        wakes_at: When a worker next has something to do for the run.
        service: The service that the run waits for.
        degraded: Whether it is done, with a stage, task or item that did not pass in full.
        unpriced: A model that it used, whose price is not known and so is not in the cost.
        stopped: How many items or tasks can be answered while the run is still `running`.
        tally: What it adds to the overview, as text to keep unchanged. None if details are missing.
    """

    run_id: str
    workflow: str
    status: Status = field(converter=Status)
    version: int
    started: float
    updated: float
    stage: str | None = None
    kind: Kind | None = field(default=None, converter=optional(Kind))
    signal: Signal | None = field(default=None, converter=optional(Signal))
    reason: str = ""
    cost: float = 0.0
    activity: Activity | None = field(default=None, converter=optional(Activity))
    wakes_at: float | None = None
    service: str | None = None
    degraded: bool = False
    unpriced: str | None = None
    stopped: int = 0
    tally: str | None = field(default=None, eq=False, repr=False, metadata={"json": False})


def summary_of(run: Run, **tallied: Any) -> RunSummary:
    """The log cannot tell whether a driver is alive, so the activity is never `orphaned`.

    Whoever keeps the run's tally gives the fields that come from it.
    """
    required = run.run_id, run.plan.name, run.status, run.version, run.started, _updated(run)
    if (stage := run.current) is None:
        return RunSummary(*required, cost=run.cost, **tallied)
    if run.status is not Status.RUNNING and (stop := stage.stop):
        why = stage.stage, stop.kind, stop.signal, stop.reason[:MAX_REASON]
        return RunSummary(*required, *why, run.cost, wakes_at=notice_due(run), **tallied)
    activity = _activity(run) if run.status is Status.RUNNING else None
    wakes_at, service = _waking(run) if activity is Activity.WAITING else (None, None)
    reason = in_words(next(iter(run.awaiting.values()), ()))[:MAX_REASON]
    doing, team = (activity, wakes_at, service), team_to_answer(run)
    tallied["stopped"] = team.stopped_tasks if team else 0
    return RunSummary(*required, stage.stage, None, None, reason, run.cost, *doing, **tallied)


def _updated(run: Run) -> float:
    """A reminder is no news of the run, and must not make it look young."""
    if not (run.events and isinstance(run.events[-1].input, Told)):
        return run.updated
    return next(event.at for event in reversed(run.events) if not isinstance(event.input, Told))


def notice_due(run: Run) -> float | None:
    """When any of the workflow's channels is next to be notified of the open escalation."""
    stage, told = run.current, run.notification
    if not (run.plan.channels and stage and stage.stop) or stage.aborted:
        return None
    if not (told and told.failed and told.escalation == stage.stop.id):
        return round_due(run)
    retry = told.at + min(10 * 2.0 ** min(told.tries, 20), MAX_NOTICE_GAP)
    return min(retry, round_due(run) or retry)


def round_due(run: Run) -> float | None:
    """When all the channels are to be notified: at first, and for each reminder of an approval."""
    stop, told = run.current.stop if run.current else None, run.notification
    if not (stop and told and told.escalation == stop.id):
        return run.updated
    if run.plan.remind_after and stop.signal is Signal.APPROVAL_REQUIRED:
        return told.all_at + run.plan.remind_after
    return None


def _waking(run: Run) -> tuple[float | None, str | None]:
    """The latest time to look at the run again, and the service that may be ready sooner."""
    waits = [(unit.action, unit.held) for unit in run.open.values() if unit.action]
    service = next((wait.gate for wait, _ in waits if wait.gate), None)
    ends = (
        held.latest if held and service and wait.gate == service else wait.until
        for wait, held in waits
    )
    return min((end for end in ends if end is not None), default=None), service


def _activity(run: Run) -> Activity:
    if not run.at_work and (run.paused or not run.open):
        return Activity.READY
    if run.hosted:
        return Activity.HOSTED
    return Activity.WORKING if run.at_work else Activity.WAITING
