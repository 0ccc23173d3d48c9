import pytest

from fsm.adapters._stores import sqlite_connection
from support.command_line import write_workflow
from support.hooks import PASSES, Session


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "FSM_RUN", "CLAUDE_PROJECT_DIR":
        monkeypatch.delenv(name, raising=False)
    # A hook sets these for its process, which here is also that of later tests.
    monkeypatch.setenv("FSM_UNCHANGED", "")
    monkeypatch.setattr(sqlite_connection, "TIMEOUT", sqlite_connection.TIMEOUT)


@pytest.fixture
def session():
    """At the one stage of a workflow, whose tests pass once there is a file named mended."""
    write_workflow({"name": "mend", "verify": [PASSES]})
    (started := Session()).prompt()
    return started
