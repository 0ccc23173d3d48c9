"""Agents that release b23ff89 left after an unmarked tool and an effect, in their third request."""

import shutil

import pytest

import fsm
from fsm.adapters import open_store
from fsm.testing import fake_clock
from support.cut_short import RECORDED, START, restore_world, ship, world
from support.cut_short_agents import FRAMEWORKS, look, model, workflow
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


def test_a_tool_whose_step_is_not_found_again_is_not_repeated_unasked(tmp_path):
    name, folder = "pydantic-ai", shutil.copytree(RECORDED / "agents", tmp_path / "runs")
    restore_world("agents", name, tmp_path)
    framework, refund = FRAMEWORKS[name]
    refund.__name__ = "refund"

    with (
        fake_clock(start=START + 3600),
        model_server(answer=model) as server,
        open_store(f"yaml:{folder}") as store,
    ):
        agent = framework().agent(server.url, [look, refund, ship])
        work = framework().adapter.work(agent, "Another prompt.")
        changed = fsm.Workflow("support", [fsm.Stage("reply", work)])
        assert "look(order=7)" in fsm.run(changed, store, run_id=name).escalation.reason
        fsm.resolve(store, name, "retry", output="look 7")
        assert fsm.run(changed, store, run_id=name).status == "done"

    assert [line for line in world.lines() if "request" not in line] == [
        f"{tool} 7" for tool in ("look", "refund", "ship")
    ]
