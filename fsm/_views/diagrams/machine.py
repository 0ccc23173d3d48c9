"""The machine, from the table that executes: an edge is a row's source and its target."""

from collections import defaultdict
from textwrap import wrap

from ..._machine.table import GATES, ROWS, STOPPED
from ..._machine.turn import Trigger
from ..._machine.vocabulary import State
from .graph import STATE_LOOKS, Graph, Look, Node

# The rows of the overview, and what it calls them. Where they lead is for the table to say.
CAPTIONS = {
    "attempt_started": "attempt",
    "output_received": "output",
    "checks_passed": "checks pass",
    "green": "rating passes",
    "passed": "reviews pass",
    "retry": "retry",
    "attempts_spent": "attempts spent",
    "past_limit": "no retry helps",
    "fall_back": "fallback, or an answer",
    "replaced": "alternative, or an answer",
}
_JUNCTIONS = {(State.RUNNING, *GATES): "a failure", STOPPED: "a way on"}


def overview() -> Graph:
    """The life of one stage. Rows that leave the same several states share a junction."""
    graph = Graph()
    boxes = {state: graph.node([state], STATE_LOOKS[state], id=state.value) for state in State}
    sources: dict[tuple[State, ...], Node] = {(state,): box for state, box in boxes.items()}
    for states, caption in _JUNCTIONS.items():
        sources[states] = graph.node([caption], Look.JUNCTION)
    for rule, caption in CAPTIONS.items():
        row = ROWS[rule]
        assert row.target
        states = tuple(state for state, trigger in row.on if trigger is not Trigger.SEND_BACK)
        back = row.target is State.PENDING
        graph.edge(sources[states], boxes[row.target], caption, dashed=back, back=back)
    for states in _JUNCTIONS:
        for state in states:
            graph.edge(boxes[state], sources[states])
    return graph


def in_full() -> Graph:
    """A fan for each state, of every rule that leaves it. One web of them all is unreadable."""
    rules: dict[tuple[State, State], dict[str, None]] = defaultdict(dict)
    for row in ROWS.values():
        for source, _ in row.on:
            rules[source, row.target or source][row.name] = None
    graph = Graph(sideways=True)
    for source in State:
        hub = graph.node([source], STATE_LOOKS[source], id=source.value, bold=True)
        for target in State:
            if names := rules.get((source, target)):
                lines = target, *wrap(", ".join(names), 64)
                graph.edge(hub, graph.node(lines, STATE_LOOKS[target], id=f"{source}_{target}"))
    return graph
