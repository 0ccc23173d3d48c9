"""Which inputs fit a run as it stands. What does not is refused here, before anything changes."""

from collections.abc import Sequence

from attrs import evolve

from .._errors import RefusedError
from .._limits import MAX_UNREAD
from . import effects, merging, messages, queries, waiting
from .assess import assess
from .inputs import (
    Answered,
    Asked,
    Changed,
    Checked,
    Delayed,
    EffectBegun,
    EffectEnded,
    Emitted,
    Failed,
    Input,
    Interrupted,
    Mismatched,
    Noted,
    Produced,
    Queued,
    Rated,
    Report,
    Resumed,
    Reviewed,
    RolledBack,
    Sent,
    Spent,
    Stepped,
    Suspended,
    Told,
    Waited,
)
from .plan import Plan, UnitPlan
from .state import Cause, Due, Run, Unit
from .turn import Trigger, Turn
from .vocabulary import Choice, Outcome, Role, State, Status

_HANDLERS = frozenset(Role) - {Role.WAIT}
_CALLERS = _HANDLERS - {Role.UNDO, Role.LOOKUP}
_MAY_BE_LATE = Stepped, EffectEnded, Spent
_UNDER_WAY = State.PENDING, State.RUNNING

# Each report's trigger, and the roles of the actions that can end with it.
REPORTS: dict[type[Report], tuple[Trigger, frozenset[Role]]] = {
    Produced: (
        Trigger.PRODUCED,
        _HANDLERS - {Role.CHECK, Role.RATE, Role.REVIEW},
    ),
    Checked: (Trigger.CHECKED, frozenset({Role.CHECK})),
    Rated: (Trigger.RATED, frozenset({Role.RATE})),
    Reviewed: (Trigger.REVIEWED, frozenset({Role.REVIEW})),
    Asked: (Trigger.ASKED, frozenset({Role.WORK})),
    Suspended: (Trigger.SUSPENDED, frozenset({Role.WORK})),
    Emitted: (Trigger.EMITTED, _HANDLERS),
    Failed: (Trigger.FAILED, _HANDLERS),
    Queued: (Trigger.QUEUED, frozenset({Role.WORK, Role.FORK, Role.REVIEW})),
    Noted: (Trigger.NOTED, _HANDLERS),
    Stepped: (Trigger.STEPPED, _CALLERS),
    EffectBegun: (Trigger.EFFECT_BEGUN, _CALLERS),
    EffectEnded: (Trigger.EFFECT_ENDED, _CALLERS | {Role.LOOKUP}),
    Spent: (Trigger.SPENT, _HANDLERS),
    Delayed: (Trigger.DELAYED, _CALLERS),
    Waited: (Trigger.WAITED, frozenset({Role.WAIT})),
    Interrupted: (Trigger.INTERRUPTED, frozenset(Role)),
}


def admit(run: Run, received: Input) -> list[Turn]:
    """The turns that an input sets off. Raises `RefusedError`."""
    match received:
        case Report() if is_late(run, received):
            return [Turn(run, run.actors[received.action], Trigger.LATE, received)]
        case Report():
            return [_report(run, received)]
        case _ if run.status is Status.ABORTED:
            raise RefusedError(f"run {run.run_id!r} was aborted, for good")
        case Answered():
            return _answer(run, received)
        case Sent():
            return _message(run, received)
        case RolledBack():
            return _rollback(run, received)
        case Changed():
            check_change(run, received.plan)
            if run.current and _cause(run.current) is Cause.MISMATCH:
                return [Turn(run, run.current, Trigger.RETRY, received)]
        case Mismatched():
            if run.at_work or not run.current or run.status is not Status.RUNNING:
                raise RefusedError(f"run {run.run_id!r} is not waiting for a driver")
            return [Turn(run, u, Trigger.MISMATCHED, received) for u in queries.under_way(run)]
        case Resumed():
            if not run.paused or run.status is not Status.RUNNING:
                raise RefusedError(f"run {run.run_id!r} is not paused")
        case Told():
            if not (
                run.current and run.current.stop and run.current.stop.id == received.escalation
            ):
                raise RefusedError(f"escalation {received.escalation!r} is not the open one")
        case _ if run.version:
            raise RefusedError(f"run {run.run_id!r} has already started")
    return []


def is_late(run: Run, received: Input) -> bool:
    """Whether it is news that a handler may still bring after its action has closed."""
    if not isinstance(received, _MAY_BE_LATE):
        return False
    return received.action not in run.open and received.action in run.actors


