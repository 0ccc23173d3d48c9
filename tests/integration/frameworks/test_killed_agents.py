"""Agents are killed with -9 at their tenth tool call of fifteen, and started again."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
from support.frameworks import model_server
from support.support_agents import CALLS, model

AGENTS = {
    "pydantic-ai": 20,
    "openai-agents": 3,
    "langgraph": 3,
    "langgraph-thread": 3,
    "langgraph-node": 3,
}


@pytest.mark.slow
@pytest.mark.parametrize(("way", "agents"), AGENTS.items())
def test_no_request_and_no_refund_is_made_twice(way, agents, tmp_path):
    variables = {"PYTHONPATH": str(Path(__file__).parents[2]), "AGENTS": str(agents)}
    place = {"cwd": tmp_path, "env": os.environ | variables}
    with model_server(answer=model) as server:
        server.socket.listen(agents)
        command = [sys.executable, "-m", "support.support_agents", way, server.url]
        with subprocess.Popen([*command, "hold"], stdout=subprocess.PIPE, **place) as first:
            try:
                assert first.stdout.readline() == b"all are at the tenth call\n"
            finally:
                first.kill()
        subprocess.run(command, check=True, **place)
    made = (tmp_path / "calls.txt").read_text().splitlines()
    with open_store(tmp_path / "runs.db") as store:
        runs = [fsm.load(store, each.run_id) for each in store.list()]
    assert [(run.status, run.tokens) for run in runs] == [("done", 10 * (CALLS + 1))] * agents
    assert server.count == agents * (CALLS + 1)
    assert Counter(line.split()[0] for line in made) == {"refund": agents, "look": 14 * agents}
