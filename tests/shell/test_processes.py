"""Nothing of a command goes on working once its result is not wanted.

Every process of the command inherits one end of a named pipe, so the pipe ends exactly when the
last of them has.
"""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
from fsm.adapters._shell import process
from support.files import workflow_of

FAMILY = 'exec 9>alive; (trap "" TERM; echo "$FSM_CONTEXT" >&9; sleep 600) & sleep 600'
DRIVER = """
import signal, fsm, fsm.adapters as a
from fsm.adapters._shell import process
process.PATIENCE = 0.1
signal.signal(signal.SIGINT, signal.default_int_handler)
with a.open_store("runs.db") as store:
    fsm.run(a.load_workflow("flow.json"), store, run_id="r")
"""


@pytest.fixture
def heard(tmp_path, monkeypatch):
    """Waits for what the command next writes to `alive`: nothing, once all of it has ended."""
    monkeypatch.setattr(process, "PATIENCE", 0.1)
    os.mkfifo(tmp_path / "alive")
    pipe = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)

    def heard():
        assert select.select([pipe], [], [], 60)[0], "the command is still running"
        return os.read(pipe, 4096).decode().strip()

    yield heard
    os.close(pipe)


def test_a_timeout_ends_the_whole_group(run, heard):
    state = run({"run": FAMILY, "timeout": 2}, max_attempts=1)
    assert state.escalation.kind == "transient"
    assert heard()
    assert not heard()


def test_a_command_gets_the_chance_to_clean_up(run, tmp_path):
    command = "trap 'touch tidied; exit' TERM; sleep 600 & wait"
    run({"run": command, "timeout": 2}, max_attempts=1)
    assert (tmp_path / "tidied").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_command_ends_with_its_driver(tmp_path, heard, number):
    flow = workflow_of(tmp_path, {"run": f"test -e again || {{ {FAMILY}; }}"})
    with subprocess.Popen(
        [sys.executable, "-c", DRIVER], cwd=tmp_path, stderr=subprocess.DEVNULL
    ) as driver:
        context_file = Path(heard())
        assert context_file.is_file()
        driver.send_signal(number)
    assert not heard()
    (tmp_path / "again").touch()
    with open_store(str(tmp_path / "runs.db")) as store:
        state = fsm.run(flow, store, run_id="r")
    assert state.status == "done"
    assert not context_file.exists()


def test_what_a_failed_command_left_running_is_ended(run, heard):
    assert run({"run": "exec 9>alive; sleep 600 & exit 65"}).status == "escalated"
    assert not heard()


def test_a_child_that_keeps_the_pipes_open_neither_hangs_the_stage_nor_is_ended(run, heard):
    server = "trap 'echo on >&9; exit' USR1; sleep 600 & echo ready >&9; wait"
    group = int(run({"run": f"exec 9>alive; ({server}) & echo $$"}).outputs["s1"])
    assert heard() == "ready"
    os.killpg(group, signal.SIGUSR1)
    assert heard() == "on"


def test_a_command_that_closes_its_pipes_is_waited_for(run, tmp_path):
    run({"run": "exec >&- 2>&-; sleep 0.1; touch late"})
    assert (tmp_path / "late").exists()


def test_a_teams_commands_run_at_once(run, tmp_path):
    # Each waits for all the others, and they are more than a default pool of threads holds.
    wait = "touch here.$FSM_TASK; until set -- here.*; test $# = 33; do sleep 0.2; done"
    tasks = [{"name": f"t{n}", "run": wait, "timeout": 60} for n in range(33)]
    assert run({"tasks": tasks}, max_parallel=33, max_attempts=1).status == "done"
