import pytest

import fsm
from support import shop
from support.provider import providing


@pytest.fixture
def provider(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where the shop keeps its ledger
    shop.errors.clear()
    with providing() as running:
        yield running


@pytest.fixture
def run(memory, clock):
    """Starts or resumes a run of one stage. It takes a `Stage`'s arguments, and `policy`."""

    def run(handler, *, policy=None, run_id="r", **options):
        flow = fsm.Workflow("w", [fsm.Stage("s", handler, **options)], policy or fsm.Policy())
        return fsm.run(flow, memory, run_id=run_id)

    return run


@pytest.fixture
def settle(run, memory):
    """Runs to the end. Gives the output, and the calls that a person was asked about."""

    def settle(handler, **options):
        asked = []
        while (state := run(handler, **options)).status != "done" and len(asked) < 5:
            asked.append(shop.answer(memory, state))
        return state.outputs["s"], asked

    return settle
