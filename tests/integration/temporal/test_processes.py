"""The `fsm temporal` commands, with each worker a process of its own."""

import asyncio
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fsm.adapters import load_workflow
from fsm.ports.read import View
from support.command_line import FSM, execute, invoke
from support.temporal import shown


@pytest.fixture(autouse=True)
def folder(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "none.toml"))
    monkeypatch.setenv("TEMPORAL_ADDRESS", server.address)


@pytest.fixture
def start_worker():
    started = []

    def start(*options, **environment):
        command = [*FSM, "temporal", "worker", "flow.yaml", *options]
        with (log := Path(f"worker{len(started)}.log")).open("w") as stderr:
            started.append(subprocess.Popen(command, stderr=stderr, env=os.environ | environment))
        started[-1].log = log
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def fsm(*words, code=0):
    """In this process, as a new one takes seconds to start. A command needs a loop of its own."""
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(invoke, *words, code=code).result()
    return json.loads(done.stdout) if "--json" in words else done.stdout + done.stderr


def define(name, *stages):
    Path("flow.yaml").write_text(
        json.dumps({"name": name, "policy": {"wait": 0.1}, "stages": stages})
    )


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.05)


def test_an_escalation_is_answered_after_every_worker_was_restarted(name, server, start_worker):
    draft = {"name": "draft", "run": "echo once >> drafts; echo tides"}
    define(name, draft, {"name": "publish", "run": "exit 77"})
    workers = [start_worker(), start_worker()]
    words = "run", "flow.yaml", "--id", name, "--input", "to=web", "--address", server.address
    told = fsm("temporal", *words, code=3)
    assert "PERMISSION_REQUIRED" in told

    workers[0].kill()
    workers[1].terminate()
    assert [process.wait(30) for process in workers] == [-signal.SIGKILL, 0]
    define(name, draft, {"name": "publish", "run": "tr a-z A-Z"})
    start_worker()

    assert fsm("temporal", "status", name, "--json")["escalation"]["stage"] == "publish"
    assert "not waiting for an approval" in fsm("temporal", "resolve", name, "approve", code=1)
    example = next(line for line in told.splitlines() if "fsm temporal resolve" in line)
    assert server.address in example
    fsm(*shlex.split(example)[1:])
    state = fsm("temporal", "wait", name, "--json")
    assert state["outputs"] == {"draft": "tides\n", "publish": "TIDES\n"}
    assert Path("drafts").read_text() == "once\n"

    assert fsm("temporal", "save", name, "--json") == fsm("status", name, "--json") == state
    fsm("replay", name)
    assert "publish" in fsm("diagram", "--run", name)
    assert "publish" in fsm("report", name)


@pytest.mark.anyio
async def test_a_notice_holds_the_command_that_answers(name, server, start_worker):
    stage = {"name": "publish", "run": "true", "approval": "before"}
    flow = {"name": name, "stages": [stage], "notify": "cat > notice.new; mv notice.new notice"}
    Path("flow.yaml").write_text(json.dumps(flow))
    start_worker()
    fsm("temporal", "run", "flow.yaml", "--id", name, code=3)
    await until(Path("notice").exists)

    command = next(line for line in Path("notice").read_text().splitlines() if "resolve" in line)
    assert f"--address {server.address} --namespace default" in command
    fsm(*shlex.split(command)[1:], "--by", "Ada")
    fsm("temporal", "wait", name)
    fsm("temporal", "save", name)
    assert "answered by Ada" in fsm("log", name)


def test_a_held_rollback_waits_and_a_displaced_file_is_logged(name, start_worker):
    page = {"name": "page", "run": "echo $FSM_ATTEMPT > page.md", "output": "page.md"}
    define(name, page | {"approval": "after"})
    start_worker("--task-queue", f"{name}-queue")
    run = "temporal", "run", "flow.yaml", "--task-queue", f"{name}-queue"
    run_id = fsm(*run, "--detach").strip()
    fsm("temporal", "wait", run_id, code=3)
    Path("page.md").write_text("mended by a person")
    fsm("temporal", "rollback", run_id, "page", "--hold")
    assert "It is paused" in fsm("temporal", "wait", run_id, code=1)
    fsm(*run, "--id", run_id, code=3)
    state = fsm("temporal", "resolve", run_id, "accept", "--output-json", "[1]", "--json")
    assert state["outputs"] == {"page": [1]}
    assert "Saved" in fsm("temporal", "save", run_id)
    assert "mended by a person" in fsm("export", run_id)


def test_mistakes_are_named(name):
    define(name, {"name": "one", "run": "true"})
    assert fsm("temporal", "status", name, "--json", code=1)["error"]["type"] == "RunNotFoundError"
    assert "either" in fsm(
        "temporal", "resolve", name, "accept", "--output=", "--output-json=1", code=2
    )
    lost = execute("temporal", "worker", "flow.yaml", "--namespace", "nowhere", code=1)
    assert "nowhere" in lost.stderr
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert "cannot connect" in fsm("temporal", "status", name, "--address", address, code=1)
    define(name, {"name": "one"})
    assert "has no `run`" in fsm("temporal", "run", "flow.yaml", code=2)


def test_the_help_needs_no_extra_and_the_commands_name_it():
    program = (
        "import sys; sys.modules['temporalio'] = None; from fsm.adapters._cli import main; main()"
    )
    without = [sys.executable, "-c", program, "temporal"]
    assert "worker" in subprocess.check_output([*without, "--help"], text=True)
    told = subprocess.run([*without, "status", "r1"], capture_output=True, text=True).stderr
    assert told.startswith("Error: Temporal needs an extra")


