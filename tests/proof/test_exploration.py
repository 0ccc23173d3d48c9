"""Searches every state of the small workflows. Run this file to bring their figures up to date.

A witness that keeps its own books checks the promises at every step. If one breaks, the test
prints the shortest sequence of inputs that breaks it. The bounds of the search are these:

- Attempts and gate budgets are small, and an approach gets one revision in place of three.
  Answers, rollbacks and interruptions are not bounded.
- In each state the inputs are: every result and verdict, scores on each side of each threshold, a
  result for the wrong stage, a crash, a timeout, a watchdog's stop, a request for approval, both
  sorts of interruption, every answer and rollback, and stale or misplaced reports. Outside "every
  kind", failures are of at most four kinds, one for each sort of recipe.
- States that differ only in running numbers, in text for handlers, or in fields that are reset
  before they are read count as one. For every tenth state, the search checks that a state merged
  into it fires the same rows and reaches the same states.
- Time does not pass, so `tests/unattended` shows that a wait for a service ends with its patience.

Promise 6 holds because the graph has no cycle without an answer, a person's rollback, an
interruption, or a wait for a service or a message.
"""

from functools import cache
from pathlib import Path

import attrs
import pytest
import yaml

from fsm._machine import changes, decide, guards
from fsm._machine.inputs import Checked, Failed, Produced
from fsm._machine.table import LOGGED, RULES
from support.explorer import CounterExample, Explorer
from support.small_workflows import OPTIONS, WORKFLOWS

PAGE = Path(__file__).parents[2] / "docs" / "guarantees.md"
SIZES = Path(__file__).with_name("sizes.yaml")


def explore(name):
    return Explorer(WORKFLOWS[name], **OPTIONS.get(name, {})).explore()


explored = cache(explore)  # only for the table as it is shipped


def recorded():
    return {name: tuple(sizes) for name, sizes in yaml.safe_load(SIZES.read_text()).items()}


def totals():
    states, decisions, longest = zip(*recorded().values(), strict=True)
    return (
        f"{len(states)} small workflows: {sum(states):,} states and {sum(decisions):,} decisions, "
        f"with at most {max(longest)} inputs before a run rests"
    )


SMALLEST = sorted(WORKFLOWS, key=lambda name: recorded().get(name, ()))[:8]


@pytest.mark.parametrize(
    "name", [n if n in SMALLEST else pytest.param(n, marks=pytest.mark.slow) for n in WORKFLOWS]
)
def test_every_reachable_state_keeps_every_promise(name):
    assert explored(name)[:3] == recorded().get(name)


@pytest.mark.slow
def test_between_them_the_workflows_fire_every_rule():
    assert set().union(*(explored(name)[3] for name in WORKFLOWS)) == LOGGED


def test_the_page_has_the_totals():
    assert recorded().keys() == WORKFLOWS.keys()
    assert totals() in PAGE.read_text()


@pytest.fixture
def sabotage(monkeypatch):
    def replace(rule, **fields):
        monkeypatch.setitem(RULES, rule, attrs.evolve(RULES[rule], **fields))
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


if __name__ == "__main__":
    before, heading = totals(), SIZES.read_text().splitlines(keepends=True)[0]
    lines = [f"{name}: {list(explored(name)[:3])}\n" for name in WORKFLOWS]
    SIZES.write_text("".join([heading, *lines]))
    PAGE.write_text(PAGE.read_text().replace(before, totals()))
