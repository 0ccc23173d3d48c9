"""Answers and rollbacks that name items."""

import pytest

import fsm
from fsm.adapters.temporal import worker
from support.temporal import finish

pytestmark = pytest.mark.anyio


def work(attempt):
    if attempt.item and not attempt.approved:
        raise fsm.ApprovalNeeded("may I?", True)
    return attempt.number


async def test_items_are_answered_together_and_one_is_redone(client, runs, name):
    flow = fsm.Workflow(name, [fsm.Stage("s", work, each=lambda _: [0, 1, 2])])
    async with worker(flow, client):
        await finish(runs, flow)
        await runs.resolve(name, "approve", item="all")
        assert (await runs.wait(name)).outputs == {"s": [1, 1, 1]}
        await runs.rollback(name, "s", item=0)
        assert (await runs.wait(name)).outputs == {"s": [2, 1, 1]}
