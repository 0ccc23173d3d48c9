"""A run's path. A unit that went straight through is one box; any other shows its states."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from ..._machine.meaning import Meaning
from ..._machine.plan import Plan, UnitPlan
from ..._machine.table import meaning_of
from ..._machine.vocabulary import Outcome, State, Status
from ..state import RunState, StageState
from ..text import counted
from .graph import STATE_LOOKS, Graph, Group, Look, Node

_LONGEST_STREAK = 8  # more uneventful stages than this in a row share a box
_ITEMS_DRAWN = 3  # of those that met trouble
# A unit stays in its state for these, but they are not bookkeeping.
_NOTABLE_STAYS = Meaning.GATE_BROKE | Meaning.UNDONE | Meaning.UNDOING
_ORDER = {state: position for position, state in enumerate(State)}
_ENDINGS = {
    Status.RUNNING: Look.WORK,
    Status.DONE: Look.GOOD,
    Status.BLOCKED: Look.BAD,
    Status.ESCALATED: Look.CAUTION,
    Status.ABORTED: Look.BAD,
}


def draw_run(run: RunState, plan: Plan) -> Graph:
    graph = Graph()
    lines = f"run {run.run_id}", f"{plan.name}: {run.status}", *_spending(run)
    start = graph.node(lines, _ENDINGS[run.status])
    end = _draw_stages(graph, graph.top, run.stages, plan, start, list(_resting(run)))
    if run.status is Status.DONE:
        graph.edge(end, graph.node(["done"], Look.GOOD, bold=True))
    return graph


def _draw_stages(
    graph: Graph,
    frame: Group,
    units: Mapping[str, StageState],
    plan: Plan,
    end: Node,
    resting: Sequence[str] = (),
) -> Node:
    """Draws a workflow's stages after `end`, and gives the last box."""
    route = list(_route(units, plan.stages))
    current = next((s for s in route if units[s.name].state is not State.DONE), None)
    for streak, alike in groupby(route, lambda s: _streak(units[s.name], s is current)):
        stages = list(alike)
        if streak and len(stages) > _LONGEST_STREAK:
            names = f"{stages[0].name} … {stages[-1].name}"
            look = STATE_LOOKS[units[stages[0].name].state]
            box = graph.node([names, f"{len(stages):,} stages {streak}"], look, frame)
            graph.edge(end, box, dashed=look is Look.IDLE)
            end = box
            continue
        for stage in stages:
            unit, here = units[stage.name], resting if stage is current else ()
            boxes = _draw_unit(graph, stage.name, unit, frame, here)
            graph.edge(end, boxes[State.PENDING], dashed=not (unit._path or here))
            end = boxes[unit.state]
            _draw_parts(graph, frame, stage, unit, boxes)
    return end


def _draw_parts(
    graph: Graph, frame: Group, plan: UnitPlan, unit: StageState, boxes: dict[State, Node]
) -> None:
    if not (running := boxes.get(State.RUNNING)) or unit._not_taken:
        return
    if plan.tasks:
        _draw_tasks(graph, graph.group(frame), plan, unit, running)
    elif plan.item and unit._batch:
        _draw_items(graph, graph.group(frame), plan.item, unit, running)
    elif plan.child and unit.stages:
        inner = graph.group(frame)
        start = graph.node([f"workflow: {plan.child.name}"], Look.IDLE, inner)
        graph.edge(running, start, dashed=True)
        _draw_stages(graph, inner, unit.stages, plan.child, start)


def _draw_items(
    graph: Graph, frame: Group, plan: UnitPlan, stage: StageState, running: Node
) -> None:
    """The counts, and the first few items that met trouble."""
    batch = stage._batch
    assert batch
    more = len(batch.troubled) - _ITEMS_DRAWN
    lines = [str(batch), *([f"{more:,} more met trouble, and are not drawn"] if more > 0 else [])]
    counts = graph.node(lines, Look.JUNCTION, frame)
    graph.edge(running, counts, dashed=True)
    for index in batch.troubled[:_ITEMS_DRAWN]:
        boxes = _draw_unit(graph, f"item {index}", stage.tasks[index], frame)
        graph.edge(counts, boxes[State.PENDING], dashed=True)
        _draw_parts(graph, frame, plan, stage.tasks[index], boxes)


