import sys

import pytest

import fsm
from support.files import workflow_of
from support.stand_in_agent import StandIn


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    monkeypatch.setitem(sys.modules, "genai_prices", None)  # the same with the extra or without
    return StandIn(tmp_path / "stand in")


@pytest.fixture
def run(tmp_path, memory):
    """Starts or resumes the run "r" of a file with these stages."""

    def run(*stages, inputs=None, **policy):
        return fsm.run(workflow_of(tmp_path, *stages, **policy), memory, run_id="r", inputs=inputs)

    return run
