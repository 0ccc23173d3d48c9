import re
from functools import cache
from pathlib import Path

import attrs
import pytest

from fsm._machine import changes, decide, guards
from fsm._machine.inputs import Checked, Failed, Produced
from fsm._machine.table import ROWS, RULES
from support.explorer import CounterExample, Explorer
from support.small_workflows import OPTIONS, WORKFLOWS

PAGE = Path(__file__).parents[2] / "docs" / "proof.md"


def explore(name):
    return Explorer(WORKFLOWS[name], **OPTIONS.get(name, {})).explore()


explored = cache(explore)  # only for the table as it is shipped


def documented():
    """For each workflow, and for "all": its states, its decisions and its longest way to rest."""
    row = r"^\| ([a-z ]+) \|.*\| ([\d,]+) \| ([\d,]+) \| (\d+) \|$"
    rows = re.findall(row, PAGE.read_text(), re.M)
    return {name: tuple(int(n.replace(",", "")) for n in numbers) for name, *numbers in rows}


SMALLEST = sorted(WORKFLOWS, key=lambda name: documented().get(name, ()))[:8]


@pytest.mark.parametrize(
    "name", [n if n in SMALLEST else pytest.param(n, marks=pytest.mark.slow) for n in WORKFLOWS]
)
def test_every_reachable_state_keeps_every_promise(name):
    assert explored(name)[:3] == documented().get(name)


@pytest.mark.slow
def test_between_them_the_workflows_fire_every_row():
    states, decisions, longest, rules = zip(*map(explored, WORKFLOWS), strict=True)

    assert set().union(*rules) == RULES
    assert documented().keys() == {*WORKFLOWS, "all"}
    assert documented()["all"] == (sum(states), sum(decisions), max(longest))


@pytest.fixture
def sabotage(monkeypatch):
    def replace(rule, **fields):
        monkeypatch.setitem(ROWS, rule, attrs.evolve(ROWS[rule], **fields))
        decide._machine.cache_clear()

    yield replace
    decide._machine.cache_clear()


def counter_example(name):
    with pytest.raises(CounterExample) as raised:
        explore(name)
    return raised.value


def test_a_guard_that_lets_failed_checks_through_is_caught(sabotage):
    sabotage("checks_passed", guard=None, change=lambda turn: {"checked": turn.unit.plan.checks})

    found = counter_example("fallback and alternative")

    assert found.promise.startswith("1:")
    assert [type(received) for received in found.trace] == [Produced, Checked]
    assert "shortest way" in str(found)


def test_a_guard_that_forgets_the_attempt_limit_is_caught(sabotage):
    sabotage("attempts_spent", guard=lambda turn: False)
    sabotage("attempt_started", guard=guards.may_begin)

    found = counter_example("every kind")

    assert found.promise.startswith("3:")
    assert [type(received) for received in found.trace] == [Failed] * 3


def test_a_fallback_round_a_protected_stop_is_caught(sabotage):
    sabotage(
        "fall_back", guard=lambda turn: not turn.unit.fallbacks_used and turn.unit.stage == "a"
    )

    assert counter_example("fallback and alternative").promise.startswith("5:")


def test_a_task_that_goes_on_from_an_outdated_need_is_caught(sabotage):
    sabotage("need_changed", guard=lambda turn: turn.unit.state == "DONE")

    assert "built on the outputs that are kept" in counter_example("team with needs").promise


def test_a_gate_that_is_retried_for_ever_is_caught(sabotage):
    sabotage("gate_retry", change=changes.nothing)

    found = counter_example("unrepeatable")

    assert found.promise.startswith("6:")
    assert [type(received) for received in found.trace] == [Produced, Failed]


if __name__ == "__main__":  # brings the page's figures up to date
    figures = {name: explored(name)[:3] for name in WORKFLOWS}
    states, decisions, longest = zip(*figures.values(), strict=True)
    page = PAGE.read_text()
    for name, row in (figures | {"all": (sum(states), sum(decisions), max(longest))}).items():
        cells = " | ".join(f"{number:,}" for number in row)
        page = re.sub(rf"(?m)^(\| {name} \|[^|]*\|).*$", rf"\1 {cells} |", page)
    PAGE.write_text(page)