def holder(run: Run, action: str) -> Unit:
    if action not in run.open:
        raise RefusedError(f"action {action!r} of run {run.run_id!r} is not open")
    return run.open[action]


def _report(run: Run, report: Report) -> Turn:
    unit = holder(run, report.action)
    trigger, roles = REPORTS[type(report)]
    assert unit.action
    if unit.action.role not in roles:
        raise RefusedError(f"action {report.action!r} is to {unit.action.role}, not {trigger}")
    turn = assess(Turn(run, unit, trigger, report))
    return merging.assess(turn) if queries.is_about_merge(unit) else turn


def _message(run: Run, message: Sent) -> list[Turn]:
    objections = {
        "it is done": run.current is None,
        "it is being aborted": run.current and run.current.aborting,
        f"it has had a message with the id {message.id!r}": message.id in run.message_ids,
        f"it has {MAX_UNREAD:,} unread messages, which is the limit": run.unread >= MAX_UNREAD,
    }
    for objection in (text for text, holds in objections.items() if holds):
        raise RefusedError(f"cannot send run {run.run_id!r} a message: {objection}")
    units = waiting.listener(run, message.topic, run.updated)
    return [Turn(run, unit, Trigger.MESSAGE, message) for unit in units]


def _rollback(run: Run, request: RolledBack) -> list[Turn]:
    if run.current and run.current.aborting:
        raise RefusedError(f"run {run.run_id!r} is being aborted, for good")
    target = run.trail.get(request.stage)
    if target is None:
        known = "has not reached" if request.stage in run.stages else "has no"
        latest = ", ".join(map(repr, list(run.trail)[-10:]))
        raise RefusedError(
            f"run {run.run_id!r} {known} stage {request.stage!r}; it can go back to {latest}"
        )
    turn = Turn(run, target, Trigger.REOPEN, request)
    reopening, *later = messages.reopen_from(turn, target, Trigger.REOPEN, request.note)
    if request.item is None:
        return [reopening, *later]
    item = turn.tell(_to_redo(target, request.item), Trigger.REOPEN, request.note)
    return [turn.tell(target, Trigger.ITEM_REOPENED), item, *later]


def _to_redo(stage: Unit, index: int) -> Unit:
    """The other items' outputs are kept, so they must still be the ones that count."""
    is_given_up = stage.outcome in (Outcome.SKIPPED, Outcome.REPLACED) or stage.due is Due.SKIP
    objections = {
        "it has no `each`": stage.plan.each is None,
        "it has been skipped or replaced, so roll back all of it": is_given_up,
        "a person has given its output, so roll back all of it": isinstance(stage.output, int),
        "it has no such item": stage.items is None or str(index) not in stage.tasks,
    }
    for objection in (text for text, holds in objections.items() if holds):
        raise RefusedError(f"cannot redo item {index} of {stage.stage!r}: {objection}")
    return stage.tasks[str(index)]


# --- Answers


# These answers are about the call that a task stopped on, and so go to that task.
_ABOUT_ONE_CALL: dict[Cause | None, tuple[Choice, ...]] = {
    Cause.EFFECT: (Choice.RETRY,),
    Cause.UNDO: (Choice.RETRY, Choice.SKIP, Choice.ACCEPT),
}


def _cause(unit: Unit) -> Cause | None:
    return unit.stop.cause if unit.stop else None


def awaits_approval(unit: Unit) -> bool:
    return unit.stop is not None and unit.stop.cause is Cause.APPROVAL


def is_deniable(unit: Unit) -> bool:
    is_of_work = unit.stop and unit.stop.origin is State.RUNNING and not unit.stop.of_child
    return bool(awaits_approval(unit) and is_of_work and unit.asking)


def answerable(run: Run) -> list[Unit]:
    """The stopped items or tasks that an answer can name, also while others are at work."""
    team = team_to_answer(run)
    return [task for task in team.tasks.values() if task.stop] if team else []


def team_to_answer(run: Run) -> Unit | None:
    """The outermost stage with items or tasks, if some have stopped and it has not by itself."""
    stage = run.current
    if stage is None or stage.aborted or stage.aborting:
        return None
    while stage.child and stage.child.current and not stage.fallback:
        stage = stage.child.current
    is_open = stage.stop.task if stage.stop else stage.state in _UNDER_WAY
    return stage if is_open and stage.stopped_tasks else None


