"""Defining a workflow. A mistake raises `DefinitionError` here, before anything runs."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any

from attrs import Factory, evolve, field, frozen

from .. import _arguments as check
from .._classify import ErrorRule
from .._errors import DefinitionError
from .._limits import MAX_NESTING, MAX_REASON, MAX_STAGES
from .._machine.plan import APPROACHES, Plan, UnitPlan
from .._machine.policy import Policy
from .._machine.service import Service
from .declaring import (
    Channel,
    Handler,
    approaches_field,
    check_instructions,
    check_service,
    defining,
    derived,
    distinct,
    keep,
    label_of,
    list_field,
    names_of,
    option,
    optional_label,
    plans_of,
    takes_one_argument,
)
from .parts import Fallback, Fork, Review, Rollback
from .plans import ITEM, check_stage, for_each, refuse, without_item
from .returns import Shape, shape_of


@frozen
class Alternative:
    """Another path, which runs in the place of a stage that gave up.

    Args:
        stages: The path. Its last output also stands under the name of the stage.
        if_failed: Names of stages that must have given up too, at some time.
    """

    stages: "Sequence[Stage]" = field(converter=check.several)
    if_failed: Sequence[str] = list_field()

    def __attrs_post_init__(self) -> None:
        names_of(self.if_failed, "if_failed")
        if not plans_of(self.stages, Stage, "an alternative"):
            raise DefinitionError("an alternative needs at least one stage")


def _work_plan(unit: "Stage | Task") -> dict[str, Any]:
    """The fields of a plan that stages and tasks share."""
    if not unit.approaches:
        raise DefinitionError("approaches must not be empty")
    attempts, timeout = unit.max_attempts, unit.timeout
    shape = None if unit.returns is None else shape_of(unit.returns)
    keep(unit, _shape=shape)
    return {
        "name": unit.name,
        "run": unit.run.name if isinstance(unit.run, Workflow) else optional_label(unit.run, "run"),
        "output_file": getattr(unit.run, "output_file", None),
        "checks": tuple(label_of(handler, "each of verify") for handler in unit.verify),
        "rater": optional_label(unit.rate, "rate"),
        "approaches": APPROACHES
        if unit.approaches == APPROACHES
        else names_of(unit.approaches, "approaches"),
        "max_attempts": None if attempts is None else check.whole(attempts, "max_attempts", 1),
        "timeout": None if timeout is None else check.seconds(timeout, "timeout", zero=False),
        "idempotent": check.flag(unit.idempotent, "idempotent"),
        "uses": check_service(unit.uses),
        "descriptions": _descriptions(unit.approaches),
        "returns": shape and json.dumps(shape.schema, separators=(",", ":")),
        "instructions": check_instructions(unit.instructions),
    }


def _descriptions(approaches: Any) -> tuple[str, ...]:
    if not isinstance(approaches, Mapping):
        return ()
    for name, text in approaches.items():
        if not isinstance(text, str | None) or len(text or "") > MAX_REASON:
            raise DefinitionError(
                f"approach {name!r} must be described by text of up to {MAX_REASON:,} characters, "
                f"not {text!r:.60}"
            )
    return tuple(text or "" for text in approaches.values())


@frozen
class Task:
    """One member's work in a team stage, with its own budgets, checks and rater.

    While it waits for a retry it keeps its slot among the `max_parallel`, so a rate limit slows
    the team down and does not fail more tasks.

    Args:
        name: Unique in its team.
        run: The handler that does the work. Or a `Workflow`, as for a `Stage`. Its handlers then
            get the task's `needs`, and its `instructions` in front of their own.
        needs: Tasks that must finish first. Their outputs are in `attempt.needs`.
        critical: If false, the team may finish without it.
        assignees: Who is given it: the first twice, then each of the others.
        instructions: What is to be done, in words.
        uses, returns, verify, rate, approaches, max_attempts, timeout, idempotent: As for a
            `Stage`.
    """

    name: str
    run: "Handler | Workflow | None"
    needs: Sequence[str] = list_field()
    critical: bool = option(True)
    assignees: Sequence[str] = list_field()
    uses: Service | None = option()
    verify: Sequence[Handler] = list_field()
    rate: Handler | None = option()
    approaches: Sequence[str] | Mapping[str, str] = approaches_field()
    max_attempts: int | None = option()
    timeout: float | None = option()
    idempotent: bool = option(True)
    returns: Any = field(default=None, kw_only=True, hash=False)
    instructions: str = option("")
    _plan: UnitPlan = derived()
    _shape: Shape | None = derived()

    def __attrs_post_init__(self) -> None:
        with defining(self):
            plan = UnitPlan(
                **_work_plan(self),
                needs=tuple(dict.fromkeys(names_of(self.needs, "needs"))),
                critical=check.flag(self.critical, "critical"),
                assignees=names_of(self.assignees, "assignees"),
            )
            if isinstance(self.run, Workflow):
                refuse("a task that runs a workflow", assignees=plan.assignees)
                plan = _with_child(plan, self.run, "task")
            keep(self, _plan=plan)

    @property
    def schema(self) -> Any:
        """The JSON Schema of `returns`, or `None`."""
        return self._shape and self._shape.schema


@frozen
class Stage:
    """A part of a workflow: its work, or a team of tasks, and the gates that its output must pass.

    A handler is a plain or `async` function of one `Attempt`.

    Args:
        name: Unique in its workflow. Later stages find its output under this name.
        run: The handler that does the work. Or a `Workflow`, which runs as a child with the run's
            inputs, and gives its outputs by name. With none, a host that steps the run does it.
        instructions: What is to be done, in words. Its handlers get `attempt.instructions`.
        when: A handler that says whether the stage is wanted. If not, it is skipped.
        each: A handler that gives a list. Each item goes through the work and the gates by
            itself, as `attempt.item`, and the output is the list of their outputs.
        returns: A type or a JSON Schema that the output must fit. The work may give the value,
            or text that holds it as JSON. What does not fit is a failed check.
        uses: The `Service` that the work depends on. Its outages and rate limits are waited out.
        verify: Checks: handlers that give a `Verdict` or a bool on `attempt.output`.
        rate: A handler that gives a `Rating` of the output.
        forks: What is derived from the output, and kept beside it.
        reviews: Those who judge the output last.
        approaches: Names of the ways to try in turn, or a mapping from names to descriptions.
        max_attempts: In place of the policy's.
        timeout: Seconds for the work, and for each call of a gate. Not for a child workflow.
        idempotent: If false, the work never runs again unless a person says so.
        approval: "before" or "after": when a person must approve.
        fallbacks: Lesser work, tried in order when the stage gives up.
        alternative: Other stages that take its place when it gives up.
        rollback: When it sends the run back to an earlier stage.
        tasks: A team that works in parallel, in place of `run`.
    """

    name: str
    run: "Handler | Workflow | None" = None
    when: Handler | None = option()
    each: Handler | None = option()
    uses: Service | None = option()
    verify: Sequence[Handler] = list_field()
    rate: Handler | None = option()
    forks: Sequence[Fork] = list_field()
    reviews: Sequence[Review] = list_field()
    approaches: Sequence[str] | Mapping[str, str] = approaches_field()
    max_attempts: int | None = option()
    timeout: float | None = option()
    idempotent: bool = option(True)
    approval: str | None = option()
    fallbacks: Sequence[Fallback] = list_field()
    alternative: Alternative | None = option()
    rollback: Rollback | None = option()
    tasks: Sequence[Task] = list_field()
    returns: Any = field(default=None, kw_only=True, hash=False)
    instructions: str = option("")
    _plan: UnitPlan = derived()
    _shape: Shape | None = derived()

    def __attrs_post_init__(self) -> None:
        with defining(self):
            if self.approval is not None:
                check.one_of(self.approval, ("before", "after"), "approval")
            path, rollback = self.alternative, self.rollback
            for what, given, sort in (
                ("alternative", path, Alternative),
                ("rollback", rollback, Rollback),
            ):
                if given is not None and not isinstance(given, sort):
                    raise DefinitionError(
                        f"{what} must be an fsm.{sort.__name__}, not {given!r:.60}"
                    )
            plan = UnitPlan(
                **_work_plan(self),
                forks=plans_of(self.forks, Fork, "forks"),
                reviews=plans_of(self.reviews, Review, "reviews"),
                approval=self.approval,
                fallbacks=plans_of(self.fallbacks, Fallback, "fallbacks"),
                alternative=tuple(stage._plan for stage in path.stages) if path else (),
                if_failed=tuple(path.if_failed) if path else (),
                rollback=rollback._plan if rollback else None,
                tasks=plans_of(self.tasks, Task, "tasks"),
            )
            check_stage(plan)
            if isinstance(self.run, Workflow):
                refuse("a stage that runs a workflow", instructions=plan.instructions)
                plan = _with_child(plan, self.run, "stage")
            if self.each is not None:
                plan = for_each(plan, label_of(self.each, "each"))
            if self.when is not None:
                plan = evolve(plan, when=label_of(self.when, "when"))
            keep(self, _plan=plan)

    @property
    def schema(self) -> Any:
        """The JSON Schema of `returns`, or `None`."""
        return self._shape and self._shape.schema


def _with_child(plan: UnitPlan, child: "Workflow", sort: str) -> UnitPlan:
    refuse(
        f"a {sort} that runs a workflow",
        returns=plan.returns,
        uses=plan.uses,
        approaches=plan.approaches != APPROACHES,
        timeout=plan.timeout,
    )
    limits = {name: getattr(child.policy, name) for name in ("max_cost", "max_tokens", "max_time")}
    refuse("spending limits are the outermost workflow's, so a child's policy", **limits)
    refuse("a child works in its parent's workspace, so it", workspace=child._plan.workspace)
    if child._depth >= MAX_NESTING:
        raise DefinitionError(f"workflows are nested deeper than the limit of {MAX_NESTING}")
    repeatable = all((unit._plan.item or unit._plan).idempotent for unit in child._units.values())
    plan = evolve(plan, child=child._plan, idempotent=plan.idempotent and repeatable)
    check_stage(plan)
    return plan


def _every_stage(stages: Iterable[Stage]) -> Iterator[Stage]:
    for stage in stages:
        yield stage
        if stage.alternative:
            yield from _every_stage(stage.alternative.stages)


@frozen
class Workflow:
    """Stages that run in order.

    Args:
        name: What its runs are listed under.
        stages: At least one.
        policy: Budgets, thresholds, and what follows each kind of failure.
        rules: Your own rules for classifying errors, which are tried first.
        notify: Plain or `async` functions, which are notified of each `Escalation` at least once.
            In a child workflow they are not called: the outermost workflow's are.
        remind_after: Seconds after which they are reminded of an approval that is unanswered.
        source: The file that it was read from, in which the command line finds it again.
    """

    name: str
    stages: Sequence[Stage] = field(converter=check.several)
    policy: Policy = Factory(Policy)
    rules: Sequence[ErrorRule] = list_field()
    notify: Sequence[Channel] = list_field()
    remind_after: float | None = option()
    source: str | None = field(default=None, kw_only=True, repr=False)
    _merge: Handler | None = field(default=None, kw_only=True, alias="_merge", repr=False)
    _lands: bool = field(default=False, kw_only=True, alias="_lands", repr=False)
    _plan: Plan = derived()
    _units: dict[tuple[str, str | None], Stage | Task] = derived()
    _depth: int = derived()
    _size: int = derived()  # its stages, with those of its children

    def __attrs_post_init__(self) -> None:
        with defining(self):
            plans = plans_of(self.stages, Stage, "stages")
            if not plans:
                raise DefinitionError("it needs at least one stage")
            if not isinstance(self.policy, Policy):
                raise DefinitionError(f"policy must be an fsm.Policy, not {self.policy!r:.60}")
            if not all(isinstance(rule, ErrorRule) for rule in self.rules):
                raise DefinitionError("rules must hold ErrorRules")
            stages = self.every_stage()
            names = distinct((stage.name for stage in stages), "stages")
            units: dict[tuple[str, str | None], Stage | Task] = {}
            for stage in stages:
                if unknown := [name for name in stage._plan.if_failed if name not in names]:
                    raise DefinitionError(
                        f"if_failed of stage {stage.name!r} names {unknown[0]!r}, which is no stage"
                    )
                units[stage.name, None] = stage
                units.update({(stage.name, task.name): task for task in stage.tasks})
            children = [unit.run for unit in units.values() if isinstance(unit.run, Workflow)]
            size = len(stages) + sum(child._size for child in children)
            if size > MAX_STAGES:
                raise DefinitionError(
                    f"with its children it has {size:,} stages; the limit is {MAX_STAGES:,}"
                )
            keep(self, _size=size, _depth=1 + max((child._depth for child in children), default=0))
            plan = Plan(self.name, plans, self.policy, self.source, **_notices(self))
            plan = evolve(plan, workspace=self._merge is not None, lands=self._lands)
            keep(self, _plan=plan, _units=units)

    def every_stage(self) -> list[Stage]:
        """Its own stages, each followed by those of its alternative. Not those of its children."""
        return list(_every_stage(self.stages))

    def check(self, *, runnable: bool = False) -> "Workflow":
        """Raises `DefinitionError` unless a run can be started with it. Gives the workflow.

        With `runnable`, all its work and reviews must have a `run`, and leave nothing to a host.
        """
        return check_workflow(self, runnable=runnable)


def _notices(workflow: Workflow) -> dict[str, Any]:
    """The log names no channel, since its address may be a secret."""
    for channel in workflow.notify:
        if not callable(channel) or (
            isinstance(channel, FunctionType) and not takes_one_argument(channel)
        ):
            raise DefinitionError(
                f"notify must hold functions of an Escalation, not {type(channel).__name__}"
            )
    if (seconds := workflow.remind_after) is not None:
        seconds = check.seconds(seconds, "remind_after", zero=False)
        if not workflow.notify:
            raise DefinitionError("remind_after needs notify")
    return {"channels": len(workflow.notify), "remind_after": seconds}


def check_workflow(workflow: Workflow, *, runnable: bool = False) -> Workflow:
    """With `runnable`, every stage must have work of its own, and not leave it to a host."""
    if not isinstance(workflow, Workflow):
        raise DefinitionError(f"the workflow must be an fsm.Workflow, not {workflow!r:.60}")
    for name in without_item(workflow._plan, workflow._plan.stages):
        raise DefinitionError(f"the output of {name!r} has {ITEM}, but it is not under an each")
    if runnable:
        _check_runnable(workflow)
    return workflow


def _check_runnable(workflow: Workflow) -> None:
    for (stage, task), unit in workflow._units.items():
        for review in unit.reviews if isinstance(unit, Stage) else ():
            if review.run is None:
                where = f"stage {stage!r}, review {review.name!r}"
                raise DefinitionError(
                    f"{where} has no `run`; only a host or an MCP agent can do it"
                )
        if isinstance(unit.run, Workflow):
            _check_runnable(unit.run)
        elif unit.run is None and not unit._plan.tasks:
            where = f"stage {stage!r}" + (f", task {task!r}" if task else "")
            raise DefinitionError(f"{where} has no `run`; only a host that steps the run can do it")
