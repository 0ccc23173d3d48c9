import asyncio

import pytest

import fsm
from fsm import Workflow


@pytest.fixture(params=["run", "arun"])
def drive(request, memory):
    def drive(*stages, policy=fsm.Policy(), run_id="r", **options):  # noqa: B008
        flow = Workflow("flow", stages, policy)
        if request.param == "run":
            return fsm.run(flow, memory, run_id=run_id, **options)
        return asyncio.run(fsm.arun(flow, memory, run_id=run_id, **options))

    return drive
