"""Laying a plan out as units, and keeping each workflow's place in it. Only `apply` uses this."""

import json
from collections.abc import Sequence
from hashlib import sha256
from itertools import count
from typing import Any

from .plan import Plan, UnitPlan
from .state import Run, Unit
from .vocabulary import Outcome, State


def adopt(run: Run, plan: Plan) -> None:
    """Gives the run this plan. Units that it already has keep their state."""
    known, run.stages, run.plan = run.stages, {}, plan

    def lay(path: Sequence[UnitPlan], replaces: Unit | None) -> None:
        before = None
        for stage_plan in path:
            if stage_plan.name in run.stages:
                raise ValueError(f"two stages are named {stage_plan.name!r}")
            stage = known.get(stage_plan.name) or Unit(run, stage_plan, stage_plan.name)
            stage.replaces, stage.follower = replaces, None
            _replan(stage, stage_plan)
            run.stages[stage.stage] = stage
            if before:
                before.follower = stage
            before = stage
            if stage_plan.item:
                for item in stage.roster:
                    _replan(item, stage_plan.item)
            elif stage_plan.tasks or stage.tasks:
                _adopt_tasks(stage)
            if stage_plan.alternative:
                lay(stage_plan.alternative, stage)

    lay(plan.stages, None)
    retrace(run)


def _replan(unit: Unit, plan: UnitPlan) -> None:
    unit.plan = plan
    if unit.child and plan.child:
        adopt(unit.child, plan.child)


def _adopt_tasks(stage: Unit) -> None:
    known = stage.tasks
    stage.tasks = {
        plan.name: known.get(plan.name) or Unit(stage.run, plan, stage.stage, plan.name)
        for plan in stage.plan.tasks
    }
    stage.roster = list(stage.tasks.values())
    dependents: dict[str, list[Unit]] = {name: [] for name in stage.tasks}
    for index, plan in enumerate(stage.plan.tasks):
        task = stage.tasks[plan.name]
        task.index = index
        _replan(task, plan)
        for need in plan.needs:
            dependents[need].append(task)
    for name, task in stage.tasks.items():
        task.dependents = tuple(dependents[name])


def lay_items(stage: Unit, items: list[Any]) -> None:
    """Each item is a task, named by its index. After a rollback, an equal item has its record."""
    assert stage.plan.item
    earlier: dict[str, list[Unit]] = {}
    for unit in reversed(stage.roster):
        earlier.setdefault(unit.digest, []).append(unit)
    serials, stage.tasks = count(len(stage.roster)), {}
    for index, item in enumerate(items):
        digest = sha256(json.dumps(item, sort_keys=True).encode()).hexdigest()[:32]
        if equal := earlier.get(digest):
            unit = equal.pop()
        else:
            unit = Unit(stage.run, stage.plan.item, stage.stage, digest=digest)
            unit.serial = str(next(serials))
        unit.task, unit.index = str(index), index
        stage.tasks[unit.task] = unit
        _place_children(unit)
    stage.roster = [*stage.tasks.values(), *(unit for rest in earlier.values() for unit in rest)]


def begin_child(unit: Unit) -> None:
    """A child is a run of its own within the log. It shares the values of the whole."""
    outer, plan = unit.run, unit.plan.child
    assert plan
    origin = [outer.identity, unit.stage, unit.serial or unit.task or ""]
    identity = sha256(ascii(origin).encode()).hexdigest()[:32]
    unit.child = Run(outer.run_id, plan, identity, {}, {}, outer.started, values=outer.values)
    unit.child.parent = unit
    adopt(unit.child, plan)
    _place_children(unit)


def _place_children(unit: Unit) -> None:
    if child := unit.child:
        child.path = (*unit.run.path, unit.stage, *([] if unit.task is None else [unit.task]))
        unit.run.root.children[child.path] = child
        for stage in child.stages.values():
            for inner in (stage, *stage.tasks.values()):
                _place_children(inner)


def move_on(run: Run, stage: Unit) -> None:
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


def retrace(run: Run) -> None:
    """Finds the current stage from the top. `outputs` is made anew: attempts keep the old one."""
    run.current = run.stages[run.plan.stages[0].name]
    run.trail, run.outputs = {run.current.stage: run.current}, {}
    while run.current and run.current.state is State.DONE:
        move_on(run, run.current)
    run.agenda = list(range(len(run.current.tasks))) if run.current else []
