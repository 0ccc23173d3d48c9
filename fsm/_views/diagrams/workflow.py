"""A workflow: a box for each stage and task, with its gates inside and its ways out beside it."""

import re
from collections.abc import Iterator, Sequence

from attrs import evolve, frozen

from ..._machine.plan import GatePlan, Plan, RollbackPlan, UnitPlan
from ..._machine.service import Service
from ..text import counted, shortened
from .graph import Graph, Group, Look, Node

_LONGEST_HANDLER = 40  # characters shown
_SHELL = re.compile(r"""[$`|&;<>(){}\[\]*\\"']|\s-|^\w+=""")
_PROGRAM = re.compile(
    r"\s*(?:(?:!|if|exec|\w+=\S*)\s+)*+(?!(?:cd|set|export)\s)"
    r"(?P<words>[\w./][\w./-]*(?:\s+(?:-m\s+)?[\w./][\w./-]*){0,2})(?=\s|$)"
)


@frozen
class _Behind:
    """Where a rollback leads from the next stage. `None` is that stage itself."""

    previous: Node | None = None
    after_gate: Node | None = None


@frozen
class _End:
    """A box that the run goes on from, and what the edge from it says."""

    box: Node
    lines: tuple[str, ...] = ()
    dashed: bool = False


def draw_workflow(plan: Plan) -> Graph:
    graph = Graph()
    channels = [f"escalations go to {counted(plan.channels, 'channel')}"] if plan.channels else []
    start = graph.node([plan.name, *channels], Look.IDLE, bold=True)
    ends = _draw_path(graph, graph.top, plan.stages, [_End(start)], _Behind())
    _join(graph, ends, graph.node(["done"], Look.GOOD))
    return graph


def _join(graph: Graph, ends: list[_End], box: Node) -> None:
    for end in ends:
        graph.edge(end.box, box, *end.lines, dashed=end.dashed)


def _draw_path(
    graph: Graph, frame: Group, path: Sequence[UnitPlan], ends: list[_End], behind: _Behind
) -> list[_End]:
    """Draws stages that follow `ends`, and gives the boxes that the run goes on from."""
    for stage in path:
        first, last = _draw_stage(graph, frame, stage)
        bypass = []
        if stage.when:
            branch = graph.node(
                [f"{stage.name}?", *_named("when", stage.when)], Look.JUNCTION, frame
            )
            graph.edge(branch, first, "yes")
            first, bypass = branch, [_End(branch, ("no",))]
        _join(graph, ends, first)
        behind = evolve(behind, after_gate=behind.after_gate or first)
        if rollback := stage.rollback:
            target = behind.previous if rollback.to == "previous" else behind.after_gate
            graph.edge(last, target or first, *_rollback(rollback), dashed=True, back=True)
        ends = _draw_fallbacks(graph, frame, stage, last)
        if stage.alternative:
            label = "alternative", *(f"if {name} gave up too" for name in stage.if_failed)
            detour = _End(ends[-1].box, label, dashed=True)
            ends += _draw_path(graph, frame, stage.alternative, [detour], behind)
        ends += bypass
        work = stage.item or stage
        gated = work.checks or work.rater or work.reviews
        behind = _Behind(first, None if gated else behind.after_gate)
    return ends


def _draw_fallbacks(graph: Graph, frame: Group, unit: UnitPlan, last: Node) -> list[_End]:
    boxes = [last]
    for fallback in unit.fallbacks:
        lines = f"fallback: {fallback.name}", f"impact: {fallback.impact}", *_uses(fallback.uses)
        boxes.append(graph.node(lines, Look.CAUTION, frame))
        graph.edge(boxes[-2], boxes[-1], "gives up" if boxes[-2] is last else "fails", dashed=True)
    return [_End(box) for box in boxes]


def _draw_stage(graph: Graph, frame: Group, stage: UnitPlan) -> tuple[Node, Node]:
    """Gives its first box and its last."""
    if stage.item:
        return _draw_batch(graph, graph.group(frame), stage, stage.item)
    if stage.child:
        return _draw_child(graph, graph.group(frame), stage, stage.child)
    if stage.tasks:
        return _draw_team(graph, graph.group(frame), stage)
    lines = stage.name, *_before(stage), *_terms(stage), *_gates(stage)
    return (graph.node(lines, Look.WORK, frame),) * 2


