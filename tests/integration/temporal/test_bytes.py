import pytest

from fsm import Stage, Workflow
from fsm.adapters.temporal import worker
from support.temporal import finish

pytestmark = pytest.mark.anyio


async def test_bytes_travel_through_temporal(client, runs, name):
    draw = Stage("draw", lambda attempt: {"image": attempt.inputs["start"] + b"\0"})
    flow = Workflow(name, [draw, Stage("flip", lambda a: a.outputs["draw"]["image"][::-1])])
    async with worker(flow, client):
        state = await finish(runs, flow, inputs={"start": b"\xff"})
    assert state.outputs == {"draw": {"image": b"\xff\0"}, "flip": b"\0\xff"}
