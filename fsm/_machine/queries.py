"""Facts about a run that guards, changes and messages all ask for."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .plan import FallbackPlan, GatePlan, UnitPlan
from .policy import GATE_TRIES, REVISIONS, Policy, recipe_for
from .state import Cause, Run, Unit
from .vocabulary import Kind, Outcome, Role, State


def max_attempts(unit: Unit, policy: Policy) -> int:
    return unit.plan.max_attempts or policy.max_attempts


def is_last_try(unit: Unit, kind: Kind) -> bool:
    """Whether the open action would be given up, if it failed now with this kind."""
    policy = unit.run.plan.policy
    tries, retries = max_attempts(unit, policy), recipe_for(policy, kind).retries
    if is_undo_or_lookup(unit):
        used, failures = unit.undo_failures + 1, unit.undo_failures
    elif unit.state is not State.RUNNING:  # a gate, whose tries are the same for every kind
        used, failures, tries = unit.gate_errors + 1, 0, GATE_TRIES
    elif unit.fallback:
        used, failures = unit.fallback_failures + 1, unit.fallback_failures
    else:
        used, failures = unit.spent, unit.kinds.get(kind, 0)
    return used >= tries or (retries is not None and failures >= retries)


def has_revisions_left(unit: Unit) -> bool:
    return unit.revision < REVISIONS


def way_of(unit: Unit) -> str:
    """Its approach or its fallback. In a workspace, attempts of one way build on each other."""
    if not unit.fallback:
        return str(unit.approach_index)
    return unit.taken_over or f"{unit.round} {unit.fallback}"


def has_tree(unit: Unit) -> bool:
    """Whether its files are brought into a branch before it is done."""
    plan = unit.run.root.plan
    lands = plan.lands and unit.run.parent is None and unit.stage == plan.stages[-1].name
    return plan.workspace and (unit.task is not None or lands)


def at_path(run: Run, path: Sequence[str]) -> Unit | None:
    """The unit whose `Address.path` this is."""
    unit: Unit | None = None
    within = run.root.stages
    for name in path:
        unit = within[name]
        within = unit.child.stages if unit.child else unit.tasks
    return unit


def is_about_merge(unit: Unit) -> bool:
    """Whether the open action is its merge, or checks on the merged tree."""
    return unit.state is State.CALIBRATING and has_role(unit, Role.MERGE, Role.CHECK)


def judged(unit: Unit) -> Unit:
    """Whose gate the open action is. On a merged tree, a unit may run the checks of others."""
    is_recheck = unit.merge and unit.merge.checks and is_about_merge(unit)
    return (unit.merge and is_recheck and at_path(unit.run, unit.merge.checks[0])) or unit


def at_work(run: Run) -> list[str]:
    """The open actions that are not waits."""
    return [id for id, u in run.open.items() if u.action and u.action.role is not Role.WAIT]


def lineage(unit: Unit) -> Iterator[Unit]:
    """The unit, and each stage or item that it lies within, from the inside out."""
    yield unit
    while parent := unit.run.parent:
        yield (unit := parent)


def family(units: Iterable[Unit]) -> Iterator[Unit]:
    """These units, with their tasks and the units of their children."""
    for unit in units:
        yield unit
        if unit.roster or unit.child:
            yield from family(unit.child.stages.values() if unit.child else unit.roster)


def under_way(run: Run) -> Iterator[Unit]:
    """The current stage and its busy tasks, and the same in each of their children."""
    queued = run.current.merges if run.current else ()
    for unit in dict.fromkeys(filter(None, [run.current, *run.busy, *queued])):
        yield unit
        if unit.child:
            yield from under_way(unit.child)


def item_of(unit: Unit) -> Any:
    """The item of the nearest `each` that the unit lies within."""
    for inner in lineage(unit):
        if inner.team.items and inner.team.tasks.get(inner.task or "") is inner:
            return inner.run.values[inner.team.items][inner.index]
    return None


def tasks_round(unit: Unit) -> list[Unit]:
    """The tasks whose child workflows it lies within, from the outside in."""
    outer = list(lineage(unit))[:0:-1]
    return [each for each in outer if each.task is not None and not each.is_item]


def speaker(stage: Unit) -> Unit:
    """The unit whose stop a resting stage passes on, however deep it lies."""
    unit = stage.tasks[stage.stop.task] if stage.stop and stage.stop.task else stage
    inner = unit.child.current if unit.child and unit.stop and unit.stop.of_child else None
    return speaker(inner) if inner else unit


def is_own_work(unit: Unit) -> bool:
    """Whether the open action is the unit's `run`, and not a fallback, a gate or a wait."""
    return unit.action is not None and unit.action.role is Role.WORK and not unit.fallback


def is_hosts_review(unit: Unit) -> bool:
    """Whether the open action is a review that has no `run`, and nobody standing in."""
    action = unit.action
    if action is None or action.role is not Role.REVIEW or action.stand_in:
        return False
    return any(gate.name == action.gate and gate.run is None for gate in unit.plan.reviews)


def _own_timeout(unit: Unit) -> float | None:
    doubled = unit.extended and unit.action is not None and unit.action.role is Role.WORK
    timeout = judged(unit).plan.timeout
    return timeout and timeout * (2 if doubled else 1)