LEDGER = """
import os, threading
from pathlib import Path

def work(attempt):
    with open("ledger", "a") as ledger:
        ledger.write(f"{attempt.run_id} {attempt.stage} {attempt.number} {os.getpid()}\\n")
    if "DOOMED" in os.environ and attempt.stage == "two":
        Path("stuck").touch()
        threading.Event().wait()
    return attempt.number
"""


@pytest.mark.anyio
async def test_two_workers_share_many_runs_and_one_is_killed(name, runs, memory, start_worker):
    stages, ids = ["one", "two", "three"], [f"{name}-{number}" for number in range(30)]
    Path("ledger_work.py").write_text(LEDGER)
    define(name, *({"name": stage, "run": {"call": "ledger_work:work"}} for stage in stages))
    workers = doomed, survivor = start_worker(DOOMED="1"), start_worker()
    await until(lambda: all("Working on" in process.log.read_text() for process in workers))

    flow = load_workflow("flow.yaml")
    starts = asyncio.gather(*(runs.start(flow, run_id=id, lost_after=10) for id in ids))
    await until(Path("stuck").exists)
    doomed.kill()
    await starts
    states = await asyncio.gather(*map(runs.wait, ids))

    executions, by_worker = defaultdict(list), defaultdict(int)
    for run_id, stage, number, pid in map(str.split, Path("ledger").read_text().splitlines()):
        executions[run_id, stage].append(int(number))
        by_worker[int(pid)] += 1
    assert by_worker.keys() == {doomed.pid, survivor.pid}
    crashes = 0
    for state in states:
        assert state.status == "done"
        await runs.save(state.run_id, memory)
        failed = [t for t in View.of(memory.read(state.run_id)).transitions if t.failure]
        assert all(t.failure.rule == "crash" for t in failed)
        crashes += len(failed)
        for stage in stages:
            # Each attempt ran at most once, none after the one that counts, and only after a crash.
            numbers, kept = executions[state.run_id, stage], state.outputs[stage]
            assert numbers == sorted(set(numbers))
            assert numbers[-1] == kept == 1 + sum(t.stage == stage for t in failed)
    assert crashes > 0


AGENT = """
import os
from pathlib import Path
import fsm

def note(line):
    with open("calls", "a") as calls:
        print(line, file=calls)

@fsm.step
def ask(turn):
    note(f"ask{turn}")

@fsm.effect(lookup=lambda: "refund" in Path("calls").read_text() or None)
def refund():
    note("refund")
    if os.environ.get("DIES"):
        os.kill(os.getpid(), 9)

def work(attempt):
    ask(1), ask(2), refund(), ask(3)
"""


def test_steps_and_effects_survive_the_loss_of_a_worker(name, start_worker):
    Path("agent.py").write_text(AGENT)
    define(name, {"name": "agent", "run": {"call": "agent:work"}})
    doomed = start_worker(DIES="1")
    fsm("temporal", "run", "flow.yaml", "--id", name, "--lost-after", "5", "--detach")
    assert doomed.wait(90) == -signal.SIGKILL

    start_worker()

    assert fsm("temporal", "wait", name, "--json")["stages"]["agent"]["attempts"] == 1
    assert Path("calls").read_text().split() == ["ask1", "ask2", "refund", "ask3"]


CHAT = """
import os
import fsm

def work(attempt):
    heard = []
    while text := fsm.receive("customer"):
        if text == os.environ.get("DIES_AT"):
            os.kill(os.getpid(), 9)
        heard.append(text)
        fsm.emit(text)
    return heard
"""


@pytest.mark.anyio
async def test_messages_and_a_watcher_survive_the_loss_of_a_worker(name, runs, start_worker):
    Path("chat.py").write_text(CHAT)
    define(name, {"name": "talk", "run": {"call": "chat:work"}})
    doomed = start_worker(DIES_AT="two")
    fsm("temporal", "run", "flow.yaml", "--id", name, "--lost-after", "5", "--detach")
    await until(lambda: "waits for a message on 'customer'" in fsm("temporal", "status", name))
    replies = shown(runs, name)
    fsm("temporal", "send", name, "customer", '"one"')
    assert (await anext(replies)).data == "one"
    fsm("temporal", "send", name, "customer", '"two"', "--id", "2")
    assert doomed.wait(90) == -signal.SIGKILL

    start_worker()
    fsm("temporal", "send", name, "customer", '"two"', "--id", "2")
    await runs.send(name, "customer", "")

    showing = ["one"]
    async for event in replies:
        showing = [] if event.type == "restart" else [*showing, event.data]
    assert showing == (await runs.load(name)).outputs["talk"] == ["one", "two"]


@pytest.mark.anyio
async def test_items_spread_over_two_workers(name, runs, start_worker):
    work = {"name": "work", "run": 'echo "$FSM_ITEM $WORKER"'}
    Path("child.json").write_text(json.dumps({"name": "child", "stages": [work]}))
    define(
        name,
        {"name": "plan", "run": "seq 40"},
        work | {"each": "plan"},
        {"name": "children", "each": "plan", "run": {"workflow": "child.json"}},
    )
    workers = start_worker(WORKER="a"), start_worker(WORKER="b")
    await until(lambda: all("Working on" in process.log.read_text() for process in workers))

    state = await runs.wait(await runs.start(load_workflow("flow.yaml"), run_id=name))

    for outputs in state.outputs["work"], [child["work"] for child in state.outputs["children"]]:
        items, by = zip(*map(str.split, outputs), strict=True)
        assert list(map(int, items)) == list(range(1, 41))
        assert set(by) == {"a", "b"}
