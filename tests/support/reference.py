"""Writes the transition reference: `python tests/support/reference.py`."""

from collections import defaultdict
from pathlib import Path

from fsm import State
from fsm._machine.table import GATES, SECTIONS

PAGE = Path(__file__).parents[2] / "docs" / "transitions.md"
OPENING = """\
# Transitions

A stage or task changes state only by these rules, which `fsm log` names. The page is generated from
`fsm/_machine/table.py`, which has each exact condition.

"When" gives a rule's triggers and states. With no trigger, it applies to a stage that is idle. The
first rule that applies fires, and an empty "To" keeps the state.

"Gates" are VERIFYING, PACS and CALIBRATING, whose results are `checked`, `rated` and `reviewed`.
"Active" adds PENDING and RUNNING to those, and "stops" are BLOCKED and ESCALATED.
"""
GROUPS = {
    "any state": tuple(State),
    "active": (State.PENDING, State.RUNNING, *GATES),
    "gates": GATES,
    "stops": (State.BLOCKED, State.ESCALATED),
}
AT_ITS_GATE = dict(zip(("checked", "rated", "reviewed"), GATES, strict=True))


def _grouped(states):
    names = []
    for name, members in GROUPS.items():
        if set(members) <= set(states):
            names.append(name)
            states = [state for state in states if state not in members]
    return ", ".join([*states, *names])


def _occasion(trigger, states):
    if trigger == "advance":
        return f"idle: {_grouped(states)}"
    if states == [AT_ITS_GATE.get(trigger)]:
        return f"`{trigger}`"
    return f"`{trigger}`: {_grouped(states)}"


def _when(row):
    sources = defaultdict(list)
    for source, trigger in row.on:
        sources[trigger].append(source)
    if list(sources) == ["advance"]:
        return _grouped(sources["advance"])
    return "<br>".join(_occasion(trigger, states) for trigger, states in sources.items())


def page():
    lines = [OPENING]
    for title, rows in SECTIONS.items():
        lines += [f"## {title}", "", "| Rule | When | To | Why |", "|---|---|---|---|"]
        for row in rows:
            name = f"`{row.name}`" + (f", logged as `{row.logged_as}`" if row.logged_as else "")
            cells = name, _when(row), row.target or "", row.reason
            lines.append(f"| {' | '.join(cells)} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
