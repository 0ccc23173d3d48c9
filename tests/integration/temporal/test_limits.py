"""Runs that are too long or too large for one payload or one history."""

import pytest

import fsm
from fsm import Stage, Task, Workflow
from fsm.adapters.temporal import _protocol, _workflow, worker
from support.temporal import events, finish, replayed

pytestmark = pytest.mark.anyio


async def test_a_log_larger_than_any_payload_outlives_continuing_as_new(client, runs, name, memory):
    def large(attempt):
        return attempt.stage * 1_000_000

    stages = [Stage(letter, large) for letter in "abcdefghij"]
    last = Stage(
        "last", lambda a: "".join(text[-1] for text in a.outputs.values()), approval="before"
    )
    flow = Workflow(name, [*stages, last])
    async with worker(flow, client):
        await finish(runs, flow)
    async with worker(flow, client):  # which has no copy of the log
        await runs.resolve(name, "approve")
        state = await runs.wait(name)
        await runs.save(name, memory)
    assert state.outputs["last"] == "abcdefghij"
    assert fsm.load(memory, name) == state
    found = await replayed(client, name)
    assert len(found) == 2
    orders = [a for history in found for a in events(history, "activity_task_scheduled")]
    assert max(order.input.ByteSize() for order in orders) < 2 * _workflow.TAIL


async def test_a_long_run_continues_as_new_between_any_two_actions(client, runs, name, monkeypatch):
    monkeypatch.setattr(_workflow, "MAX_EVENTS", 20)
    calls = []

    def work(attempt):
        calls.append((attempt.stage, attempt.task, attempt.number))
        if attempt.number == 1:
            raise ConnectionError

    team = Stage("team", tasks=[Task(task, work) for task in "abc"])
    flow = Workflow(name, [Stage("one", work), team, Stage("two", work)], fsm.Policy(wait=0.01))
    async with worker(flow, client):
        assert (await finish(runs, flow)).status == "done"
    assert len(calls) == len(set(calls)) == 10
    assert len(await replayed(client, name)) > 2


async def test_an_output_past_the_payload_limit_is_a_clear_failure(client, runs, name):
    flow = Workflow(name, [Stage("one", lambda attempt: "x" * attempt.inputs["size"])])
    async with worker(flow, client):
        escalation = (await finish(runs, flow, inputs={"size": 2_500_000})).escalation
        assert (escalation.kind, escalation.signal) == ("resource", "RESOURCE_REQUIRED")
        assert "Temporal's payload limit leaves room for 1,800,000" in escalation.reason
        with pytest.raises(fsm.DefinitionError, match=r"the answer takes 2,500,\d+ bytes"):
            await runs.resolve(name, "accept", output="x" * 2_500_000)
        await runs.resolve(name, "retry", inputs={"size": 1_799_000})
        assert len((await runs.wait(name)).outputs["one"]) == 1_799_000


async def test_a_note_past_the_payload_limit_stops_its_handler(client, runs, name):
    flow = Workflow(name, [Stage("one", lambda a: a.note("displaced", "x" * 2_500_000))])
    async with worker(flow, client):
        assert "what must be logged first takes" in (await finish(runs, flow)).escalation.reason


async def test_a_full_log_takes_only_small_outputs(client, runs, name, monkeypatch):
    monkeypatch.setattr(_protocol, "MAX_LOG", 100_000)
    flow = Workflow(name, [Stage(stage, lambda _: "x" * 60_000) for stage in ("one", "two")])
    async with worker(flow, client):
        escalation = (await finish(runs, flow)).escalation
        assert (escalation.stage, escalation.kind) == ("two", "resource")
        assert "the size of this run's log" in escalation.reason
        await runs.resolve(name, "skip")
        assert (await runs.wait(name)).status == "done"
