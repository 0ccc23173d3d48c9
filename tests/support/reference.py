"""Writes the transition reference: `python tests/support/reference.py`."""

from collections import defaultdict
from pathlib import Path

from fsm import State
from fsm._machine.table import SECTIONS
from fsm._views.diagrams import diagram
from fsm._views.diagrams.blocks import refresh

PAGE = Path(__file__).parents[2] / "docs" / "transitions.md"
OPENING = """\
# Transitions

Every way in which a stage or task changes state. This page is generated from the table that
executes, `fsm/_machine/table.py`, by `python tests/support/reference.py`.

A trigger is news of an action, an answer, a message from another stage or task, or `advance`,
which the machine puts to a unit until it has an action open or no rule takes it. Of the rules
that take a trigger in the unit's state, the first whose guard holds fires, so the order of the
tables below is their priority. Logs, reports and replays name the rule that fired.

## The whole machine

Each state is drawn with the states that it leads to, and the rules that lead there. A rule that
leaves all three gates, or both stops, is drawn once, from a grey box.

<!-- fsm diagram: full -->
<!-- /fsm diagram -->
"""


def _when(row):
    sources = defaultdict(list)
    for source, trigger in row.on:
        sources[trigger].append(source)
    return "<br>".join(
        f"`{trigger}` in {'any state' if states == list(State) else ', '.join(states)}"
        for trigger, states in sources.items()
    )


def page():
    lines = [refresh(OPENING, lambda _: diagram(full=True), PAGE.name)]
    for title, rows in SECTIONS.items():
        lines += [f"## {title}", "", "| Rule | On | Guard | To | Why |", "|---|---|---|---|---|"]
        for row in rows:
            guard = f"`{row.guard.__name__}`" if row.guard else ""
            name = f"`{row.name}`" + (f", logged as `{row.logged_as}`" if row.logged_as else "")
            cells = name, _when(row), guard, row.target or "stays", row.reason
            lines.append(f"| {' | '.join(cells)} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
