"""A hand-written loop on a wrapped client, whose notes and steps Temporal keeps."""

import pytest

import fsm
from fsm.adapters.temporal import worker
from support import shop
from support.loops import Chat
from support.provider import providing
from support.temporal import finish

pytestmark = pytest.mark.anyio


def is_sorry(attempt):
    return fsm.Verdict("Sorry" in attempt.output, "apologise")


async def test_no_tool_runs_twice(client, runs, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop.errors["bill", 1] = TimeoutError()
    with providing() as provider:
        handler = Chat(provider.url, is_async=True, stream=True).handler("Do ship 1, bill 1.")
        stage = fsm.Stage("s", handler, verify=is_sorry)
        flow = fsm.Workflow(name, [stage], fsm.Policy(wait=0.01))
        provider.fail({2: 500})
        async with worker(flow, client):
            assert "bill(order=1" in (await finish(runs, flow)).escalation.reason
            await runs.resolve(name, "retry", output="<bill 1 ok>")
            state = await runs.wait(name)

    assert state.outputs == {"s": "Done: <ship 1 ok> <bill 1 ok> Sorry."}
    assert (shop.made(), len(provider.requests), state.tokens) == (["ship 1", "bill 1"], 5, 4400)