def _draw_batch(graph: Graph, frame: Group, stage: UnitPlan, item: UnitPlan) -> tuple[Node, Node]:
    lines = [stage.name, *(_named("each", stage.each or "") or ["for each item"]), *_before(stage)]
    fans_out = graph.node(lines, Look.IDLE, frame)
    first, last = _draw_stage(graph, frame, evolve(item, name="one item"))
    graph.edge(fans_out, first, "in parallel")
    gathers = graph.node(["all items' outputs", *_gates(stage)], Look.IDLE, frame)
    _join(graph, _draw_fallbacks(graph, frame, item, last), gathers)
    return fans_out, gathers


def _draw_child(graph: Graph, frame: Group, unit: UnitPlan, child: Plan) -> tuple[Node, Node]:
    start = graph.node([unit.name, f"workflow: {child.name}", *_before(unit)], Look.IDLE, frame)
    ends = _draw_path(graph, frame, child.stages, [_End(start)], _Behind())
    done = graph.node([f"{child.name} is done", *_gates(unit)], Look.IDLE, frame)
    _join(graph, ends, done)
    return start, done


def _draw_team(graph: Graph, team: Group, stage: UnitPlan) -> tuple[Node, Node]:
    forms = graph.node([stage.name, "the team forms", *_before(stage)], Look.IDLE, team)
    boxes = {task.name: _draw_stage(graph, team, task) for task in stage.tasks}
    gathers = graph.node(["all tasks' outputs", *_gates(stage)], Look.IDLE, team)
    for last in graph.join_tasks(forms, stage.tasks, boxes):
        graph.edge(last, gathers)
    return forms, gathers


def _named(sort: str, handler: str) -> list[str]:
    """A lambda has no name worth showing."""
    return [] if "<lambda>" in handler else [f"{sort}: {_short(handler)}"]


def _before(unit: UnitPlan) -> list[str]:
    return ["approval before"] if unit.approval == "before" else []


def _uses(service: Service | None) -> list[str]:
    return [f"uses {service.name}"] if service else []


def _terms(unit: UnitPlan) -> Iterator[str]:
    yield from _uses(unit.uses)
    if unit.assignees:
        yield f"by {', then '.join(unit.assignees)}"
    if not unit.critical:
        yield "may be deferred"
    if not unit.idempotent:
        yield "never repeated unasked"


def _gates(unit: UnitPlan) -> Iterator[str]:
    yield from (_gate_named("check", check) for check in unit.checks)
    if unit.rater:
        yield _gate_named("rate", unit.rater)
    yield from (_gate("fork", fork) for fork in unit.forks)
    yield from (_gate("review", review) for review in unit.reviews)
    if unit.approval == "after":
        yield "approval after"


def _gate_named(sort: str, handler: str) -> str:
    return next(iter(_named(sort, handler)), sort)


def _gate(sort: str, gate: GatePlan) -> str:
    stand_ins = {"else": gate.alternative, "second opinion": gate.second_opinion}
    more = "".join(
        f", {when} {_short(handler.replace('<lambda>', 'a stand-in'))}"
        for when, handler in stand_ins.items()
        if handler
    )
    return ", ".join([f"{sort}: {gate.name}", *_uses(gate.uses)]) + more


def _short(handler: str) -> str:
    """A command goes by its program and the plain words after it, without its shell."""
    if not _SHELL.search(handler) or re.match(r"\S+ is ", handler):  # a file's `when` compares
        return shortened(handler, _LONGEST_HANDLER)
    commands = (_PROGRAM.match(part) for part in re.split(r"&&|\|\|?|;", handler))
    words = next((found["words"].split() for found in commands if found), ["a command"])
    return shortened(" ".join(word.rsplit("/", 1)[-1] for word in words), _LONGEST_HANDLER) + " …"


def _rollback(rollback: RollbackPlan) -> Iterator[str]:
    yield "rollback"
    if rollback.score_below is not None:
        yield f"score below {rollback.score_below}"
    if rollback.failures_above is not None:
        yield f"failures above {rollback.failures_above}"
    if rollback.on_timeout:
        yield "on timeout"
