"""Nothing of a command goes on working once its result is not wanted.

Every process of the command inherits one end of a named pipe, so the pipe ends exactly when the
last of them has.
"""

import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import fsm
from fsm.adapters import load_workflow, open_store
from fsm.adapters._shell import process
from support.files import workflow_of, written
from support.repositories import repository
from support.stand_in_agent import INIT, StandIn, answers
from support.timeouts import TIMEOUT

FAMILY = 'exec 9>alive; (trap "" TERM; echo "$FSM_CONTEXT" >&9; sleep 600) & sleep 600'
DRIVER = """
import fsm, fsm.adapters as a
from fsm.adapters._shell import process
process.PATIENCE = 0.1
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


@pytest.mark.slow
def test_a_timeout_ends_the_whole_group(run, heard, timeouts):
    family = FAMILY.replace(">&9;", f">&9; {timeouts.command()};")
    state = run({"run": family, "timeout": TIMEOUT}, max_attempts=1)
    assert state.escalation.kind == "transient"
    assert heard()
    assert not heard()


@pytest.mark.slow
def test_a_command_gets_the_chance_to_clean_up(run, tmp_path, timeouts):
    command = f"trap 'touch tidied; exit' TERM; ({timeouts.command()}; exec sleep 600) & wait"
    run({"run": command, "timeout": TIMEOUT}, max_attempts=1)
    assert (tmp_path / "tidied").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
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


SERVER = "exec 9>alive; sleep 600 >/dev/null 2>&1 &"


def test_what_a_rejected_attempt_left_running_is_ended(run, heard):
    assert run({"run": SERVER, "verify": "false"}, max_attempts=1).status == "blocked"
    assert not heard()


def test_what_was_left_running_serves_the_gates_and_ends_before_the_work_is_redone(
    run, heard, tmp_path, memory
):
    work = f"test -e seen || {{ {SERVER} echo $! > pid; }}"
    stages = {"run": work, "verify": "test -e seen || kill -0 $(cat pid)"}, {"run": "exit 65"}
    assert run(*stages).escalation.stage == "s2"
    (tmp_path / "seen").touch()

    fsm.rollback(memory, "r", "s1")
    run(*stages)

    assert not heard()


@pytest.mark.slow
def test_a_server_ends_with_a_run_that_has_a_workspace(heard, tmp_path, memory):
    server = {"name": "s", "run": SERVER.replace("alive", f"'{tmp_path}/alive'")}
    flow = json.dumps({"name": "w", "workspace": "git", "stages": [server]})
    shop = repository(tmp_path / "shop", {"flow.json": flow})

    assert fsm.run(load_workflow(shop / "flow.json"), memory).status == "done"
    assert not heard()


DETACHED = "exec 9>../alive; setsid -f sh -c 'echo up >&9; exec sleep 600' >/dev/null 2>&1"


def test_all_that_an_agent_has_started_ends_with_it(run, heard, tmp_path):
    program = StandIn(tmp_path / "agent").will(
        answers(), then=DETACHED.replace("echo up >&9; ", "")
    )

    assert run({"run": program.as_()}).status == "done"
    assert not heard()


@pytest.mark.slow
def test_all_that_an_agent_has_started_ends_with_its_driver(tmp_path, heard):
    program = StandIn(tmp_path / "agent").will(INIT, then=f"{DETACHED}; sleep 600")
    workflow_of(tmp_path, {"run": program.as_()})
    with subprocess.Popen([sys.executable, "-c", DRIVER], cwd=tmp_path) as driver:
        assert heard() == "up"
        driver.kill()
    assert not heard()


def test_a_command_that_closes_its_pipes_is_waited_for(run, tmp_path):
    run({"run": "exec >&- 2>&-; sleep 0.1; touch late"})
    assert (tmp_path / "late").exists()


CROWD = """
import resource, fsm, fsm.adapters as a
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
state = fsm.run(a.load_workflow("flow.json"), a.open_store("runs.db"))
assert state.status == "done", state.escalation
"""


@pytest.mark.slow
def test_300_commands_run_at_once_within_1024_descriptors(tmp_path):
    os.mkfifo(tmp_path / "arrived")
    os.mkfifo(tmp_path / "go")
    wait = "exec 8<>go 9<>arrived; echo >&9; read _ <&8; echo > $FSM_TASK"
    last = "exec 8<>go 9<>arrived; head -n 300 <&9 > lines; cat lines >&8"
    tasks = [{"name": f"t{n}", "run": wait, "output": f"t{n}", "timeout": 60} for n in range(300)]
    team = {"tasks": [*tasks, {"name": "last", "run": last, "timeout": 60}]}
    workflow_of(tmp_path, team, max_parallel=301, max_attempts=1)
    subprocess.run([sys.executable, "-c", CROWD], cwd=tmp_path, check=True)


# Each fork lives until the test closes the driver's stdin.
FORKS = """
import os, threading

