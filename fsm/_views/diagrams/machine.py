"""The machine, from the table that executes: an edge is a rule's source and its target."""

from collections import defaultdict
from textwrap import wrap

from ..._machine.table import GATES, RULES, STOPPED
from ..._machine.turn import Trigger
from ..._machine.vocabulary import State
from .graph import STATE_LOOKS, Graph, Look, Node

# The rules of the overview, and what it calls them. Where they lead is for the table to say.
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

# Where the full picture's fans begin. A rule that leaves all the states of one is drawn once.
HUBS: dict[str, tuple[State, ...]] = {
    "any gate": GATES,
    "either stop": STOPPED,
    **{str(state): (state,) for state in State},
}
_ACROSS = 3  # fans side by side


def overview() -> Graph:
    """The life of one stage. Rules that leave the same several states share a junction."""
    graph = Graph()
    boxes = {state: graph.node([state], STATE_LOOKS[state], id=state.value) for state in State}
    sources: dict[tuple[State, ...], Node] = {(state,): box for state, box in boxes.items()}
    for states, caption in _JUNCTIONS.items():
        sources[states] = graph.node([caption], Look.JUNCTION)
    for name, caption in CAPTIONS.items():
        rule = RULES[name]
        assert rule.target
        states = tuple(state for state, trigger in rule.on if trigger is not Trigger.SEND_BACK)
        back = rule.target is State.PENDING
        graph.edge(sources[states], boxes[rule.target], caption, dashed=back, back=back)
    for states in _JUNCTIONS:
        for state in states:
            graph.edge(boxes[state], sources[states])
    return graph


def in_full() -> Graph:
    """A fan for each state, of every rule that leaves it. One web of them all is unreadable."""
    fans: dict[str, dict[State | None, list[str]]] = defaultdict(lambda: defaultdict(list))
    for rule in RULES.values():
        sources = {source for source, _ in rule.on}
        for hub, states in HUBS.items():
            if sources >= set(states):
                sources -= set(states)
                fans[hub][rule.target].append(rule.name)
    graph = Graph(sideways=True)
    boxes: list[Node] = []
    for number, hub in enumerate(
        sorted(fans, key=lambda hub: (list(State).index(HUBS[hub][0]), -len(HUBS[hub])))
    ):
        boxes = _draw_fan(graph, hub, fans[hub], boxes if number % _ACROSS else [])
    return graph


def _draw_fan(
    graph: Graph, name: str, rules: dict[State | None, list[str]], after: list[Node]
) -> list[Node]:
    states = HUBS[name]
    look = Look.JUNCTION if states[1:] else STATE_LOOKS[states[0]]
    hub = graph.node([name, *(states if states[1:] else ())], look, bold=True)
    graph.spacers += [(box, hub) for box in after]
    boxes = []
    for target in (target for target in (None, *State) if target in rules):
        lines = f"to {target}" if target else "stays", *wrap(", ".join(rules[target]), 40)
        boxes.append(graph.node(lines, STATE_LOOKS[target] if target else Look.JUNCTION))
        graph.edge(hub, boxes[-1])
    return boxes
