"""A run's path: a box for each stage and task, which tells what happened to it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from ..._machine.meaning import Meaning
from ..._machine.plan import Plan, UnitPlan
from ..._machine.table import meaning_of
from ..._machine.vocabulary import Outcome, State, Status
from ..state import RunState, StageState
from ..text import counted
from .graph import STATE_LOOKS, Graph, Group, Look, Node, shortened
from .story import footsteps, story_of

_LONGEST_STREAK = 8  # more uneventful stages than this in a row share a box
_ITEMS_DRAWN = 3  # of those that met trouble
_AT_ONCE = "passed at the first attempt"
_ENDINGS = {
    Status.RUNNING: Look.WORK,
    Status.DONE: Look.GOOD,
    Status.BLOCKED: Look.BAD,
    Status.ESCALATED: Look.CAUTION,
    Status.ABORTED: Look.BAD,
}
_OUTCOMES = {
    Outcome.PASSED: Look.GOOD,
    Outcome.DEGRADED: Look.DEGRADED,
    Outcome.ACCEPTED: Look.DEGRADED,
}


def draw_run(run: RunState, plan: Plan) -> Graph:
    picture = _Picture(run)
    graph = picture.graph
    lines = plan.name, f"run {run.run_id}: {run.status}", *_spending(run)
    start = graph.node(lines, _ENDINGS[run.status])
    end = picture.stages(graph.top, run.stages, plan, start, list(_resting(run)))
    if run.status is Status.DONE:
        graph.edge(end, graph.node(["done"], Look.GOOD, bold=True))
    return graph


class _Picture:
    """Each method draws a part, and gives its last box, or its first and its last."""

    def __init__(self, run: RunState) -> None:
        self.graph, self._people = Graph(), run._people

    def stages(
        self,
        frame: Group,
        units: Mapping[str, StageState],
        plan: Plan,
        end: Node,
        resting: Sequence[str] = (),
    ) -> Node:
        graph, drawn = self.graph, {}
        route = list(_route(units, plan.stages))
        current = next((s for s in route if units[s.name].state is not State.DONE), None)
        for streak, alike in groupby(route, lambda s: self._streak(units[s.name], s is current)):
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
                first, last = drawn[stage.name] = self._unit(frame, stage.name, stage, unit, here)
                graph.edge(end, first, dashed=not (unit._path or here))
                end = last
        for (source, target), times in _rollbacks({name: units[name] for name in drawn}).items():
            label = "rolled back" + (f" {times:,} times" if times > 1 else "")
            graph.edge(drawn[source][1], drawn[target][0], label, dashed=True, back=True)
        return end

    def _streak(self, unit: StageState, current: bool) -> str | None:
        if not unit._path and not current:
            return "not reached"
        plain = not (unit.tasks or unit.stages) and unit.outcome is Outcome.PASSED
        return _AT_ONCE if plain and self._story(unit) == [_AT_ONCE] else None

    def _story(self, unit: StageState) -> list[str]:
        story = story_of(unit, self._people)
        return [_AT_ONCE] if unit.outcome and story == ["attempt 1 passed"] else story

    def _unit(
        self, frame: Group, name: str, plan: UnitPlan, unit: StageState, here: Sequence[str] = ()
    ) -> tuple[Node, Node]:
        has_parts = unit.attempts and (unit.tasks or unit.stages) and not unit._not_taken
        if not has_parts:
            return (self._box(frame, name, unit, here),) * 2
        inner = self.graph.group(frame)
        if plan.child:
            start = self.graph.node([name, f"workflow: {plan.child.name}"], Look.IDLE, inner)
            ends = [self.stages(inner, unit.stages, plan.child, start)]
        elif plan.item:
            start, ends = self._items(inner, name, plan.item, unit)
        else:
            start = self.graph.node([name, "the team forms"], Look.IDLE, inner)
            ends = self._tasks(inner, plan, unit, start)
        last = self._box(inner, f"{name}: result", unit, here)
        for end in ends:
            self.graph.edge(end, last)
        return start, last

    def _box(self, frame: Group, name: str, unit: StageState, here: Sequence[str]) -> Node:
        story = self._story(unit)
        if unit._not_taken:
            ending = ["not taken"]
        elif unit.outcome:
            said = unit.outcome is Outcome.PASSED and story and not unit.tasks
            ending = [] if said else [str(unit.outcome)]
        elif unit.state is State.PENDING and not here:
            ending = ["to be done" if unit._path else "not reached"]
        else:
            ending = list(here) or [_standing(unit)]
        look = _OUTCOMES.get(unit.outcome, Look.IDLE) if unit.outcome else STATE_LOOKS[unit.state]
        return self.graph.node([name, *story, *ending], look, frame, bold=bool(here))

    def _items(
        self, frame: Group, name: str, plan: UnitPlan, stage: StageState
    ) -> tuple[Node, list[Node]]:
        """The counts, and the first few items that met trouble."""
        batch = stage._batch
        assert batch
        more = len(batch.troubled) - _ITEMS_DRAWN
        left_out = [f"{more:,} more met trouble, and are not drawn"] if more > 0 else []
        counts, ends = self.graph.node([name, str(batch), *left_out], Look.IDLE, frame), []
        for index in batch.troubled[:_ITEMS_DRAWN]:
            first, last = self._unit(frame, f"item {index}", plan, stage.tasks[index])
            self.graph.edge(counts, first)
            ends.append(last)
        return counts, ends or [counts]

    def _tasks(self, frame: Group, stage: UnitPlan, unit: StageState, start: Node) -> list[Node]:
        boxes = {t.name: self._unit(frame, t.name, t, unit.tasks[t.name]) for t in stage.tasks}
        for task in stage.tasks:
            for source in [boxes[need][1] for need in task.needs] or [start]:
                self.graph.edge(source, boxes[task.name][0])
        needed = {need for task in stage.tasks for need in task.needs}
        return [last for name, (_, last) in boxes.items() if name not in needed]


def _route(units: Mapping[str, StageState], path: Sequence[UnitPlan]) -> Iterator[UnitPlan]:
    for stage in path:
        yield stage
        if units[stage.name].outcome is Outcome.REPLACED:
            yield from _route(units, stage.alternative)


def _rollbacks(units: Mapping[str, StageState]) -> Counter[tuple[str, str]]:
    """From the furthest stage that an event withdrew, to the one that it reopened."""
    reopened, furthest = {}, {}
    for name, unit in units.items():
        for step in footsteps(unit):
            if Meaning.REOPENED in meaning_of(step.rule):
                reopened[step.event] = name
            if step.failure or Meaning.WITHDRAWN in meaning_of(step.rule):
                furthest[step.event] = name
    pairs = ((furthest.get(event, name), name) for event, name in reopened.items())
    return Counter(pair for pair in pairs if pair[0] != pair[1])


def _spending(payer: RunState) -> Iterator[str]:
    if payer.cost or payer.tokens:
        yield f"cost {payer.cost:.4g}, {counted(payer.tokens, 'token')}"


def _standing(unit: StageState) -> str:
    return unit.state.lower() if unit.state in (State.BLOCKED, State.ESCALATED) else "under way"


def _resting(run: RunState) -> Iterator[str]:
    if run.status is Status.ABORTED:
        yield "aborted here"
    elif stop := run.escalation:
        if not stop.history or not stop.reason.endswith(stop.history[-1].reason):
            yield shortened(stop.reason, 60)
        yield f"{run.status} here: {stop.signal.lower().replace('_', ' ')}"
    else:
        yield f"the run is here: {run.activity}"
