"""Applying decisions, fresh or recorded. No guard is evaluated here, and no row looked up."""

import json
from collections.abc import Sequence
from hashlib import sha256
from heapq import heappush

from . import calls
from .inputs import (
    Answered,
    Asked,
    Changed,
    Failed,
    Input,
    Interrupted,
    Noted,
    Produced,
    Progress,
    Resumed,
    RolledBack,
    Started,
)
from .plan import Plan, UnitPlan
from .queries import is_own_work, is_timed_by_limit
from .spending import time_left
from .state import Cause, Event, Owner, Run, Setback, Step, Unit
from .vocabulary import Outcome, State, Status


def begin(start: Started, at: float) -> Run:
    """A run that is ready for its first event."""
    origin = json.dumps([start.plan.name, start.run_id, start.inputs], sort_keys=True)
    identity = sha256(origin.encode()).hexdigest()[:32]
    return Run(start.run_id, start.plan, identity, start.inputs, start.inputs, at)


def apply(run: Run, event: Event) -> None:
    run.rulebook, run.owner = event.rulebook, event.owner
    receive(run, event.input, event.at)
    for step in event.steps:
        take(run, run.unit(step.stage, step.task), step)


def receive(run: Run, received: Input, at: float) -> None:
    """Keeps the facts that an input brings, whatever is decided about them."""
    if run.version and not run.paused and run.status is Status.RUNNING:
        run.active += max(at - run.updated, 0)
    run.version += 1
    run.updated = at
    match received:
        case Produced() | Asked():
            run.values[run.version] = received.value
        case Started() | Changed():
            _adopt(run, received.plan)
        case Answered():
            run.paused = True
            if run.current and run.current.stop and run.current.stop.cause is Cause.LIMIT:
                run.unpriced = None  # the person has been told
            run.inputs = run.inputs | (received.inputs or {})
            if received.has_value:
                run.values[run.version] = received.value
        case RolledBack():
            run.paused = True
        case Interrupted():
            run.paused = True
            run.unwritten += received.unwritten
        case Resumed():
            run.paused, run.unwritten = False, 0
        case Noted():
            run.open[received.action].notes += ((received.topic, received.data),)
        case Progress():
            calls.hear(run, run.open[received.action], received)
        case Failed(timed_out=True) if is_timed_by_limit(run.open[received.action]):
            run.active = max(run.active, run.plan.policy.max_time or 0)  # whatever the clocks say


def take(run: Run, unit: Unit, step: Step) -> None:
    source, action = unit.state, unit.action
    if failure := step.failure:
        place = unit.attempt, unit.revision, unit.approach, source
        cause = failure.kind, failure.reason, failure.rule, failure.traceback
        unit.history += (Setback(*place, *cause),)
    unit.state = step.to
    unit.path.append((step.rule, step.to))
    for name, value in step.changes.items():
        setattr(unit, name, value)
    calls.follow(run, unit, step.changes)

    if unit.action is not action:
        if action:
            del run.open[action.id]
        if unit.action:
            run.open[unit.action.id] = unit
            run.issued += 1
            unit.time_left = time_left(run)
            has_no_handler = unit.plan.run is None and is_own_work(unit)
            unit.since, unit.owner = run.updated, Owner.HOST if has_no_handler else run.owner
    if step.to is State.RUNNING:
        unit.previous = unit.output
    elif source is State.RUNNING and step.to is State.VERIFYING:
        unit.drafts[unit.attempt] = unit.output

    if unit.task is not None:
        _index_task(run, unit)
    elif source is State.DONE:
        if unit.stage in run.trail:
            _retrace(run)
    elif unit.state is State.DONE:
        _move_on(run, unit)
    elif unit.tasks and unit.state is State.RUNNING:
        run.agenda = list(range(len(unit.tasks)))

    if run.observer:
        run.observer(run, unit, source, step)


def _index_task(run: Run, task: Unit) -> None:
    if task.state is State.DONE:
        for dependent in task.dependents:
            heappush(run.agenda, dependent.index)
    elif task.action is None:
        heappush(run.agenda, task.index)


def _move_on(run: Run, stage: Unit) -> None:
    """Publishes a finished stage's output, and makes the stage after it the current one."""
    following: Unit | None
    if stage.outcome is Outcome.REPLACED:
        following = run.stages[stage.plan.alternative[0].name]
    else:
        output = stage.output
        run.outputs[stage.stage] = len(run.outputs), output
        while stage.follower is None and stage.replaces is not None:
            stage = stage.replaces
            run.outputs[stage.stage] = len(run.outputs), output
        following = stage.follower
    run.current = following
    if following:
        run.trail[following.stage] = following


def _retrace(run: Run) -> None:
    """Finds the current stage from the top. `outputs` is made anew: attempts keep the old one."""
    run.current = run.stages[run.plan.stages[0].name]
    run.trail, run.outputs = {run.current.stage: run.current}, {}
    while run.current and run.current.state is State.DONE:
        _move_on(run, run.current)
    run.agenda = list(range(len(run.current.tasks))) if run.current else []


def _adopt(run: Run, plan: Plan) -> None:
    known, run.stages, run.plan = run.stages, {}, plan

    def lay(path: Sequence[UnitPlan], replaces: Unit | None) -> None:
        before = None
        for stage_plan in path:
            if stage_plan.name in run.stages:
                raise ValueError(f"two stages are named {stage_plan.name!r}")
            stage = known.get(stage_plan.name) or Unit(stage_plan, stage_plan.name)
            stage.plan, stage.replaces, stage.follower = stage_plan, replaces, None
            run.stages[stage.stage] = stage
            if before:
                before.follower = stage
            before = stage
            if stage_plan.tasks or stage.tasks:
                _adopt_tasks(stage)
            if stage_plan.alternative:
                lay(stage_plan.alternative, stage)

    lay(plan.stages, None)
    _retrace(run)


def _adopt_tasks(stage: Unit) -> None:
    known = stage.tasks
    stage.tasks = {
        plan.name: known.get(plan.name) or Unit(plan, stage.stage, plan.name)
        for plan in stage.plan.tasks
    }
    dependents: dict[str, list[Unit]] = {name: [] for name in stage.tasks}
    for index, plan in enumerate(stage.plan.tasks):
        task = stage.tasks[plan.name]
        task.plan, task.index = plan, index
        for need in plan.needs:
            dependents[need].append(task)
    for name, task in stage.tasks.items():
        task.dependents = tuple(dependents[name])
