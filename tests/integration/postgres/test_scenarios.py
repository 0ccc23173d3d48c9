import pytest

from fsm.adapters import open_store
from support.engines import RUN, StoreEngine
from support.scenarios import load_scenarios, play


@pytest.fixture(scope="module")
def store(server):
    with open_store(server.new_database()) as opened:
        yield opened


@pytest.mark.parametrize("scenario", load_scenarios(), ids=str)
def test_scenario(scenario, store, clock):
    try:
        play(scenario, StoreEngine(store, clock))
    finally:
        store.delete(RUN)