def _answer(run: Run, answer: Answered) -> list[Turn]:
    if run.current is None:
        raise RefusedError(f"run {run.run_id!r} is done, so there is nothing to answer")
    *outer, (stage, unit, answer) = way = _way_down(run.current, answer)
    open_ids = [None, *(u.stop.id for team, task, _ in way for u in (team, task) if u.stop)]
    is_stale = answer.escalation not in open_ids
    stale = is_stale and f"escalation {answer.escalation!r} is not the open one"
    if objection := stale or _objection(run, stage, unit, answer):
        raise RefusedError(f"cannot {answer.choice} {_name(unit)}: {objection}")
    turns = [turn := Turn(run, unit, Trigger(answer.choice), answer)]
    if unit is not stage:
        turns += [*messages.warn_downstream(turn, [unit]), turn.tell(stage, Trigger.TASK_ANSWERED)]
    for stage, unit, _ in reversed(outer):
        turns.append(turn.tell(unit, Trigger.CHILD_ANSWERED))
        turns += [turn.tell(stage, Trigger.TASK_ANSWERED)] if unit is not stage else []
    return turns


def addressed(run: Run, answer: Answered) -> Unit | None:
    """The unit that an answer is for, however deep it lies."""
    return run.current and _way_down(run.current, answer)[-1][1]


def _way_down(stage: Unit, answer: Answered) -> list[tuple[Unit, Unit, Answered]]:
    """For each workflow that the answer passes into: its stage, its unit, and the answer there."""
    unit = (
        stage
        if stage.plan.child and answer.choice is not Choice.ABORT
        else _addressee(stage, answer)
    )
    half_answered = unit.state is State.PENDING and unit.due is Due.RESUME and not unit.fallback
    names_within = unit is stage and unit.state is State.RUNNING and answer.task is not None
    is_open = (half_answered or (names_within and not unit.fallback)) and not stage.aborting
    passes_on = unit.stop.of_child if unit.stop else is_open
    if not (passes_on and unit.child and unit.child.current) or answer.choice is Choice.ABORT:
        return [(stage, _addressee(stage, answer), answer)]
    inner = evolve(answer, task=answer.task if unit is stage else None)
    return [(stage, unit, answer), *_way_down(unit.child.current, inner)]


def _name(unit: Unit) -> str:
    return f"item {unit.task} of {unit.stage!r}" if unit.is_item else repr(unit.plan.name)


def _addressee(stage: Unit, answer: Answered) -> Unit:
    task = answer.task
    if task is None and stage.stop and stage.stop.task:
        cause = _cause(queries.speaker(stage))
        about_one_call = answer.choice in _ABOUT_ONE_CALL.get(cause, ())
        is_verdict = answer.choice in (Choice.APPROVE, Choice.DENY)
        task = stage.stop.task if is_verdict or about_one_call else None
    if task is None:
        return stage
    if task not in stage.tasks:
        missing = f"item {task}" if stage.plan.each else f"task {task!r}"
        raise RefusedError(f"stage {stage.stage!r} has no {missing}")
    return stage.tasks[task]


def _objection(run: Run, stage: Unit, unit: Unit, answer: Answered) -> str | None:
    choice, for_task = answer.choice, unit is not stage
    is_open = stage.stop or (for_task and unit.stop and stage.state in _UNDER_WAY)
    settles = choice is Choice.RETRY and _cause(unit) is Cause.EFFECT
    objections = {
        "the run is being aborted": stage.aborting and (for_task or not stage.stop),
        "no escalation is open": choice is not Choice.ABORT and not is_open,
        "only a whole run can be aborted": choice is Choice.ABORT and for_task,
        "its team has not started": for_task
        and awaits_approval(stage)
        and not stage.may_start
        and stage.plan.approval == "before",
        "it is not waiting for an approval": choice is Choice.APPROVE and not awaits_approval(unit),
        "no single call of it waits for an approval": choice is Choice.DENY
        and not is_deniable(unit),
        "it waits on an undo: retry that, or skip it": (
            choice is Choice.ACCEPT
            and (_cause(unit) is Cause.UNDO or effects.next_undo(run, unit) is not None)
        ),
        "name the item whose output is to be kept, or give the whole list as the output": (
            choice is Choice.ACCEPT
            and not answer.has_value
            and bool(unit.plan.each)
            and bool(unit.stop and unit.stop.task)
        ),
        "it has produced no output, and none was given": (
            choice is Choice.ACCEPT and not answer.has_value and unit.output is None
        ),
        "effects that its output rests on have been undone, so give the output yourself": (
            choice is Choice.ACCEPT and not answer.has_value and effects.is_void(unit, unit.output)
        ),
        "an output goes only with accept": (
            answer.has_value and choice is not Choice.ACCEPT and not (answer.edited or settles)
        ),
        "only an output that waits for approval can be edited": (
            answer.edited and not (choice is Choice.APPROVE and queries.passed_every_gate(unit))
        ),
        "an assignee or a dropped need goes only with a retry of one task": (
            bool(answer.assignee or answer.drop_need) and not (for_task and choice is Choice.RETRY)
        ),
        f"it does not need {answer.drop_need!r}": (
            answer.drop_need is not None and answer.drop_need not in unit.needs
        ),
    }
    return next((text for text, holds in objections.items() if holds), None)


