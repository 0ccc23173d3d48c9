"""What a run is doing, for its summary. Each commit asks, so nothing here grows with the run."""

from typing import NamedTuple

from .state import Run
from .vocabulary import Activity, Kind, Signal, Status

MAX_REASON = 200  # characters


class Details(NamedTuple):
    """What a summary tells beyond the six fields that every store keeps."""

    stage: str | None = None
    kind: Kind | None = None
    signal: Signal | None = None
    reason: str = ""
    cost: float = 0.0
    activity: Activity | None = None
    wakes_at: float | None = None
    service: str | None = None


def details_of(run: Run) -> Details:
    """The log cannot tell whether a driver is alive, so the activity is never `orphaned`."""
    if (stage := run.current) is None:
        return Details(cost=run.cost)
    if run.status is not Status.RUNNING and (stop := stage.stop):
        return Details(stage.stage, stop.kind, stop.signal, stop.reason[:MAX_REASON], run.cost)
    activity = _activity(run) if run.status is Status.RUNNING else None
    wakes_at = run.waits[0][0] if activity is Activity.WAITING else None
    return Details(stage.stage, None, None, "", run.cost, activity, wakes_at)


def _activity(run: Run) -> Activity:
    if not run.at_work and (run.paused or not run.open):
        return Activity.READY
    if run.hosted:
        return Activity.HOSTED
    return Activity.WORKING if run.at_work else Activity.WAITING
