"""A workflow as the log records it: its shape and policy, with handlers only by name."""

from collections.abc import Iterator, Sequence

from attrs import evolve, frozen

from .policy import Policy
from .service import Service

APPROACHES = ("A", "B", "C")


@frozen
class GatePlan:
    """A fork or review."""

    name: str
    run: str | None
    alternative: str | None = None
    second_opinion: str | None = None
    uses: Service | None = None


@frozen
class FallbackPlan:
    name: str
    run: str
    impact: str
    uses: Service | None = None


@frozen
class RollbackPlan:
    to: str
    score_below: int | None = None
    failures_above: int | None = None
    on_timeout: bool = False


@frozen
class UnitPlan:
    """A stage or a task."""

    name: str
    run: str | None = None
    output_file: str | None = None
    checks: tuple[str, ...] = ()
    rater: str | None = None
    approaches: tuple[str, ...] = APPROACHES
    max_attempts: int | None = None
    timeout: float | None = None
    idempotent: bool = True
    descriptions: tuple[str, ...] = ()  # one for each approach, or none
    returns: str | None = None  # a JSON Schema, as JSON text
    instructions: str = ""
    child: "Plan | None" = None  # a workflow, in place of `run`
    uses: Service | None = None
    # Stages only.
    when: str | None = None
    each: str | None = None
    item: "UnitPlan | None" = None  # with `each`: the work and the gates, which are each item's
    forks: tuple[GatePlan, ...] = ()
    reviews: tuple[GatePlan, ...] = ()
    approval: str | None = None
    fallbacks: tuple[FallbackPlan, ...] = ()
    alternative: "tuple[UnitPlan, ...]" = ()
    if_failed: tuple[str, ...] = ()
    rollback: RollbackPlan | None = None
    tasks: "tuple[UnitPlan, ...]" = ()
    # Tasks only.
    needs: tuple[str, ...] = ()
    critical: bool = True
    assignees: tuple[str, ...] = ()


@frozen
class Plan:
    name: str
    stages: tuple[UnitPlan, ...]
    policy: Policy
    source: str | None = None  # the workflow file, if there is one
    channels: int = 0  # that are told of an escalation
    remind_after: float | None = None
    workspace: bool = False  # its handlers work in a copy of the user's files
    lands: bool = False  # its last stage brings that into a branch of the user's


def every_stage(stages: Sequence[UnitPlan]) -> Iterator[UnitPlan]:
    """The stages in order, each followed by those of its alternative path."""
    for stage in stages:
        yield stage
        if stage.alternative:
            yield from every_stage(stage.alternative)


def without_paths(unit: UnitPlan) -> UnitPlan:
    """For comparing: two machines may keep the same workflow in different folders."""
    tasks, path = (tuple(map(without_paths, units)) for units in (unit.tasks, unit.alternative))
    item, child = unit.item and without_paths(unit.item), unit.child
    if child:
        child = evolve(child, source=None, stages=tuple(map(without_paths, child.stages)))
    return evolve(unit, output_file=None, tasks=tasks, alternative=path, item=item, child=child)
