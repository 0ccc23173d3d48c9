"""`fsm mcp` as a real process, with the SDK's own client."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

import fsm
from fsm.adapters import open_store
from support.pages import blocks

FSM = [sys.executable, "-m", "fsm.adapters._cli"]
HANDLERS = """
import atexit, os, subprocess, sys, time
from pathlib import Path

import fsm

print("noise on import")
atexit.register(print, "noise at exit")

def count(attempt):
    with open("executions", "a") as file:
        file.write(f"{os.getpid()}\\n")

def held(attempt):
    count(attempt)
    while not Path("go").exists():
        time.sleep(0.01)
    return True

def noisy(attempt):
    print("noise from print")
    os.write(1, b"noise from C\\n")
    subprocess.run(["echo", "noise from a child"])
    return "caf\\xe9 \\ud800" + sys.stdin.read()

def exits_once(attempt):
    count(attempt)
    if len(Path("executions").read_text().split()) == 1:
        sys.exit(3)
    return "second time"
"""
HELD_GATE = [{"name": "draft", "verify": [{"call": "handlers:held"}]}]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("handlers.py").write_text(HANDLERS)


@pytest.fixture
def anyio_backend():
    return "asyncio"


def write(stages, name="flow"):
    Path("flow.json").write_text(
        json.dumps({"name": name, "policy": {"wait": 0}, "stages": stages})
    )


class Agent:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        reply = await self.client.call_tool(tool, {"run_id": "r", **arguments})
        assert not reply.is_error, reply.content
        assert json.loads(reply.content[0].text) == reply.structured_content
        return reply.structured_content

    async def refused(self, tool, **arguments):
        reply = await self.client.call_tool(tool, {"run_id": "r", **arguments})
        assert reply.is_error
        return reply.content[0].text

    async def submit(self, answer, output):
        return await self("submit", action=answer["work"][0]["action"], output=output)

    async def settled(self):
        while not (answer := await self("next"))["work"] and answer["status"] == "running":
            pass
        return answer


@asynccontextmanager
async def connected(patience=20, **options):
    words = [*FSM[1:], "mcp", "flow.json", "--store", "runs.db", "--patience", str(patience)]
    async with Client(StdioServerParameters(command=FSM[0], args=words), **options) as client:
        yield Agent(client)


def executions():
    return Path("executions").read_text().split() if Path("executions").exists() else []


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def log():
    with open_store("runs.db") as store:
        return [json.loads(line) for line in store.read("r")]


def rules():
    return [step["rule"] for event in log() for step in event["steps"]]


def is_free():
    try:
        with open_store("runs.db") as store, store.hold("r"):
            return True
    except fsm.RunBusyError:
        return False


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_agent_does_its_stages_and_the_server_the_rest_across_a_restart(mode):
    write(
        [
            {"name": "gather", "run": "echo facts"},
            {"name": "draft", "verify": ["grep -q Sources"]},
            {"name": "publish", "run": "cat"},
        ]
    )
    async with connected(mode=mode) as agent:
        first = await agent("start", inputs={"topic": "tides"})
        assert first["outputs"] == {"gather": "facts\n"}
        assert first["work"][0]["inputs"] == {"topic": "tides"}
        second = await agent.submit(first, "no references")
        [work] = second["work"]
        assert (work["stage"], work["number"], work["approach"]) == ("draft", 2, "B")
        assert "Sources" in work["feedback"]
    async with connected(mode=mode) as agent:
        before = log()
        assert (await agent("next"))["work"] == [work]
        assert log() == before
        last = await agent.submit(second, '{"Sources": 1}')
    assert (last["status"], last["outputs"]["publish"]) == ("done", '{"Sources": 1}')
    assert last["outputs"]["draft"] == '{"Sources": 1}'  # text stays text


@pytest.mark.anyio
async def test_failures_are_classified_and_only_a_person_answers_an_escalation():
    write([{"name": "draft"}])
    async with connected() as agent:
        listed = await agent.client.list_tools()
        assert " ".join(t.name for t in listed.tools) == "start next submit fail status review read"
        answer = await agent("start", inputs=None)
        for failure in {"error": "503 Service Unavailable"}, {"error": "no luck", "kind": "logic"}:
            answer = await agent("fail", action=answer["work"][0]["action"], **failure)
        [work] = answer["work"]
        assert [setback["kind"] for setback in work["history"]] == ["transient", "logic"]
        answer = await agent("fail", action=work["action"], error="HTTP 403 Forbidden")
        assert (answer["status"], answer["work"]) == ("escalated", [])
        assert "PERMISSION_REQUIRED" in answer["escalation"]["message"]

        before = log()
        assert "no tool" in await agent.refused("resolve", choice="skip")
        assert "not open" in await agent.refused("submit", action=work["action"], output="x")
        assert "other inputs" in await agent.refused("start", inputs={"a": 1})
        assert (await agent("start"))["status"] == (await agent("next"))["status"] == "escalated"
        assert log() == before

        with open_store("runs.db") as store:
            fsm.resolve(store, "r", "retry", note="you have access now")
        answer = await agent("next")
        assert "you have access now" in answer["work"][0]["feedback"]
        assert (await agent.submit(answer, None))["outputs"] == {"draft": None}


@pytest.mark.anyio
async def test_wrong_calls_are_refused_and_change_nothing():
    write([{"name": "draft"}])
    with open_store("runs.db") as store:
        other = fsm.Workflow("other", [fsm.Stage("draft")])
        fsm.Stepper(other, store, run_id="theirs")
        before = store.list()
        async with connected() as agent:
            for tool, arguments, cause in [
                ("next", {}, "no run 'r'"),
                ("status", {}, "no run 'r'"),
                ("submit", {"action": "a1", "output": 1}, "no run 'r'"),
                ("submit", {"action": "a1"}, "'output' is a required"),
                ("submit", {"action": "a1", "output": 1, "passed": True}, "'passed'"),
                ("fail", {"action": "a1", "error": "x", "kind": "fine"}, "kind: 'fine'"),
                ("start", {"run_id": "a\nb"}, "control characters"),
                ("start", {"inputs": "tides"}, "inputs:"),
                ("start", {"run_id": "theirs"}, "workflow 'other'"),
                ("next", {"run_id": "theirs"}, "workflow 'other'"),
            ]:
                assert cause in await agent.refused(tool, **arguments)
            assert store.list() == before
            assert (await agent("start", run_id=None))["run_id"] not in ("r", "theirs")


@pytest.mark.anyio
async def test_a_slow_gate_is_run_once_by_one_server_and_never_reported_by_the_agent():
    write(HELD_GATE)
    async with connected(patience=0.05) as agent, connected() as rival:
        answer = await agent.submit(await agent("start"), "text")
        assert (answer["work"], answer["server_work"][0]["role"]) == ([], "check")
        gate = log()[-1]["steps"][-1]["set"]["action"]["id"]
        assert "server's own" in await agent.refused("submit", action=gate, output=[True])
        assert "server's own" in await agent.refused("fail", action=gate, error="x")
        assert "busy" in await rival.refused("next")
        assert (await rival("status"))["stages"]["draft"]["state"] == "VERIFYING"
        Path("go").touch()
        assert (await agent.settled())["status"] == (await rival("next"))["status"] == "done"
    assert len(executions()) == 1


@pytest.mark.anyio
async def test_a_cancelled_call_does_not_stop_the_gate():
    write(HELD_GATE)
    async with connected() as agent:
        call = asyncio.create_task(agent.submit(await agent("start"), "text"))
        await until(executions)
        call.cancel()
        await agent("status")
        Path("go").touch()
        assert (await agent.settled())["status"] == "done"
    assert len(executions()) == 1


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("ending", "rule"),
    [
        (signal.SIGKILL, "gate_retry_after_wait"),
        (signal.SIGTERM, "gate_interrupted"),
        (None, "gate_interrupted"),
    ],
)
async def test_a_gate_that_was_open_when_the_server_ended_gets_the_same_output(ending, rule):
    write(HELD_GATE)
    async with connected(patience=0.05) as agent:
        await agent.submit(await agent("start"), "text")
        await until(executions)
        if ending:
            os.kill(int(executions()[0]), ending)
            await until(is_free)
    Path("go").touch()
    async with connected() as agent:
        answer = await agent("next")
    assert (answer["outputs"], answer["stages"]["draft"]["attempts"]) == ({"draft": "text"}, 1)
    assert rule in rules()
    assert len(executions()) == 2


@pytest.mark.anyio
async def test_in_a_team_a_kill_loses_the_servers_task_and_keeps_the_agents():
    pay = {"name": "pay", "run": {"call": "handlers:held"}, "idempotent": False}
    write([{"name": "team", "tasks": [pay, {"name": "a"}, {"name": "b"}]}])
    async with connected() as agent:
        answer = await agent("start")
        assert [work["task"] for work in answer["work"]] == ["a", "b"]
        answer = await agent.submit(answer, "from a")
        await until(executions)
        os.kill(int(executions()[0]), signal.SIGKILL)
        await until(is_free)
    async with connected() as agent:
        answer = await agent.submit(answer, "from b")
    tasks = answer["stages"]["team"]["tasks"]
    assert [task["outcome"] for task in tasks.values()] == [None, "passed", "passed"]
    assert answer["escalation"]["signal"] == "OUTCOME_UNKNOWN"
    assert len(executions()) == 1


@pytest.mark.anyio
async def test_overdue_work_times_out_and_the_server_runs_the_fallback():
    cached = {"name": "cached", "run": {"call": "handlers:count"}}
    write([{"name": "draft", "timeout": 1, "max_attempts": 1, "fallbacks": [cached]}])
    async with connected() as agent:
        answer = await agent("start")
        while answer["status"] == "running":
            await asyncio.sleep(0.1)
            answer = await agent("next")
    assert answer["stages"]["draft"]["outcome"] == "degraded"
    assert len(executions()) == 1


@pytest.mark.anyio
async def test_a_handler_that_exits_pauses_its_run_and_not_the_server():
    write([{"name": "work", "run": {"call": "handlers:exits_once"}}])
    async with connected() as agent:
        assert (await agent("start"))["server_trouble"] == "SystemExit: 3"
        answer = await agent("next")
    assert (answer["outputs"], answer["server_trouble"]) == ({"work": "second time"}, None)


def test_stdout_carries_the_protocol_and_nothing_else():
    write([{"name": "work", "run": {"call": "handlers:noisy"}}])
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    with subprocess.Popen([*FSM, "mcp", "flow.json"], env=ascii_only, **pipes) as server:
        for message in [
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": {"name": "start"}},
        ]:
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()
            if "id" in message:
                reply = json.loads(server.stdout.readline())
        rest, noise = server.communicate()
    assert reply["result"]["structuredContent"]["outputs"] == {"work": "café ?"}
    assert (rest, noise.count(b"noise"), server.returncode) == (b"", 5, 0)


def test_a_missing_extra_is_named():
    program = "import sys; sys.modules['mcp'] = None; from fsm.adapters._cli import main; main()"
    ended = subprocess.run(
        [sys.executable, "-c", program, "mcp", "flow.json"], capture_output=True, text=True
    )
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "recovery-fsm[mcp]" in ended.stderr


@pytest.mark.anyio
async def test_the_page(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    Path("workflow.yaml").write_text(*blocks("hooks.md", "yaml"))
    Path("Makefile").write_text("test:\n\ttrue\n")
    [configuration] = blocks("hooks.md", "json")
    servers = json.loads(configuration.replace("/project", str(Path.cwd())))["mcpServers"]
    drafts = ["Just do it.", "# Steps\nAdd a cart.\n# Risks\nPrices are in cents.", "Built."]

    async with Client(StdioServerParameters(**servers["ticket"])) as client:

        async def work_after(tool):
            reply = await client.call_tool(tool, {"run_id": "r1"})
            while work := reply.structured_content["work"]:
                done = {"run_id": "r1", "action": work[0]["action"], "output": drafts.pop(0)}
                reply = await client.call_tool("submit", done)
            return reply.structured_content["status"]

        assert await work_after("start") == "escalated"
        subprocess.run(["fsm", "resolve", "r1", "approve", "--store", "runs.db"], check=True)
        assert await work_after("next") == "done"

    assert not drafts


@pytest.mark.anyio
async def test_bytes_reach_the_agent_as_tagged_base64():
    Path("painter.py").write_text('def draw(attempt):\n    return b"\\xff\\0"\n')
    write([{"name": "draw", "run": {"call": "painter:draw"}}, {"name": "describe"}])
    async with connected() as agent:
        await agent("start", inputs={})
        assert list((await agent.settled())["outputs"]["draw"].values()) == ["/wA="]
