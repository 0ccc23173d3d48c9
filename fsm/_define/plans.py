"""Which options of a stage go together. It reads only the plan that the log keeps."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from attrs import evolve

from .._errors import DefinitionError
from .._machine.plan import APPROACHES, Plan, UnitPlan, every_stage
from .declaring import distinct

ITEM = "{item}"  # in the name of an output file


def refuse(what: str, **declared: Any) -> None:
    if names := [name for name, value in declared.items() if value]:
        raise DefinitionError(f"{what} cannot declare {', '.join(names)}")


def for_each(plan: UnitPlan, label: str) -> UnitPlan:
    """The work and its gates are each item's. The approval and the alternative stay the stage's."""
    refuse("a stage with each", tasks=plan.tasks, rollback=plan.rollback)
    if plan.output_file and ITEM not in plan.output_file:
        raise DefinitionError(f"a stage with each cannot declare output without {ITEM} in it")
    whole = {
        "approval": plan.approval,
        "alternative": plan.alternative,
        "if_failed": plan.if_failed,
    }
    item = evolve(plan, approval=None, alternative=(), if_failed=())
    return UnitPlan(plan.name, plan.run, timeout=plan.timeout, each=label, item=item, **whole)  # type: ignore[arg-type]


def check_stage(plan: UnitPlan) -> None:
    distinct((gate.name for gate in plan.forks + plan.reviews), "forks or reviews")
    distinct((fallback.name for fallback in plan.fallbacks), "fallbacks")
    if not plan.idempotent and (plan.fallbacks or plan.alternative or plan.rollback):
        raise DefinitionError(
            "work that is not idempotent is never run again unasked, so it cannot have "
            "fallbacks, an alternative or a rollback"
        )
    if plan.tasks:
        _check_team(plan)


def _check_team(plan: UnitPlan) -> None:
    own_work = {
        "run": plan.run,
        "returns": plan.returns,
        "instructions": plan.instructions,
        "uses": plan.uses,
        "rate": plan.rater,
        "approaches": plan.approaches != APPROACHES,
        "max_attempts": plan.max_attempts,
        "idempotent": not plan.idempotent,
        "fallbacks": plan.fallbacks,
        "rollback": plan.rollback,
    }
    refuse("a stage with tasks", **own_work)
    names = distinct((task.name for task in plan.tasks), "tasks")
    for task in plan.tasks:
        for need in task.needs:
            if need not in names:
                raise DefinitionError(
                    f"task {task.name!r} needs {need!r}, which is not a task here"
                )
    try:
        TopologicalSorter({task.name: task.needs for task in plan.tasks}).prepare()
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise DefinitionError(f"the tasks need each other in a cycle: {cycle}") from None


def without_item(plan: Plan, units: Sequence[UnitPlan]) -> Iterator[str]:
    """The stages and tasks that name their file by an item, and lie within no `each`."""
    folder = "".join((plan.source or "").rpartition("/")[:2])  # whose braces mean nothing
    for unit in every_stage(units):
        if ITEM in (unit.output_file or "").removeprefix(folder):
            yield unit.name
        if child := unit.child:
            yield from without_item(child, child.stages)
        yield from without_item(plan, unit.tasks)
