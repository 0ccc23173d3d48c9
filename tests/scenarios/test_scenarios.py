import pytest

import fsm
from fsm._machine.table import ROWS
from fsm._views.transitions import transitions_in
from support.engines import StoreEngine, awaited
from support.scenarios import load_scenarios, play

SCENARIOS = load_scenarios()


@pytest.mark.parametrize("drive", [fsm.run, awaited], ids=["run", "arun"])
@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_scenario(scenario, drive, any_store, clock):
    engine = StoreEngine(any_store, clock, drive)
    play(scenario, engine)

    # Each wait was sat out, and no more than that: not even one that a restart cut in two.
    ends = [t.wait_until for t in transitions_in(engine.log(), "the log") if t.wait_until]
    if ends:
        assert clock.now() == pytest.approx(max(ends), rel=0, abs=0.001)


def test_every_row_of_the_table_is_fired_by_a_scenario():
    """A scenario passes only if the rules that it names do fire, so the names are enough."""
    assert set(ROWS) == {rule for scenario in SCENARIOS for rule in scenario.rules}


def test_no_two_scenarios_share_a_name():
    assert len({scenario.name for scenario in SCENARIOS}) == len(SCENARIOS)
