"""Writes the transition reference: `python tests/support/reference.py`."""

from collections import defaultdict
from pathlib import Path

from fsm import State
from fsm._machine.table import GATES, SECTIONS

PAGE = Path(__file__).parents[2] / "docs" / "transitions.md"
OPENING = """\
# Transitions

These are all the rules by which a stage or task changes state. Logs, reports and replays name the
rule that fired. The page is generated from the table that executes, `fsm/_machine/table.py`, which
also has each rule's exact condition. `fsm diagram --full` draws it.

A trigger is the result of an action, an answer, a message from another stage or task, or `advance`,
which asks an idle stage to move on. Of the rules for a trigger and a state, the first that applies
fires, so the order below is their priority. "Gates" stands for VERIFYING, PACS and CALIBRATING, and
"stops" for BLOCKED and ESCALATED.
"""
GROUPS = {"any state": tuple(State), "gates": GATES, "stops": (State.BLOCKED, State.ESCALATED)}


def _grouped(states):
    names = []
    for name, members in GROUPS.items():
        if set(members) <= set(states):
            names.append(name)
            states = [state for state in states if state not in members]
    return ", ".join([*states, *names])


def _when(row):
    sources = defaultdict(list)
    for source, trigger in row.on:
        sources[trigger].append(source)
    return "<br>".join(f"`{trigger}`: {_grouped(states)}" for trigger, states in sources.items())


def page():
    lines = [OPENING]
    for title, rows in SECTIONS.items():
        lines += [f"## {title}", "", "| Rule | Trigger: states | To | Why |", "|---|---|---|---|"]
        for row in rows:
            name = f"`{row.name}`" + (f", logged as `{row.logged_as}`" if row.logged_as else "")
            cells = name, _when(row), row.target or "stays", row.reason
            lines.append(f"| {' | '.join(cells)} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
