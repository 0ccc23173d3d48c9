import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import fsm
from fsm.adapters import load_workflow

EXAMPLE = Path(__file__).parents[2] / "specs" / "examples" / "product-team"


@pytest.fixture
def workflow():
    return load_workflow(EXAMPLE / "workflow.yaml")


def test_it_recovers_as_its_readme_says(workflow, any_store):
    seen = []
    state = fsm.run(workflow, any_store, on_transition=seen.append)

    setbacks = [t for t in seen if t.failure]
    assert [(t.stage, t.rule) for t in setbacks] == [
        ("analyst", "retry"),
        ("pm", "revise"),
        ("architect", "past_limit"),
    ]
    assert "seamless" in setbacks[0].failure.reason
    assert "REQ-3" in setbacks[1].failure.reason
    assert {name: stage.outcome for name, stage in state.stages.items()} == {
        "analyst": "passed",
        "pm": "passed",
        "architect": "degraded",
        "developer": "passed",
        "stories": "passed",
    }


def test_what_the_team_builds_works(workflow, memory):
    product = fsm.run(workflow, memory).outputs["developer"]
    queries = product["queries"]

    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(product["schema"])
        database.execute(queries["REQ-3"], {"name": "drill"})
        assert database.execute(queries["REQ-1"]).fetchall() == [(1, "drill")]


def test_every_story_is_merged_and_one_may_wait_for_a_person(workflow, memory):
    state = fsm.run(workflow, memory, run_id="r", inputs={"sign_off": "add"})
    waited = []
    while state.escalation:
        assert state.escalation.within == f"stories/{state.escalation.item}/sign-off"
        waited.append(state.escalation.item)
        fsm.resolve(memory, "r", "approve")
        state = fsm.run(workflow, memory, run_id="r")

    merged = [story["merge"] for story in state.outputs["stories"]]
    assert [text.split()[1] for text in merged] == list(state.outputs["developer"]["queries"])
    assert waited == [index for index, text in enumerate(merged) if "INSERT" in text] != []


def test_a_larger_budget_needs_no_fallback(workflow, memory):
    state = fsm.run(workflow, memory, inputs={"budget": "100"})

    assert state.stages["architect"].outcome == "passed"
    assert "Managed SQL database" in state.outputs["architect"]


def test_other_requests_get_other_verdicts(workflow, memory, tmp_path):
    requests = tmp_path / "requests.csv"
    requests.write_text(
        "role,verb,thing,benefit,comment\n"
        + "cook,list,recipes,I can plan a meal,We have 300 recipes\n" * 2
        + "cook,add,recipes,none is lost,We lose 5% a year\n"
    )
    state = fsm.run(workflow, memory, inputs={"requests": str(requests)})

    assert state.stages["analyst"].attempts == 1
    assert state.stages["developer"].tasks["manual"].outcome == "deferred"  # too short
    assert "CREATE TABLE recipes" in state.outputs["developer"]["schema"]
