import re
from pathlib import Path

import attrs
import pytest

from fsm._machine import decide, effects, guards
from fsm._machine.inputs import Checked, Failed, Produced
from fsm._machine.table import ROWS
from support.explorer import CounterExample, Explorer
from support.small_workflows import OPTIONS, WORKFLOWS

PAGE = Path(__file__).parents[2] / "docs" / "proof.md"


def explore(name):
    return Explorer(WORKFLOWS[name], **OPTIONS.get(name, {})).explore()


@pytest.mark.no_cover  # tracing triples the time, and the scenarios cover the same lines
def test_every_reachable_state_keeps_every_promise():
    explored = {name: explore(name) for name in WORKFLOWS}

    assert set().union(*(result.rules for result in explored.values())) == set(ROWS)
    figures = {name: result[:3] for name, result in explored.items()}
    states, decisions, longest = zip(*figures.values(), strict=True)
    figures["all"] = sum(states), sum(decisions), max(longest)
    rows = re.findall(
        r"^\| ([a-z ]+) \|.*\| ([\d,]+) \| ([\d,]+) \| (\d+) \|$", PAGE.read_text(), re.M
    )
    documented = {name: tuple(int(n.replace(",", "")) for n in numbers) for name, *numbers in rows}
    assert documented == figures


@pytest.fixture
def sabotage(monkeypatch):
    def replace(rule, **changes):
        monkeypatch.setitem(ROWS, rule, attrs.evolve(ROWS[rule], **changes))
        decide._machine.cache_clear()

    yield replace
    decide._machine.cache_clear()


def counter_example(name):
    with pytest.raises(CounterExample) as raised:
        explore(name)
    return raised.value


def test_a_guard_that_lets_failed_checks_through_is_caught(sabotage):
    sabotage("checks_passed", guard=None, effect=lambda turn: {"checked": turn.unit.plan.checks})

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
    sabotage("gate_retry", effect=effects.nothing)

    found = counter_example("unrepeatable")

    assert found.promise.startswith("6:")
    assert [type(received) for received in found.trace] == [Produced, Failed]