def _route(units: Mapping[str, StageState], path: Sequence[UnitPlan]) -> Iterator[UnitPlan]:
    for stage in path:
        yield stage
        if units[stage.name].outcome is Outcome.REPLACED:
            yield from _route(units, stage.alternative)


def _moves(unit: StageState) -> Iterator[tuple[State, State, str]]:
    source = State.PENDING
    for rule, target in unit._path:
        if target is not source or meaning_of(rule) & _NOTABLE_STAYS:
            yield source, target, rule
        source = target


def _straight(unit: StageState) -> bool:
    back_or_out = State.PENDING, State.BLOCKED, State.ESCALATED
    trouble = (target in back_or_out or target is source for source, target, _ in _moves(unit))
    return (unit.outcome is Outcome.PASSED or unit._not_taken) and not any(trouble)


def _streak(unit: StageState, current: bool) -> str | None:
    if not unit._path and not current:
        return "not reached"
    plain = not (unit.tasks or unit.stages or unit._not_taken)
    return "passed at the first attempt" if plain and _straight(unit) else None


def _spending(payer: RunState) -> Iterator[str]:
    if payer.cost or payer.tokens:
        yield f"cost {payer.cost:.4g}, {counted(payer.tokens, 'token')}"


def _resting(run: RunState) -> Iterator[str]:
    yield {Status.RUNNING: "the run is here", Status.ABORTED: "aborted here"}.get(
        run.status, "the run rests here"
    )
    if run.escalation:
        yield run.escalation.signal


def _draw_unit(
    graph: Graph, name: str, unit: StageState, team: Group, here: Sequence[str] = ()
) -> dict[State, Node]:
    """Gives the box that stands for each state that the unit has been in."""
    attempts = counted(unit.attempts, "attempt")
    if not unit._path:
        box = graph.node([name, *(here or ["not reached"])], Look.IDLE, team, bold=bool(here))
        return {State.PENDING: box}
    if unit._not_taken and _straight(unit):
        return dict.fromkeys(State, graph.node([name, "not taken"], Look.IDLE, team))
    if _straight(unit):
        box = graph.node([name, f"{unit.state}: {unit.outcome}, {attempts}"], Look.GOOD, team)
        return dict.fromkeys(State, box)

    moves: dict[tuple[State, State], Counter[str]] = defaultdict(Counter)
    for source, target, rule in _moves(unit):
        moves[source, target][rule] += 1
    outcome = "not taken" if unit._not_taken else unit.outcome
    group, boxes = graph.group(team), {}
    for state in sorted({State.PENDING, *(target for _, target in moves)}, key=_ORDER.__getitem__):
        more = here or ([outcome] if outcome else [])
        lines = [state, *more] if state is unit.state else [state]
        if state is State.PENDING:
            lines = [f"{name}: {attempts}", *lines]
        bold = bool(here) and state is unit.state
        look = _done_look(unit) if state is State.DONE else STATE_LOOKS[state]
        boxes[state] = graph.node(lines, look, group, bold=bold)
    for (source, target), rules in moves.items():
        back = target is not State.DONE and _ORDER[target] < _ORDER[source]
        counts = (
            f"{rule} \N{MULTIPLICATION SIGN}{times}" if times > 1 else rule
            for rule, times in rules.items()
        )
        graph.edge(boxes[source], boxes[target], *counts, dashed=back, back=back)
    return boxes


def _done_look(unit: StageState) -> Look:
    looks = {Outcome.DEGRADED: Look.DEGRADED, Outcome.SKIPPED: Look.IDLE}
    return looks.get(unit.outcome or Outcome.PASSED, Look.GOOD)


def _draw_tasks(
    graph: Graph, team: Group, stage: UnitPlan, unit: StageState, running: Node
) -> None:
    boxes = {name: _draw_unit(graph, name, task, team) for name, task in unit.tasks.items()}
    for task in stage.tasks:
        for source in [boxes[need][unit.tasks[need].state] for need in task.needs] or [running]:
            graph.edge(source, boxes[task.name][State.PENDING], dashed=not task.needs)
