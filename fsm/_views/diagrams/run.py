"""A run's path. A unit that went straight through is one box; any other shows its states."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..._machine.plan import Plan, UnitPlan
from ..._machine.table import GATE_FAILED, ROWS
from ..._machine.vocabulary import Outcome, State, Status
from ..state import RunState, StageState
from ..text import counted
from .graph import STATE_LOOKS, Graph, Group, Look, Node

_LONGEST_STREAK = 8  # more uneventful stages than this in a row share a box
_GATE_RETRIES = {row.name for row in ROWS.values() if row.on == GATE_FAILED and not row.target}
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
    end = graph.node([f"run {run.run_id}", f"{plan.name}: {run.status}"], _ENDINGS[run.status])
    route = list(_route(run, plan.stages))
    current = next((s for s in route if run.stages[s.name].state is not State.DONE), None)
    for streak, alike in groupby(route, lambda s: _streak(run.stages[s.name], s is current)):
        stages = list(alike)
        if streak and len(stages) > _LONGEST_STREAK:
            names = f"{stages[0].name} … {stages[-1].name}"
            look = STATE_LOOKS[run.stages[stages[0].name].state]
            box = graph.node([names, f"{len(stages):,} stages {streak}"], look)
            graph.edge(end, box, dashed=look is Look.IDLE)
            end = box
            continue
        for stage in stages:
            unit = run.stages[stage.name]
            here = list(_resting(run)) if stage is current else []
            boxes = _draw_unit(graph, stage.name, unit, None, here)
            graph.edge(end, boxes[State.PENDING], dashed=not (unit._path or here))
            end = boxes[unit.state]
            if State.RUNNING in boxes and stage.tasks:
                _draw_tasks(graph, stage, unit, boxes[State.RUNNING])
    if run.status is Status.DONE:
        graph.edge(end, graph.node(["done"], Look.GOOD, bold=True))
    return graph


def _route(run: RunState, path: Sequence[UnitPlan]) -> Iterator[UnitPlan]:
    for stage in path:
        yield stage
        if run.stages[stage.name].outcome is Outcome.REPLACED:
            yield from _route(run, stage.alternative)


def _straight(unit: StageState) -> bool:
    back_or_out = State.PENDING, State.BLOCKED, State.ESCALATED
    trouble = (to in back_or_out or rule in _GATE_RETRIES for rule, to in unit._path)
    return unit.outcome is Outcome.PASSED and not any(trouble)


def _streak(unit: StageState, current: bool) -> str | None:
    if not unit._path and not current:
        return "not reached"
    return "passed at the first attempt" if _straight(unit) and not unit.tasks else None


def _resting(run: RunState) -> Iterator[str]:
    yield {Status.RUNNING: "the run is here", Status.ABORTED: "aborted here"}.get(
        run.status, "the run rests here"
    )
    if run.escalation:
        yield run.escalation.signal


def _draw_unit(
    graph: Graph, name: str, unit: StageState, team: Group | None, here: Sequence[str] = ()
) -> dict[State, Node]:
    """Gives the box that stands for each state that the unit has been in."""
    attempts = counted(unit.attempts, "attempt")
    if not unit._path:
        box = graph.node([name, *(here or ["not reached"])], Look.IDLE, team, bold=bool(here))
        return {State.PENDING: box}
    if _straight(unit):
        box = graph.node([name, f"{unit.state}: {unit.outcome}, {attempts}"], Look.GOOD, team)
        return dict.fromkeys(State, box)

    moves: dict[tuple[State, State], Counter[str]] = defaultdict(Counter)
    source = State.PENDING
    for rule, target in unit._path:
        if target is not source or rule in _GATE_RETRIES:  # other stays are bookkeeping
            moves[source, target][rule] += 1
        source = target
    group, boxes = graph.group(team), {}
    for state in sorted({State.PENDING, *(target for _, target in moves)}, key=_ORDER.__getitem__):
        more = here or ([unit.outcome] if unit.outcome else [])
        lines = [state, *more] if state is unit.state else [state]
        if state is State.PENDING:
            lines = [f"{name}: {attempts}", *lines]
        bold = bool(here) and state is unit.state
        boxes[state] = graph.node(lines, STATE_LOOKS[state], group, bold=bold)
    for (source, target), rules in moves.items():
        back = target is not State.DONE and _ORDER[target] < _ORDER[source]
        counts = (
            f"{rule} \N{MULTIPLICATION SIGN}{times}" if times > 1 else rule
            for rule, times in rules.items()
        )
        graph.edge(boxes[source], boxes[target], *counts, dashed=back, back=back)
    return boxes


def _draw_tasks(graph: Graph, stage: UnitPlan, unit: StageState, running: Node) -> None:
    team = graph.group()
    boxes = {name: _draw_unit(graph, name, task, team) for name, task in unit.tasks.items()}
    for task in stage.tasks:
        for source in [boxes[need][unit.tasks[need].state] for need in task.needs] or [running]:
            graph.edge(source, boxes[task.name][State.PENDING], dashed=not task.needs)
