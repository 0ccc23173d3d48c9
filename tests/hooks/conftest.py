import pytest

from support.command_line import write_workflow
from support.hooks import PASSES, Session


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "FSM_RUN", "CLAUDE_PROJECT_DIR":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def session():
    """At the one stage of a workflow, whose tests pass once there is a file named mended."""
    write_workflow({"name": "mend", "verify": [PASSES]})
    (started := Session()).prompt()
    return started
