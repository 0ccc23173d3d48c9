"""A run's path: a box for each stage and task, which tells what happened to it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..._classify import summary_line
from ..._machine.plan import UnitPlan
from ..._machine.vocabulary import Outcome, State, Status
from ..story import Moment, StoryReader
from ..text import gist, shortened
from ..view import Part, View
from .graph import STATE_LOOKS, Graph, Group, Look, Node

_LONGEST_STREAK = 8  # more uneventful stages than this in a row share a box
_ITEMS_DRAWN = 3  # of those that met trouble
_TURNING_POINTS = "failure", "wait", "undo", "answer", "passed"
_FIRST, _LAST = 3, 5  # lines that are kept of a longer story
_LONGEST_REASON = 44
_AT_ONCE = "passed at the first attempt"
_ENDINGS = {
    "degraded": Look.DEGRADED,
    Status.RUNNING: Look.WORK,
    Status.DONE: Look.GOOD,
    Status.BLOCKED: Look.BAD,
    Status.ESCALATED: Look.CAUTION,
    Status.ABORTED: Look.BAD,
}
_RESULTS = {"not taken": Look.IDLE, "replaced": Look.IDLE, "passed": Look.GOOD}


def draw_run(run: View) -> Graph:
    picture = _Picture(run)
    graph, lines = picture.graph, (run.workflow, f"run {run.run_id}: {run.standing}", run.spent)
    start = graph.node(filter(None, lines), look := _ENDINGS[run.standing])
    end = picture.stages(graph.top, run, start, list(_where_it_stands(run)))
    if run.status is Status.DONE:
        graph.edge(end, graph.node([run.standing], look, bold=True))
    return graph


class _Picture:
    """Each method draws a part, and gives its last box, or its first and its last.

    `here` has the lines that say that the run stands at this part.
    """

    def __init__(self, run: View) -> None:
        self.graph, self._reader = Graph(), StoryReader(run)

    def stages(self, frame: Group, run: View, end: Node, here: Sequence[str] = ()) -> Node:
        graph, drawn = self.graph, {}
        route = list(_route({stage.name: stage for stage in run.stages}, run.definition.stages))
        for streak, alike in groupby(route, self._streak):
            stages = list(alike)
            if streak and len(stages) > _LONGEST_STREAK:
                names = f"{stages[0].name} … {stages[-1].name}"
                look = STATE_LOOKS[stages[0].state]
                box = graph.node([names, f"{len(stages):,} stages {streak}"], look, frame)
                graph.edge(end, box, dashed=look is Look.IDLE)
                end = box
                continue
            for stage in stages:
                own = here if stage == run.current else ()
                first, last = drawn[stage.name] = self._part(frame, stage.name, stage, own)
                graph.edge(end, first, dashed=not (stage.history.entries or own))
                end = last
        for (source, target), times in Counter(_rollbacks(route)).items():
            if source in drawn:
                label = "rolled back" + (f" {times:,} times" if times > 1 else "")
                graph.edge(drawn[source][1], drawn[target][0], label, dashed=True, back=True)
        return end

    def _streak(self, stage: Part) -> str | None:
        if not stage.history.entries and stage != stage.view.current:
            return "not reached"
        plain = not stage.parts and stage.outcome is Outcome.PASSED
        return _AT_ONCE if plain and self._story(stage) == [_AT_ONCE] else None

    def _story(self, part: Part) -> list[str]:
        told = (each for each in self._reader.story(part) if each.kind in _TURNING_POINTS)
        alike = groupby(told, lambda each: (_verb(each), gist(_reason(each))))
        story = [_in_a_line(list(group)) for _, group in alike]
        if len(story) > _FIRST + _LAST + 1:
            story[_FIRST:-_LAST] = [f"… and {len(story) - _FIRST - _LAST:,} more"]
        if part.outcome and story == ["attempt 1 passed"]:
            return ["passed" if part.child else _AT_ONCE]  # a child's stages may have needed more
        return story

    def _part(
        self, frame: Group, name: str, part: Part, here: Sequence[str] = ()
    ) -> tuple[Node, Node]:
        if not (part.attempts and part.parts) or part.not_taken:
            return (self._box(frame, name, part, here),) * 2
        inner = self.graph.group(frame)
        if child := part.child:
            start = self.graph.node([name, f"workflow: {child.workflow}"], Look.IDLE, inner)
            ends = [self.stages(inner, child, start)]
        elif part.batch:
            start, ends = self._items(inner, name, part)
        else:
            start = self.graph.node([name, "the team forms"], Look.IDLE, inner)
            tasks = {task.name: self._part(inner, task.name, task) for task in part.parts}
            ends = self.graph.join_tasks(start, part.definition.tasks, tasks)
        last = self._box(inner, f"{name}: result", part, here)
        for end in ends:
            self.graph.edge(end, last)
        return start, last

    def _box(self, frame: Group, name: str, part: Part, here: Sequence[str]) -> Node:
        story = self._story(part)
        if part.result:
            is_said = part.result == Outcome.PASSED and story and (part.child or not part.parts)
            ending = [] if is_said else [part.result]
        elif part.state is State.PENDING and not here:
            ending = ["to be done" if part.history.entries else "not reached"]
        else:
            ending = list(here) or [part.state.lower() if part.stop else "under way"]
        look = _RESULTS.get(part.result, Look.DEGRADED) if part.outcome else STATE_LOOKS[part.state]
        return self.graph.node([name, *story, *ending], look, frame, bold=bool(here), about=part)

    def _items(self, frame: Group, name: str, stage: Part) -> tuple[Node, list[Node]]:
        """The counts, and the first few items that met trouble."""
        troubled, ends = stage.troubled, []
        more = len(troubled) - _ITEMS_DRAWN
        left_out = [f"{more:,} more met trouble, and are not drawn"] if more > 0 else []
        counts = self.graph.node([name, str(stage.batch), *left_out], Look.IDLE, frame)
        for item in troubled[:_ITEMS_DRAWN]:
            first, last = self._part(frame, item.label, item)
            self.graph.edge(counts, first)
            ends.append(last)
        return counts, ends or [counts]


def _verb(moment: Moment) -> str:
    return moment.what.removeprefix(f"attempt {moment.attempt} ")


def _reason(moment: Moment) -> str:
    return summary_line(reason) if (reason := moment.values.get("Reason")) else ""


def _in_a_line(alike: list[Moment]) -> str:
    first, last = alike[0], alike[-1]
    if first.attempt != last.attempt:
        words = f"attempts {first.attempt} to {last.attempt} {_verb(last)}"
    else:
        words = last.what + (f" ({len(alike):,} times)" if alike[1:] else "")
    return f"{words}: {shortened(reason, _LONGEST_REASON)}" if (reason := _reason(last)) else words


def _route(stages: dict[str, Part], path: Sequence[UnitPlan]) -> Iterator[Part]:
    for plan in path:
        yield (stage := stages[plan.name])
        if stage.outcome is Outcome.REPLACED:
            yield from _route(stages, plan.alternative)


def _rollbacks(stages: list[Part]) -> Iterator[tuple[str, str]]:
    """From the furthest stage that each withdrew, to the one that it reopened."""
    for stage in stages:
        for rollback in stage.history.rollbacks:
            if rollback.withdrawn:
                yield rollback.withdrawn[-1].address.stage, stage.name


def _where_it_stands(run: View) -> Iterator[str]:
    if run.status is Status.ABORTED:
        yield "aborted here"
    elif stop := run.escalation:
        if not stop.history or not stop.reason.endswith(stop.history[-1].reason):
            yield shortened(stop.reason, 60)
        yield f"{run.status} here: {stop.signal.lower().replace('_', ' ')}"
    else:
        yield f"the run is here: {run.state.activity}"
