"""A later release changes nothing in the past of a run on Temporal."""

import base64
import gzip
import json
from pathlib import Path

import attrs
import pytest
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowHistory
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.worker import Replayer

import fsm
from fsm._machine.policy import RECIPES
from fsm.adapters.temporal import Runs, RunWorkflow, _decisions, worker
from support import recorded
from support.temporal import finish, lines_of, replayed

pytestmark = pytest.mark.anyio
RECORDED = Path(__file__).parents[3] / "specs" / "stores" / "format-1" / "temporal.json.gz"


@pytest.fixture
def rebuilt(monkeypatch):
    """Replays a history, and gives the log that the workflow has at its end."""
    logs, init = [], _decisions.Decisions.__init__
    monkeypatch.setattr(
        _decisions.Decisions, "__init__", lambda self, log: logs.append(log) or init(self, log)
    )

    async def replay(history):
        await Replayer(workflows=[RunWorkflow]).replay_workflow(history)
        return logs[-1].lines()

    return replay


async def test_a_history_of_the_first_release_gives_the_very_log_that_it_had(rebuilt):
    then = json.loads(gzip.decompress(RECORDED.read_bytes()))

    assert await rebuilt(WorkflowHistory.from_json("fsm:report", then["history"])) == then["log"]


async def test_a_run_that_is_open_in_format_1_keeps_its_past_and_finishes(
    client, runs, name, monkeypatch, memory
):
    flow = attrs.evolve(recorded.report(), name=name, policy=fsm.Policy(wait=0))
    with monkeypatch.context() as first_release:
        first_release.setattr(workflow, "patched", lambda _: False)
        async with worker(flow, client):
            await finish(runs, flow)
            past = await lines_of(runs, name)

    async with worker(flow, client):
        await runs.resolve(name, "approve")
        assert (await runs.wait(name)).status == "done"
        await runs.save(name, memory)

    lines = list(memory.read(name))
    marks = {e["seq"]: e["format"] for e in recorded.records(lines) if "format" in e}
    assert (lines[: len(past)], marks) == (list(past), {1: 1, len(past) + 1: 3})
    assert not fsm.replay(memory, name).diverged
    await replayed(client, name)


def resting(name):
    fallback = fsm.Fallback("lesser", recorded.fails(0))
    draft = fsm.Stage("draft", recorded.fails(1), fallbacks=[fallback])
    return fsm.Workflow(name, [draft, fsm.Stage("send", recorded.fails(0), approval="before")])


async def test_a_changed_default_recipe_leaves_the_past_as_it_was(
    client, runs, name, monkeypatch, rebuilt
):
    async with worker(flow := resting(name), client):
        await finish(runs, flow)
        past = await lines_of(runs, name)
    monkeypatch.setitem(RECIPES, fsm.Kind.LOGIC, fsm.Recipe())

    history = await client.get_workflow_handle(f"fsm:{name}").fetch_history()
    assert await rebuilt(history) == list(past)
    async with worker(flow, client):
        await runs.resolve(name, "approve")
        assert (await runs.wait(name)).stages["draft"].outcome == "passed"


async def test_a_history_whose_inputs_are_not_those_that_were_decided_on_fails(client, runs, name):
    async with worker(flow := resting(name), client):
        await finish(runs, flow)
    history = await client.get_workflow_handle(f"fsm:{name}").fetch_history()
    for event in history.events:
        for payload in event.activity_task_completed_event_attributes.result.payloads:
            payload.data = payload.data.replace(b'"fine"', b'"other"')

    with pytest.raises(Exception, match="recorded decision is not about the input"):
        await Replayer(workflows=[RunWorkflow]).replay_workflow(history)


class Base64(PayloadCodec):
    async def encode(self, payloads):
        wrapped = (base64.b64encode(payload.SerializeToString()) for payload in payloads)
        return [Payload(metadata={"encoding": b"base64"}, data=data) for data in wrapped]

    async def decode(self, payloads):
        return [Payload.FromString(base64.b64decode(payload.data)) for payload in payloads]


async def test_a_long_log_is_read_through_a_codec_that_adds_a_third(server, name):
    client = await Client.connect(
        server.address, data_converter=DataConverter(payload_codec=Base64())
    )
    flow = fsm.Workflow(name, [fsm.Stage(f"s{n}", lambda a: "x" * 500_000) for n in range(5)])

    async with worker(flow, client):
        assert len((await finish(Runs(client), flow)).outputs) == 5


async def test_a_wrong_namespace_is_named(server):
    runs = Runs(await Client.connect(server.address, namespace="nowhere"))

    with pytest.raises(fsm.StoreError, match=r"no such namespace.*nowhere"):
        await runs.load("r")
