import pytest

import fsm
from support.files import workflow_of


@pytest.fixture
def run(tmp_path, memory):
    """Starts or resumes the run "r" of a file with these stages."""

    def run(*stages, inputs=None, **policy):
        return fsm.run(workflow_of(tmp_path, *stages, **policy), memory, run_id="r", inputs=inputs)

    return run
