"""What the agent is told, how much of it, and the agent as a reviewer."""

import json
from functools import partial

import pytest

import fsm
from fsm import checks
from fsm.adapters._mcp.tools import ServedRuns, call
from support.files import workflow_of

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def agent_for(memory):
    def agent_for(*stages, flow=None, **policy):
        flow = flow or fsm.Workflow("flow", stages, fsm.Policy(wait=0, **policy))
        runs = ServedRuns(flow, memory, 60)

        async def agent(tool, about=None, **arguments):
            action = {"action": about["work"][0]["action"]} if about else {}
            return await call(runs, tool, {"run_id": "r", **action, **arguments})

        return agent

    return agent_for


async def read(agent, stub):
    text, offset = "", 0
    while offset is not None:
        page = await agent("read", path=stub["read"], offset=offset)
        text, offset = text + page["text"], page["next_offset"]
    assert len(text) == stub["left_out"] == page["length"]
    return json.loads(text) if page["is_json"] else text


async def test_replies_stay_small_and_long_values_come_on_request(agent_for):
    agent = agent_for(fsm.Stage("short"), *(fsm.Stage(f"a/~{n}") for n in range(8)))
    answer = await agent("start", inputs={"topic": "tides", "rows": list(range(9_000))})
    assert answer["work"][0]["inputs"]["topic"] == "tides"
    assert await read(agent, answer["work"][0]["inputs"]["rows"]) == list(range(9_000))
    answer = await agent("submit", answer, output="in sight")
    for n in range(8):
        answer = await agent("submit", answer, output=f"é{n}" * 12_000)
        assert len(json.dumps(answer)) < 3_000
    assert answer["outputs"]["short"] == "in sight"
    assert await read(agent, answer["outputs"]["a/~3"]) == "é3" * 12_000
    with pytest.raises(fsm.DefinitionError, match="has no 'long'; there is \\[\"short\""):
        await agent("read", path="outputs/long")


async def test_a_long_draft_leaves_the_feedback_and_the_escalation_in_sight(agent_for):
    agent = agent_for(fsm.Stage("draft", verify=checks.sections(["Sources"]), max_attempts=2))
    answer = await agent("submit", await agent("start"), output="x" * 50_000)
    [work] = answer["work"]
    assert "missing sections: Sources" in work["guidance"] and len(json.dumps(answer)) < 2_000
    assert await read(agent, work["previous"]) == "x" * 50_000
    answer = await agent("submit", answer, output="y" * 50_000)
    assert "Sources" in answer["escalation"]["message"] and len(json.dumps(answer)) < 5_000
    assert await read(agent, answer["escalation"]["output"]) == "y" * 50_000


async def test_a_large_batch_is_handed_out_in_parts(agent_for):
    stage = fsm.Stage("dig", each=lambda _: list(range(300)), instructions="Dig. " * 1_000)
    agent = agent_for(stage, max_parallel=300)
    answer = await agent("start")
    assert len(json.dumps(answer)) < 30_000
    assert len(answer["work"]) + answer["more_work"] == 300
    assert answer["work"][0]["instructions"] == stage.instructions
    assert (await agent("read", path="stages/dig/tasks/299/state"))["text"] == "RUNNING"


async def test_instructions_and_criteria_reach_the_agent(agent_for, tmp_path):
    verify = [
        {"sections": ["Summary", "Sources"]},
        {"min_length": 300, "words": True},
        {"json_schema": {"required": ["title"]}},
        {"min_score": {"run": "wc -l", "threshold": 7}},
        {"tests": "make test"},
    ]
    first = {"run": "echo > a", "output": "a"}  # so that the later checks are wrapped
    flow = workflow_of(tmp_path, first, {"instructions": "Write it.", "verify": verify})
    [work] = (await agent_for(flow=flow)("start"))["work"]
    assert (work["role"], work["instructions"]) == ("work", "Write it.")
    assert work["criteria"] == [
        "It has these sections, and none is empty: Summary, Sources.",
        "It has at least 300 words.",
        'It is JSON that fits this schema: {"required": ["title"]}',
        "The score is at least 7.",
        "This command passes: make test",
    ]


async def test_a_functions_criterion_is_its_docstring_or_its_name(agent_for):
    def rhymes(attempt, scheme):
        """Each line
        rhymes.

        Notes for programmers."""

    def scans(attempt): ...

    agent = agent_for(fsm.Stage("poem", verify=[partial(rhymes, scheme="abab"), scans]))
    assert (await agent("start"))["work"][0]["criteria"] == ["Each line rhymes.", "scans"]


async def test_the_agent_reviews_the_servers_work_across_a_restart(agent_for, memory, tmp_path):
    review = {"name": "critic", "instructions": "Is it kind?"}
    flow = workflow_of(tmp_path, {"run": 'echo "draft $FSM_FEEDBACK"', "reviews": review})
    answer = await agent_for(flow=flow)("start")
    [work] = answer["work"]
    assert (work["role"], work["output"], work["criteria"]) == (
        "review",
        "draft \n",
        ["Is it kind?"],
    )
    assert "call `review`" in answer["advice"]

    agent = agent_for(flow=flow)
    assert (await agent("next"))["work"] == [work]
    with pytest.raises(fsm.RefusedError, match="call `review`"):
        await agent("submit", answer, output=True)
    with pytest.raises(fsm.DefinitionError, match="needs a reason"):
        await agent("review", answer, passed=False)
    answer = await agent("review", answer, passed=False, reason="say please", marginal=True)
    assert (answer["work"][0]["output"], answer["work"][0]["feedback"]) == (
        "draft say please\n",
        "",
    )
    answer = await agent("review", answer, passed=True, score=90, reason=None)
    assert (answer["status"], answer["stages"]["s1"]["score"]) == ("done", 90)
    assert not fsm.replay(memory, "r").divergence


async def test_the_agent_cannot_pass_its_work_by_a_verdict_and_a_stand_in_is_the_servers(agent_for):
    review = fsm.Review("critic", alternative=lambda _: True)
    agent = agent_for(fsm.Stage("draft", reviews=review))
    answer = await agent("start")
    with pytest.raises(fsm.RefusedError, match="call `submit`"):
        await agent("review", answer, passed=True)
    answer = await agent("submit", answer, output="text")
    answer = await agent("fail", answer, error="cannot judge", kind="logic")
    assert answer["work"][0]["feedback"] == "cannot judge"
    answer = await agent("fail", answer, error="cannot judge", kind="logic")
    assert (answer["status"], answer["stages"]["draft"]["outcome"]) == ("done", "degraded")


def test_a_review_with_no_run_is_a_hosts(memory):
    flow = fsm.Workflow("flow", [fsm.Stage("a", lambda _: "text", reviews=fsm.Review("critic"))])
    with pytest.raises(fsm.DefinitionError, match="review 'critic' has no `run`"):
        fsm.run(flow, memory)
    with pytest.raises(fsm.DefinitionError, match="for a review with no run"):
        fsm.Review("critic", bool, instructions="Is it kind?")
    stepper = fsm.Stepper(flow, memory, run_id="r")
    stepper.perform(*stepper.actions())
    with pytest.raises(fsm.RefusedError, match="no handler"):
        stepper.perform(*stepper.actions())
    stepper.report(*stepper.actions(), True)
    assert fsm.load(memory, "r").status == "done"