def fork():
    if os.fork() == 0:
        os.read(0, 1)
        os._exit(0)

def while_the_command_runs(attempt):
    open("running").read()
    fork()
    print(flush=True)

def while_each_process_starts(attempt):
    def pipe(make=os.pipe):
        ends = make()
        forking = threading.Thread(target=fork)
        forking.start()
        forking.join(0.02)
        return ends
    os.pipe = pipe

def after_an_earlier_command(attempt):
    fork()

def say_when_running(attempt):
    open("running").read()
    print(flush=True)
"""


@pytest.mark.parametrize(
    ("before", "beside"),
    [
        ("true", "while_the_command_runs"),
        ({"call": "forks:while_each_process_starts"}, "say_when_running"),
        ({"call": "forks:after_an_earlier_command"}, "say_when_running"),
    ],
)
@pytest.mark.slow
def test_a_fork_keeps_neither_a_command_nor_its_lock_alive(tmp_path, heard, before, beside):
    written(tmp_path, FORKS, "forks.py")
    os.mkfifo(tmp_path / "running")
    command = {"run": "exec 9>alive; echo > running; sleep 600", "output": "out"}
    tasks = [command | {"name": "c"}, {"name": "p", "run": {"call": f"forks:{beside}"}}]
    workflow_of(tmp_path, {"run": "true"}, {"run": before}, {"tasks": tasks})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", DRIVER], cwd=tmp_path, **pipes) as driver:
        driver.stdout.readline()
        driver.kill()
        assert not heard()
        again = workflow_of(tmp_path, {"run": "echo > out", "output": "out", "timeout": 30})
        assert fsm.run(again, open_store("memory:")).stages["s1"].attempts == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_a_tool_that_makes_its_own_group_is_ended_too(tmp_path, heard, number):
    workflow_of(tmp_path, {"run": "exec 9>alive; timeout 600 sh -c 'echo on >&9; sleep 600'; true"})
    with subprocess.Popen([sys.executable, "-c", DRIVER], cwd=tmp_path) as driver:
        assert heard() == "on"
        driver.send_signal(number)
    assert not heard()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.slow
def test_the_sessions_that_a_command_has_started_die_with_its_driver(tmp_path, heard):
    inner = "setsid sh -c 'echo on >&9; sleep 600'; true"
    workflow_of(tmp_path, {"run": f'exec 9>alive; setsid sh -c "{inner}"; true'})
    with subprocess.Popen([sys.executable, "-c", DRIVER], cwd=tmp_path) as driver:
        assert heard() == "on"
        driver.kill()
    assert not heard()


@pytest.mark.slow
def test_a_server_that_a_finished_command_left_outlives_a_killed_driver(tmp_path, heard):
    os.mkfifo(tmp_path / "ask")
    server = {"run": "(read _ < ask; echo on > answer) >&- 2>&- & mkfifo answer"}
    workflow_of(tmp_path, server, {"run": "exec 9>alive; kill -KILL $PPID; sleep 600"})
    subprocess.run([sys.executable, "-c", DRIVER], cwd=tmp_path)
    assert not heard()
    asking = ["sh", "-c", "echo > ask; cat answer"]
    assert subprocess.check_output(asking, cwd=tmp_path, timeout=60) == b"on\n"


WORKER = """
import os, fsm, fsm.adapters as a
fsm.run(a.load_workflow("first.yaml"), a.open_store("memory:"))
if os.fork() == 0:
    fsm.run(a.load_workflow("flow.json"), a.open_store("memory:"))
os.wait()
input()
"""


@pytest.mark.slow
def test_a_forked_driver_has_a_guard_of_its_own(tmp_path, heard):
    written(tmp_path, "{name: first, stages: [{name: s, run: 'true'}]}", "first.yaml")
    workflow_of(tmp_path, {"run": "exec 9>alive; echo $PPID >&9; sleep 600"})
    with subprocess.Popen(
        [sys.executable, "-c", WORKER], cwd=tmp_path, stdin=subprocess.PIPE
    ) as top:
        os.kill(int(heard()), signal.SIGKILL)
        assert not heard()
        top.communicate(b"\n")
