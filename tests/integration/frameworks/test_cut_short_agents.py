"""Agents that release b23ff89 left after an unmarked tool and an effect, in their third request."""

import shutil

import pytest

import fsm
from fsm.adapters import open_store
from fsm.testing import fake_clock
from support.cut_short import RECORDED, START, restore_world, world
from support.cut_short_agents import FRAMEWORKS, model, workflow
from support.frameworks import model_server

BEFORE = ["request 1", "look 7", "request 2", "refund 7"]


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_no_finished_request_tool_or_effect_is_made_again(name, tmp_path):
    folder = shutil.copytree(RECORDED / "agents", tmp_path / "runs")
    restore_world("agents", name, tmp_path)
    assert world.lines() == BEFORE

    with (
        fake_clock(start=START + 3600),
        model_server(answer=model) as server,
        open_store(f"yaml:{folder}") as store,
    ):
        state = fsm.run(workflow(name, server.url), store, run_id=name)

    assert world.lines() == [*BEFORE, "request 3", "ship 7", "request 4"]
    assert (state.status, state.outputs) == ("done", {"reply": "look 7, refund 7, ship 7"})
    assert state.tokens == 40
