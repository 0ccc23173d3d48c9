"""A run's path: a box for each stage and task, which tells what happened to it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from ..._machine.meaning import Meaning
from ..._machine.plan import UnitPlan
from ..._machine.state import Run, Unit
from ..._machine.vocabulary import Outcome, State, Status
from ..batches import Batch, batch_of, not_taken
from ..history import History
from ..records import Past
from ..state import RunState
from ..text import counted
from .graph import STATE_LOOKS, Graph, Group, Look, Node, shortened
from .story import story_of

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


def draw_run(state: RunState, history: History) -> Graph:
    picture = _Picture(history)
    graph = picture.graph
    lines = history.run.plan.name, f"run {state.run_id}: {state.status}", *_spending(state)
    start = graph.node(lines, _ENDINGS[state.status])
    end = picture.stages(graph.top, history.run, start, list(_where_it_stands(state)))
    if state.status is Status.DONE:
        graph.edge(end, graph.node(["done"], Look.GOOD, bold=True))
    return graph


class _Picture:
    """Each method draws a part, and gives its last box, or its first and its last.

    `here` has the lines that say that the run stands at this part.
    """

    def __init__(self, history: History) -> None:
        self.graph, self._history = Graph(), history

    def stages(self, frame: Group, run: Run, end: Node, here: Sequence[str] = ()) -> Node:
        graph, drawn = self.graph, {}
        route = _route(run, run.plan.stages)
        for streak, alike in groupby(route, self._streak):
            stages = list(alike)
            if streak and len(stages) > _LONGEST_STREAK:
                names = f"{stages[0].stage} … {stages[-1].stage}"
                look = STATE_LOOKS[stages[0].state]
                box = graph.node([names, f"{len(stages):,} stages {streak}"], look, frame)
                graph.edge(end, box, dashed=look is Look.IDLE)
                end = box
                continue
            for stage in stages:
                past, own = self._history[stage], here if stage is run.current else ()
                first, last = drawn[past] = self._part(frame, stage.stage, stage, own)
                graph.edge(end, first, dashed=not (past.transitions or own))
                end = last
        for (source, target), times in _rollbacks(drawn).items():
            label = "rolled back" + (f" {times:,} times" if times > 1 else "")
            graph.edge(drawn[source][1], drawn[target][0], label, dashed=True, back=True)
        return end

    def _streak(self, stage: Unit) -> str | None:
        if not self._history[stage].transitions and stage is not stage.run.current:
            return "not reached"
        plain = not (stage.tasks or stage.child) and stage.outcome is Outcome.PASSED
        return _AT_ONCE if plain and self._story(stage) == [_AT_ONCE] else None

    def _story(self, unit: Unit) -> list[str]:
        story = story_of(self._history[unit])
        return [_AT_ONCE] if unit.outcome and story == ["attempt 1 passed"] else story

    def _part(
        self, frame: Group, name: str, unit: Unit, here: Sequence[str] = ()
    ) -> tuple[Node, Node]:
        if not (unit.attempt and (unit.tasks or unit.child)) or not_taken(unit):
            return (self._box(frame, name, unit, here),) * 2
        inner = self.graph.group(frame)
        if unit.child:
            start = self.graph.node([name, f"workflow: {unit.child.plan.name}"], Look.IDLE, inner)
            ends = [self.stages(inner, unit.child, start)]
        elif batch := batch_of(unit):
            start, ends = self._items(inner, name, unit, batch)
        else:
            start = self.graph.node([name, "the team forms"], Look.IDLE, inner)
            ends = self._tasks(inner, unit, start)
        last = self._box(inner, f"{name}: result", unit, here)
        for end in ends:
            self.graph.edge(end, last)
        return start, last

    def _box(self, frame: Group, name: str, unit: Unit, here: Sequence[str]) -> Node:
        story = self._story(unit)
        if not_taken(unit):
            ending = ["not taken"]
        elif unit.outcome:
            said = unit.outcome is Outcome.PASSED and story and not unit.tasks
            ending = [] if said else [str(unit.outcome)]
        elif unit.state is State.PENDING and not here:
            ending = ["to be done" if self._history[unit].transitions else "not reached"]
        else:
            ending = list(here) or [unit.state.lower() if unit.stop else "under way"]
        look = _OUTCOMES.get(unit.outcome, Look.IDLE) if unit.outcome else STATE_LOOKS[unit.state]
        return self.graph.node([name, *story, *ending], look, frame, bold=bool(here))

    def _items(self, frame: Group, name: str, stage: Unit, batch: Batch) -> tuple[Node, list[Node]]:
        """The counts, and the first few items that met trouble."""
        more = len(batch.troubled) - _ITEMS_DRAWN
        left_out = [f"{more:,} more met trouble, and are not drawn"] if more > 0 else []
        counts, ends = self.graph.node([name, str(batch), *left_out], Look.IDLE, frame), []
        for index in batch.troubled[:_ITEMS_DRAWN]:
            first, last = self._part(frame, f"item {index}", stage.tasks[index])
            self.graph.edge(counts, first)
            ends.append(last)
        return counts, ends or [counts]

    def _tasks(self, frame: Group, stage: Unit, start: Node) -> list[Node]:
        boxes = {name: self._part(frame, name, task) for name, task in stage.tasks.items()}
        for name, task in stage.tasks.items():
            for source in [boxes[need][1] for need in task.plan.needs] or [start]:
                self.graph.edge(source, boxes[name][0])
        return [boxes[name][1] for name, task in stage.tasks.items() if not task.dependents]


def _route(run: Run, path: Sequence[UnitPlan]) -> Iterator[Unit]:
    for plan in path:
        yield (stage := run.stages[plan.name])
        if stage.outcome is Outcome.REPLACED:
            yield from _route(run, plan.alternative)


def _rollbacks(stages: Iterable[Past]) -> Counter[tuple[Past, Past]]:
    """From the furthest stage that an event withdrew, to the one that it reopened."""
    reopened, furthest = {}, {}
    for stage in stages:
        for transition in stage.transitions:
            if Meaning.REOPENED in transition.means:
                reopened[transition.event] = stage
            if transition.failure or Meaning.WITHDRAWN in transition.means:
                furthest[transition.event] = stage
    pairs = ((furthest.get(event, stage), stage) for event, stage in reopened.items())
    return Counter(pair for pair in pairs if pair[0] is not pair[1])


def _spending(payer: RunState) -> Iterator[str]:
    if payer.cost or payer.tokens:
        yield f"cost {payer.cost:.4g}, {counted(payer.tokens, 'token')}"


def _where_it_stands(run: RunState) -> Iterator[str]:
    if run.status is Status.ABORTED:
        yield "aborted here"
    elif stop := run.escalation:
        if not stop.history or not stop.reason.endswith(stop.history[-1].reason):
            yield shortened(stop.reason, 60)
        yield f"{run.status} here: {stop.signal.lower().replace('_', ' ')}"
    else:
        yield f"the run is here: {run.activity}"
