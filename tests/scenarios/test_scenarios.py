from itertools import product

import pytest

import fsm
from fsm._machine.table import LOGGED, SECTIONS
from fsm.ports.read import View
from support.engines import StoreEngine, awaited
from support.scenarios import load_scenarios, play

SCENARIOS = load_scenarios()
STORES = {"memory": "memory:", "sqlite": "sqlite:{}/runs.db", "yaml": "yaml:{}/runs"}
DRIVERS = {"run": fsm.run, "arun": awaited}
WAYS = ("memory", "run"), ("sqlite", "arun"), ("yaml", "run")
# These take a thread that outlives its timeout, or a recorded refusal. Other tests fire them.
UNSCRIPTED = {"late_news", "still_at_work", "mismatched", "wait_dropped"}
# And these take a model's client, or calls that wait: see tests/waiting.
UNSCRIPTED |= {"request_delayed", "emitted", "call_denied", "waits_set_aside", "set_aside"}
UNSCRIPTED |= {"work_suspended", "message_taken", "time_is_up", "call_awaited", "message_came"}
UNSCRIPTED |= {"item_reopened"}  # see tests/runner/test_answers.py
# These take a workspace: see tests/integration/workspace.
UNSCRIPTED |= {rule.name for rule in SECTIONS["Bringing files in"]}
UNSCRIPTED |= {"merge_queued", "acceptance_queued"}


def cases():
    """Each is played on every store and under both drivers. Every pairing of the two plays the
    first of each topic, and those in which the run is taken up again after a crash or a wait."""
    firsts = {scenario.topic: scenario for scenario in reversed(SCENARIOS)}.values()
    for scenario in SCENARIOS:
        chosen = scenario in firsts or scenario.uses("crash") or scenario.uses("interrupt_wait")
        for way in product(STORES, DRIVERS) if chosen else WAYS:
            store, drive = way
            is_quick = way == WAYS[0] or (chosen and way == WAYS[1])
            marks, name = [] if is_quick else [pytest.mark.slow], f"{store}-{drive}-{scenario}"
            yield pytest.param(scenario, DRIVERS[drive], STORES[store], id=name, marks=marks)


@pytest.mark.parametrize(("scenario", "drive", "any_store"), [*cases()], indirect=["any_store"])
def test_scenario(scenario, drive, any_store, clock):
    engine = StoreEngine(any_store, clock, drive)
    play(scenario, engine)

    # Each wait was sat out, and no more than that: not even one that a restart cut in two.
    ends = [t.wait_until for t in View.of(engine.log()).transitions if t.wait_until]
    if ends:
        assert clock.now() == pytest.approx(max(ends), rel=0, abs=0.001)


def test_every_rule_of_the_table_is_fired_by_a_scenario():
    """A scenario passes only if the rules that it names do fire, so the names are enough."""
    assert {rule for scenario in SCENARIOS for rule in scenario.rules} == LOGGED - UNSCRIPTED


def test_no_two_scenarios_share_a_name():
    assert len({scenario.name for scenario in SCENARIOS}) == len(SCENARIOS)
