"""The guards and stops of the rules by which a team or a child workflow ends or stops."""

from . import guards, queries, stops
from .state import Cause, Changes, Stop, Unit
from .stops import Change
from .turn import Turn
from .vocabulary import Kind, Outcome, Recipient, Signal, State, Status


def is_idle(turn: Turn) -> bool:
    return (
        guards.is_team(turn)
        and not (turn.unit.run.busy or turn.unit.merges)
        and guards.has_slot(turn)
    )


def _speaker(turn: Turn) -> Stop | None:
    task = queries.first_stopped(turn.unit) if is_idle(turn) else None
    return task.stop if task else None


def task_escalated(turn: Turn) -> bool:
    stop = _speaker(turn)
    return stop is not None and stop.state is State.ESCALATED


def task_at_limit(turn: Turn) -> bool:
    stop = _speaker(turn)
    return stop is not None and stop.cause is Cause.LIMIT


def named_task_spent(turn: Turn) -> bool:
    stop = _speaker(turn)
    return stop is not None and stop.origin is State.DONE


def task_failed(turn: Turn) -> bool:
    return _speaker(turn) is not None


def all_deferred(turn: Turn) -> bool:
    tasks = turn.unit.tasks.values()
    return is_idle(turn) and all(task.outcome is Outcome.DEFERRED for task in tasks)


def holds_work(turn: Turn) -> bool:
    return queries.holds_work(turn.unit)


def holds_unrepeatable_work(turn: Turn) -> bool:
    return holds_work(turn) and guards.unrepeatable(turn)


def child_finished(turn: Turn) -> bool:
    return turn.unit.child is not None and turn.unit.child.current is None


def child_blocked(turn: Turn) -> bool:
    return turn.unit.child is not None and turn.unit.child.status is Status.BLOCKED


def child_escalated(turn: Turn) -> bool:
    return turn.unit.child is not None and turn.unit.child.status is Status.ESCALATED


def stopped_by_child(turn: Turn) -> bool:
    return turn.unit.stop is not None and turn.unit.stop.of_child


def stale_need(turn: Turn) -> Changes:
    return stops.new_stop(turn, Kind.LOGIC, Signal.DECISION_REQUIRED, Recipient.USER, turn.feedback)


def for_task(signal: Signal | None = None, to: Recipient | None = None) -> Change:
    """Stops a team in the words of the task that speaks for it."""

    def change(turn: Turn) -> Changes:
        task = queries.first_stopped(turn.unit)
        stop = task.stop if task else None
        assert task and stop
        needed = signal or stop.signal, to or stop.to
        more = {"protected": stop.protected, "task": task.task, "evidence": stop.evidence}
        reason = _naming_items(task, stop.reason) if turn.unit.plan.each else stop.reason
        return stops.new_stop(turn, stop.kind, *needed, reason, **more)

    return change


def _naming_items(first: Unit, reason: str) -> str:
    stage = first.team
    stopped = [item for item in stage.tasks.values() if item.stop]
    if len(stopped) == 1:
        return f"1 of {len(stage.tasks):,} items stopped; item {first.index}: {reason}"
    named = ", ".join(str(item.index) for item in stopped[:20])
    more = ", ..." if stopped[20:] else ""
    counted = f"{len(stopped):,} of {len(stage.tasks):,} items stopped ({named}{more})"
    return f"{counted}; item {first.index}: {reason}"


def for_child(turn: Turn) -> Changes:
    assert turn.unit.child and turn.unit.child.current
    stop = turn.unit.child.current.stop
    assert stop
    more = {"cause": stop.cause, "protected": stop.protected, "evidence": stop.evidence}
    return stops.new_stop(turn, stop.kind, stop.signal, stop.to, stop.reason, of_child=True, **more)


def nothing_done(turn: Turn) -> Changes:
    first = next(iter(turn.unit.tasks.values()))
    failed = [unit for unit in queries.family([first]) if unit.history]
    last = failed[-1].history[-1]
    reason = f"every task was deferred, the first for this: {last.reason}"
    return stops.new_stop(turn, last.kind, Signal.TASK_FAILED, Recipient.ORCHESTRATOR, reason)
