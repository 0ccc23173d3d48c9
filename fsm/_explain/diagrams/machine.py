"""The machine, from the table that executes: an edge is a row's source and its target."""

from collections import defaultdict
from textwrap import wrap

from ..._machine.table import GATES, ROWS, STOPPED
from ..._machine.turn import Trigger
from ..._machine.vocabulary import State
from .graph import STATE_LOOKS, Graph, Group, Node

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
_GROUPS = {"under way": (State.RUNNING, *GATES), "stopped": STOPPED}


def overview() -> Graph:
    """The life of one stage. A row that leaves every state of a group is one edge from it."""
    graph = Graph()
    groups = {states: graph.group(title) for title, states in _GROUPS.items()}
    homes = {state: group for states, group in groups.items() for state in states}
    boxes = {s: graph.node([s], STATE_LOOKS[s], homes.get(s), id=s.value) for s in State}
    for rule, caption in CAPTIONS.items():
        row = ROWS[rule]
        assert row.target
        states = tuple(state for state, trigger in row.on if trigger is not Trigger.SEND_BACK)
        source: Node | Group = groups[states] if len(states) > 1 else boxes[states[0]]
        back = row.target is State.PENDING
        graph.edge(source, boxes[row.target], caption, dashed=back, back=back)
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
                box = graph.node([target], STATE_LOOKS[target], id=f"{source}_to_{target}")
                graph.edge(hub, box, *wrap(", ".join(names), 64))
    return graph
