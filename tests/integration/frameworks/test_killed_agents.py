"""Twenty agents are killed with -9 at their tenth tool call of fifteen, and started again."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
from support.frameworks import model_server
from support.support_agents import AGENTS, CALLS, model

WAYS = ["pydantic-ai", "openai-agents", "langgraph", "langgraph-thread", "langgraph-node"]


@pytest.mark.parametrize("way", WAYS)
def test_no_request_and_no_refund_is_made_twice(way, tmp_path):
    place = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}}
    with model_server(answer=model) as server:
        server.socket.listen(AGENTS)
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
    assert [(run.status, run.tokens) for run in runs] == [("done", 10 * (CALLS + 1))] * AGENTS
    assert server.count == AGENTS * (CALLS + 1) == 320
    assert Counter(line.split()[0] for line in made) == {"refund": 20, "look": 280}