# --- A changed workflow


def check_change(run: Run, plan: Plan) -> None:
    difference = _difference(run, run.plan.stages, plan.stages)
    if plan.workspace != run.plan.workspace and any(s.started for s in run.stages.values()):
        had, place = ("with", "checkout") if run.plan.workspace else ("without", "worktree")
        difference = f"it began {had} a workspace, and its work so far is not in the {place}"
    if difference:
        raise RefusedError(f"the workflow no longer fits run {run.run_id!r}: {difference}")


def _difference(run: Run, old: Sequence[UnitPlan], new: Sequence[UnitPlan]) -> str | None:
    last_started = max((i for i, s in enumerate(old) if run.stages[s.name].started), default=-1)
    for position, before in enumerate(old[: last_started + 1]):
        if position >= len(new):
            return f"stage {before.name!r} has started, and is gone"
        stage, after = run.stages[before.name], new[position]
        if after.name != before.name:
            return f"stage {position + 1} started as {before.name!r}, and is now {after.name!r}"
        if _form(after) != _form(before):
            what = (
                "other tasks" if after.tasks or before.tasks else "gained or lost `each` or a child"
            )
            return f"stage {before.name!r} has started, and now has {what}"
        tasks = {task.name: task for task in after.tasks}
        for unit in stage, *stage.roster:
            child, inner = unit.child, tasks.get(unit.task or "", after.item or after).child
            if child and inner and (within := _difference(child, child.plan.stages, inner.stages)):
                return f"within {unit.plan.name!r}, {within}"
        detouring = stage.due is Due.DETOUR and stage.outcome is None
        if (stage.outcome is Outcome.REPLACED or detouring) and not after.alternative:
            return f"stage {before.name!r} took its alternative path, which is gone"
        if stage is run.current:
            team = [(stage.tasks[task.name], task) for task in after.tasks]
            items = [(item, after.item) for item in stage.tasks.values()] if after.item else []
            for unit, now in [(stage, after), *team, *items]:
                if unit.state is not State.DONE and (lost := _taken_away(unit, now)):
                    return f"{now.name!r} is open, and has lost {lost}"
        if difference := _difference(run, before.alternative, after.alternative):
            return difference
    return None


def _form(plan: UnitPlan) -> object:
    tasks = {(task.name, task.child is None) for task in plan.tasks}
    return tasks, plan.item is None, (plan.item or plan).child is None


def _taken_away(unit: Unit, new: UnitPlan) -> str | None:
    """A check may be swapped for another, to mend it. The new one is then run on the output."""
    old = unit.plan
    if len(new.checks) < len(old.checks):
        return f"the check {next((c for c in old.checks if c not in new.checks), old.checks[-1])!r}"
    if old.when and not new.when and unit.action and unit.action.role is Role.WHEN:
        return "its `when`"
    if old.rater and not new.rater:
        return "its rater"
    if old.approval and new.approval != old.approval:
        return "its approval"
    for sort, before, after in ("fork", old.forks, new.forks), ("review", old.reviews, new.reviews):
        for name in sorted({gate.name for gate in before} - {gate.name for gate in after}):
            return f"the {sort} {name!r}"
    in_use = unit.fallback and not (unit.stop and unit.stop.cause is Cause.FAILURE)
    if in_use and all(fallback.name != unit.fallback for fallback in new.fallbacks):
        return f"the fallback {unit.fallback!r}"
    return None
