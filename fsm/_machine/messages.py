"""Whom a rule tells. A unit never changes another: it sends a trigger, and the table decides."""

from collections.abc import Callable, Sequence

from attrs import evolve

from . import effects, queries
from .assess import weigh
from .inputs import Judgement, Produced
from .state import Cause, Due, Unit
from .turn import Trigger, Turn
from .vocabulary import Outcome, Signal

Then = Callable[[Turn], list[Turn]]


def halt_the_rest(turn: Turn) -> list[Turn]:
    others = (unit for unit in queries.under_way(turn.run) if unit is not turn.unit)
    return [turn.tell(unit, Trigger.HALT) for unit in others]


def reject_invalid(turn: Turn) -> list[Turn]:
    assert isinstance(turn.input, Produced) and turn.input.invalid
    checked = turn.tell(turn.unit, Trigger.CHECKED)
    weigh(checked, [Judgement("returns", False, turn.input.invalid)], "check")
    return [checked]


def same_to_tasks(turn: Turn) -> list[Turn]:
    if child := turn.unit.child:
        trigger = Trigger.WITHDRAW if turn.trigger is Trigger.WITHDRAW else Trigger.REOPEN
        return reopen_from(turn, next(iter(child.trail.values())), trigger, turn.feedback)
    return [turn.tell(task, turn.trigger, turn.feedback) for task in turn.unit.tasks.values()]


def restart_child(turn: Turn) -> list[Turn]:
    """It starts again if its output was rejected, and else goes back to work that was undone."""
    unit, child = turn.unit, turn.unit.child
    if child is None:
        return []
    is_under_way = child.current and not child.current.stop and unit.due is not Due.REVISION
    goes_on = is_under_way or unit.due is Due.RESUME
    stages = (s for s in child.trail.values() if not goes_on or effects.was_set_aside(s))
    first = next(stages, None)
    return reopen_from(turn, first, Trigger.REOPEN, unit.feedback) if first else []


def retry_child(turn: Turn) -> list[Turn]:
    assert turn.unit.child and turn.unit.child.current
    return [turn.tell(turn.unit.child.current, Trigger.RETRY)]


def reopen_from(turn: Turn, target: Unit, trigger: Trigger, feedback: str) -> list[Turn]:
    later = queries.stages_from(target)[1:]
    return [turn.tell(target, trigger, feedback), *(turn.tell(s, Trigger.WITHDRAW) for s in later)]


def roll_back(turn: Turn) -> list[Turn]:
    assert turn.unit.plan.rollback
    target, reason = queries.rollback_target(turn.unit), turn.fault.reason
    if target is not turn.unit:
        reason = f"The later stage {turn.unit.stage!r} failed: {reason}"
    if turn.unit.plan.rollback.to == "previous":
        return reopen_from(turn, target, Trigger.REOPEN, reason)
    detour = turn.tell(target, Trigger.DETOUR, reason)
    return [*reopen_from(turn, target, Trigger.REROUTE, reason), detour]


def brief_alternative(turn: Turn) -> list[Turn]:
    first = turn.unit.run.stages[turn.unit.plan.alternative[0].name]
    return [turn.tell(first, Trigger.REOPEN, turn.feedback)]


def warn_downstream(turn: Turn, tasks: Sequence[Unit]) -> list[Turn]:
    news = "the output of a task that this one needs has changed"
    return [turn.tell(task, Trigger.NEED_CHANGED, news) for task in queries.downstream(tasks)]


def _last_named(stage: Unit) -> list[Unit]:
    if not stage.named:
        return [t for t in stage.tasks.values() if t.outcome and queries.passed_every_gate(t)]
    return [task for task in stage.tasks.values() if task.task in stage.named]


def send_back(turn: Turn) -> list[Turn]:
    """Each task hears the verdicts that name it, and those that name nobody."""

    def verdict_on(task: Unit) -> Turn:
        heard = [v.reason for v in turn.rejections if not v.tasks or task.task in v.tasks]
        told = turn.tell(task, Trigger.SEND_BACK)
        told.failure = evolve(turn.fault, reason="\n".join(heard))
        told.marginal = turn.marginal and queries.passed_every_gate(task)
        return told

    named = _last_named(turn.unit)
    return [*map(verdict_on, named), *warn_downstream(turn, named)]


def release(turn: Turn) -> list[Turn]:
    """The tasks that a limit stopped, or the work that waited for the answer to this same doubt."""
    settled = turn.unit.calls.in_hand if turn.unit.settled and turn.sender is None else None
    if not (settled and effects.is_keyed(settled.begun.call)):
        stopped = (task for task in turn.unit.tasks.values() if task.stop)
        return [
            turn.tell(t, Trigger.RETRY) for t in stopped if t.stop and t.stop.cause is Cause.LIMIT
        ]
    turns = []
    for unit in filter(effects.has_its_answer, queries.family(turn.run.stages.values())):
        turns.append(turn.tell(unit, Trigger.RETRY))
        for outer in queries.lineage(unit):
            turns += [turn.tell(outer, Trigger.CHILD_ANSWERED)] * (outer is not unit)
            turns += [turn.tell(outer.team, Trigger.TASK_ANSWERED)] * (outer.task is not None)
    return turns


def _needs_own_answer(task: Unit) -> bool:
    """A `retry` that was given for another item must not repeat this one's work."""
    stop = task.stop if task.is_item else None
    return stop is not None and stop.signal in (Signal.OUTCOME_UNKNOWN, Signal.APPROVAL_REQUIRED)


def retry_tasks(turn: Turn) -> list[Turn]:
    stage = turn.unit
    if stopped := queries.stopped_tasks(stage):
        shown, *others = stopped
        meant = [shown, *(task for task in others if not _needs_own_answer(task))]
        return [turn.tell(task, Trigger.RETRY) for task in meant]
    tasks = list(stage.tasks.values())
    if any(task.outcome is not Outcome.DEFERRED for task in tasks):
        tasks = _last_named(stage)
    retries = [turn.tell(task, Trigger.RETRY, stage.feedback) for task in tasks]
    return [*retries, *warn_downstream(turn, tasks)]