def is_timed_by_limit(unit: Unit) -> bool:
    """Whether the run's `max_time` ends before the open action's own timeout."""
    if unit.time_left is None or is_undo_or_lookup(unit):
        return False
    return unit.time_left <= (_own_timeout(unit) or unit.time_left)


def timeout_of(unit: Unit) -> float | None:
    """Of the open action. The tactic `extend_timeout` doubles the work's for the round."""
    return unit.time_left if is_timed_by_limit(unit) else _own_timeout(unit)


def has_role(unit: Unit, *roles: Role) -> bool:
    return unit.action is not None and unit.action.role in roles


def is_undo_or_lookup(unit: Unit) -> bool:
    """Whether the open action is about an earlier effect. No limit keeps such a one back."""
    return has_role(unit, Role.UNDO, Role.LOOKUP)


def deadline(unit: Unit) -> float | None:
    """When the open action is overdue, or a wait is over."""
    assert unit.action
    if unit.action.role is Role.WAIT:
        return unit.action.until
    calls = len(judged(unit).plan.checks) if unit.action.role is Role.CHECK else 1
    timeout = timeout_of(unit)
    return timeout and unit.since + timeout * calls


def passed_every_gate(unit: Unit) -> bool:
    if stop := unit.stop:
        return stop.cause is Cause.APPROVAL and stop.origin is State.CALIBRATING
    return unit.outcome in (Outcome.PASSED, Outcome.DEGRADED)


def next_gate(unit: Unit) -> tuple[Role, GatePlan] | None:
    """The first fork, or else review, that has not seen this output."""
    if unit.merge:  # they have passed it, or a person has accepted it over them
        return None
    for fork in unit.plan.forks:
        if fork.name not in unit.forks:
            return Role.FORK, fork
    for review in unit.plan.reviews:
        if all(verdict.gate != review.name for verdict in unit.verdicts):
            return Role.REVIEW, review
    return None


def next_fallback(unit: Unit) -> FallbackPlan | None:
    return next((f for f in unit.plan.fallbacks if f.name not in unit.fallbacks_used), None)


def pacs_score(unit: Unit) -> int | None:
    """The lowest review score if there is one, else the self-rating."""
    scores = [verdict.score for verdict in unit.verdicts if verdict.score is not None]
    return min(scores, default=unit.rating.score if unit.rating else None)


def passed_tasks(stage: Unit) -> list[Unit]:
    return [task for task in stage.tasks.values() if task.outcome is Outcome.PASSED]


def stopped_tasks(stage: Unit) -> list[Unit]:
    """The first speaks for the team: a protected stop, else the first declared."""
    stopped = [(not t.stop.protected, t.index, t) for t in stage.tasks.values() if t.stop]
    return [task for *_, task in sorted(stopped)]


def first_stopped(stage: Unit) -> Unit | None:
    """The first of `stopped_tasks`, without going through them all."""
    stopped = (task for task in stage.tasks.values() if task.stop)
    protected = (task for task in stage.tasks.values() if task.stop and task.stop.protected)
    return next(protected, None) or next(stopped, None)


def dependents(task: Unit) -> list[Unit]:
    return [other for other in task.dependents if task.task not in other.dropped]


def holds_work(task: Unit) -> bool:
    """It has worked on its needs' outputs, and has ended or could go on. Skipped stays skipped."""
    may_go_on = task.stop is not None and task.stop.cause is not Cause.FAILURE
    return task.spent > 0 and (may_go_on or task.outcome not in (None, Outcome.SKIPPED))


def downstream(tasks: Iterable[Unit]) -> list[Unit]:
    """The tasks that hold work built on these, directly or not."""
    found: dict[Unit, None] = {}
    frontier = list(tasks)
    while frontier:
        for task in dependents(frontier.pop()):
            if holds_work(task) and task not in found:
                found[task] = None
                frontier.append(task)
    return sorted(found, key=lambda task: task.index)


def needs_met(task: Unit) -> bool:
    team = task.team.tasks
    # Backwards, since the need that is declared last tends to finish last.
    return all(
        team[need].state is State.DONE or need in task.dropped for need in reversed(task.plan.needs)
    )


def stages_in_play(run: Run) -> list[Unit]:
    """All but those on alternative paths that were never taken."""
    return [
        stage
        for stage in run.stages.values()
        if not stage.replaces or stage.replaces.outcome is Outcome.REPLACED or stage.started
    ]


def stages_from(first: Unit) -> list[Unit]:
    """`first`, and the stages that the run has reached after it."""
    trail = list(first.run.trail.values())
    return trail[trail.index(first) :]


def rollback_target(stage: Unit) -> Unit:
    assert stage.plan.rollback
    trail = list(stage.run.trail.values())
    earlier = [other for other in trail[:-1] if other.outcome is not Outcome.REPLACED]
    if stage.plan.rollback.to == "previous":
        return earlier[-1] if earlier else stage
    gated = [s for s in earlier if _has_gates(s.plan.item or s.plan)]
    return trail[trail.index(gated[-1]) + 1] if gated else trail[0]


def _has_gates(plan: UnitPlan) -> bool:
    return bool(plan.checks or plan.rater or plan.reviews)
