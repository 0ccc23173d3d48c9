import pytest

import fsm
from support.engines import awaited


@pytest.fixture(params=[fsm.run, awaited], ids=["run", "arun"])
def go(request, memory, clock):
    """Starts or resumes the run "r" of a workflow of these stages, or of one with this work."""

    def go(*stages, policy=None, **options):
        stages = [s if isinstance(s, fsm.Stage) else fsm.Stage("s", s, **options) for s in stages]
        flow = fsm.Workflow("w", stages, fsm.Policy(**policy or {}))
        return request.param(flow, memory, run_id="r")

    return go
