"""A workflow: a box for each stage and task, with its gates inside and its ways out beside it."""

from collections.abc import Iterator, Sequence

from attrs import evolve, frozen

from ..._machine.plan import GatePlan, Plan, RollbackPlan, UnitPlan
from .graph import Graph, Group, Look, Node

_LONGEST_HANDLER = 48  # characters shown: a shell command can be a page long


@frozen
class _Behind:
    """Where a rollback leads from the next stage. `None` is that stage itself."""

    previous: Node | None = None
    after_gate: Node | None = None


def draw_workflow(plan: Plan) -> Graph:
    graph = Graph()
    start = graph.node([plan.name], Look.IDLE, bold=True)
    ends = _draw_path(graph, plan.stages, [start], (), _Behind())
    done = graph.node(["done"], Look.GOOD)
    for end in ends:
        graph.edge(end, done)
    return graph


def _draw_path(
    graph: Graph, path: Sequence[UnitPlan], ends: list[Node], why: Sequence[str], behind: _Behind
) -> list[Node]:
    """Draws stages that follow `ends`, and gives the boxes that the run goes on from."""
    for stage in path:
        first, last = _draw_team(graph, stage) if stage.tasks else (_box(graph, stage),) * 2
        for end in ends:
            graph.edge(end, first, *why, dashed=bool(why))
        ends, why = [last], ()
        behind = evolve(behind, after_gate=behind.after_gate or first)
        if rollback := stage.rollback:
            target = behind.previous if rollback.to == "previous" else behind.after_gate
            graph.edge(last, target or first, *_rollback(rollback), dashed=True, back=True)
        resort = last
        for fallback in stage.fallbacks:
            lines = f"fallback: {fallback.name}", f"impact: {fallback.impact}"
            box = graph.node(lines, Look.CAUTION)
            graph.edge(resort, box, "gives up" if resort is last else "fails", dashed=True)
            ends.append(resort := box)
        if stage.alternative:
            condition = [f"if {name} gave up too" for name in stage.if_failed]
            label = "alternative", *condition
            ends += _draw_path(graph, stage.alternative, [resort], label, behind)
        gated = stage.checks or stage.rater or stage.reviews
        behind = _Behind(first, None if gated else behind.after_gate)
    return ends


def _box(graph: Graph, unit: UnitPlan, team: Group | None = None) -> Node:
    before = ["approval before"] if unit.approval == "before" else []
    return graph.node([unit.name, *before, *_terms(unit), *_gates(unit)], Look.WORK, team)


def _draw_team(graph: Graph, stage: UnitPlan) -> tuple[Node, Node]:
    team = graph.group()
    before = ["approval before"] if stage.approval == "before" else []
    forms = graph.node([stage.name, "the team forms", *before], Look.IDLE, team)
    boxes = {task.name: _box(graph, task, team) for task in stage.tasks}
    lead = graph.node(["team lead", *_gates(stage)], Look.IDLE, team)
    needed = {need for task in stage.tasks for need in task.needs}
    for task in stage.tasks:
        for source in [boxes[need] for need in task.needs] or [forms]:
            graph.edge(source, boxes[task.name])
        if task.name not in needed:
            graph.edge(boxes[task.name], lead)
    return forms, lead


def _terms(unit: UnitPlan) -> Iterator[str]:
    if unit.assignees:
        yield f"by {', then '.join(unit.assignees)}"
    if not unit.critical:
        yield "may be deferred"
    if not unit.idempotent:
        yield "never repeated unasked"


def _gates(unit: UnitPlan) -> Iterator[str]:
    yield from (f"check: {_short(check)}" for check in unit.checks)
    if unit.rater:
        yield f"rate: {_short(unit.rater)}"
    yield from (_gate("fork", fork) for fork in unit.forks)
    yield from (_gate("review", review) for review in unit.reviews)
    if unit.approval == "after":
        yield "approval after"


def _gate(sort: str, gate: GatePlan) -> str:
    stand_ins = {"else": gate.alternative, "second opinion": gate.second_opinion}
    more = "".join(f", {when} {_short(handler)}" for when, handler in stand_ins.items() if handler)
    return f"{sort}: {gate.name}{more}"


def _short(handler: str) -> str:
    text = " ".join(handler.split())
    return text if len(text) <= _LONGEST_HANDLER else text[: _LONGEST_HANDLER - 1] + "…"


def _rollback(rollback: RollbackPlan) -> Iterator[str]:
    yield "rollback"
    if rollback.score_below is not None:
        yield f"score below {rollback.score_below}"
    if rollback.failures_above is not None:
        yield f"failures above {rollback.failures_above}"
    if rollback.on_timeout:
        yield "on timeout"
