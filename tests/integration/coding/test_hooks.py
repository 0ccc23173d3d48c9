"""Sessions of the real programs under `fsm init --hooks`, with a scripted model."""

import json
import re
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest

from fsm.adapters import open_store
from support.coding_models import TOKENS, Error, Shell, Tool
from support.command_line import PATIENCE, invoke, invoke_json, lines_in
from support.console import serving
from support.hooks import runs

PRINT = {
    "claude": ["--print", "--output-format", "stream-json", "--verbose", "--allowedTools", "Bash"],
    "codex": ["exec", "--sandbox", "workspace-write", "--json"],
}
RESUME = {"claude": ["--continue"], "codex": ["resume", "--last", "-"]}
COST = {"claude": 0.0045, "codex": 0.00225}  # of one answer, at the models' list prices
PLAN = """\
  - name: plan
    instructions: Write a plan.
    verify: [{sections: [Steps]}]
"""

both = pytest.mark.parametrize("name", PRINT)


@pytest.fixture
def start(name, model, repository, monkeypatch):
    """Starts the program with a prompt, in a project whose one test fails."""
    monkeypatch.chdir(repository)
    Path("total.py").write_text("total = max([2, 3])\n")
    check = f"{shlex.quote(sys.executable)} -Bc 'from total import *; assert total == 5, total'"
    Path("Makefile").write_text(f"test:\n\t@{check}\n")
    invoke("init", "--hooks")
    if name == "codex":
        trust_hooks(model.bin.with_name("home") / ".codex/config.toml")
    processes = []

    def start(prompt, *words):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes.append(process := subprocess.Popen([name, *PRINT[name], *words], **pipes))
        with process.stdin:
            process.stdin.write(prompt.encode())
        return process

    yield start
    for process in processes:
        with process:
            process.kill()


def trust_hooks(config):
    """As a user does with /hooks."""
    with config.open("a") as settings:
        print(f'[projects."{Path.cwd()}"]\ntrust_level = "trusted"', file=settings, flush=True)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(["codex", "app-server"], text=True, **pipes) as server:
            hello = {"clientInfo": {"name": "test", "version": "1"}}
            for request in (
                {"id": 1, "method": "initialize", "params": hello},
                {"id": 2, "method": "hooks/list", "params": {"cwds": [str(Path.cwd())]}},
            ):
                print(json.dumps(request), file=server.stdin, flush=True)
            listed = next(line for line in map(json.loads, server.stdout) if line.get("id") == 2)
        for hook in listed["result"]["data"][0]["hooks"]:
            settings.write(f'[hooks.state."{hook["key"]}"]\n')
            settings.write(f'trusted_hash = "{hook["currentHash"]}"\n')


def printed(process):
    text = process.stdout.read().decode()
    assert process.wait(PATIENCE) == 0, text
    return text


def total(value):
    return Shell(f"echo 'total = {value}' > total.py")


@both
def test_a_false_done_is_sent_back_through_a_kill_until_a_person_is_asked(name, model, start):
    workflow = Path("workflow.yaml")
    workflow.write_text(workflow.read_text().replace("stages:\n", f"stages:\n{PLAN}"))
    hanging = threading.Event()
    model.replies += "I did all the stages.", "# Steps\nAdd the prices up.", total(41), "All done!"
    model.replies += [lambda: hanging.set() or (first.wait() and "Nobody hears this.")]
    first = start("Mend the total.")
    assert hanging.wait(5 * PATIENCE)
    first.kill()
    first.wait()
    model.replies += total(42), "Done now!", Shell("fsm resolve r1 accept"), "Really done!"

    shown = printed(start("Go on.", *RESUME[name]))

    assert "Write a plan." in model.asked(0) and "missing sections: Steps" in model.asked(1)
    assert "Approach: direct" in model.asked(2) and "Approach: direct" not in model.asked(1)
    assert "AssertionError: 41" in model.asked(4) and "Approach: careful" in model.asked(4)
    assert "AssertionError: 42" in model.asked(7) and "Approach: rethink" in model.asked(7)
    assert "Only a person may run" in model.asked(8) and len(model.requests) == 9
    assert name == "codex" or "ATTEMPTS_EXHAUSTED" in shown  # only Codex's own screen shows it
    [run] = runs()
    assert (run["status"], run["stages"]["work"]["attempts"]) == ("blocked", 3)
    with open_store(".fsm/runs.db") as store, serving(store) as address:
        page = httpx.get(f"{address}answer", params={"id": run["run_id"]}, trust_env=False)
    assert "AssertionError: 42" in page.text

    model.replies += total(5), "It is the sum."
    printed(start("Use the sum.", *RESUME[name]))

    [run] = runs()
    assert (run["status"], run["outputs"]["work"]) == ("done", "It is the sum.")
    assert (run["cost"], run["tokens"]) == (pytest.approx(10 * COST[name]), 10 * TOKENS)
    assert invoke_json("list")[0]["cost"] == run["cost"]
    assert "AssertionError: 41" in invoke("report", run["run_id"]).stdout
    invoke("replay", run["run_id"])


@both
def test_a_loop_is_stopped_at_its_third_call_but_not_edits_between_tests(name, model, start):
    test = Shell("echo ran >> calls.log; make test")
    model.replies += total(1), test, total("1 * 1"), test, total("1 + 0"), *[test] * 4, "Stuck."

    printed(start("Mend the total."))

    assert len(lines_in("calls.log")) == 2 + 3
    assert len(model.requests) == {"claude": 8, "codex": 10}[name]  # Codex's calls are denied
    assert runs()[0]["escalation"]["signal"] == "LOOP_DETECTED"


@both
def test_a_permission_error_is_not_retried(name, model, start):
    deploy = Shell("echo ran >> calls.log; ./total.py")
    model.replies += deploy, deploy, "I may not."

    printed(start("Run it."))

    assert lines_in("calls.log") == ["ran"]
    assert runs()[0]["escalation"]["signal"] == "PERMISSION_REQUIRED"


@both
def test_a_sub_agent_is_stopped_alone_and_its_use_is_counted(name, model, start):
    def wait():
        asked = "".join(map(model.asked, range(len(model.requests))))
        started = re.findall('agent_id":"(.*?)"', asked)
        return Tool("multi_agent_v1.wait_agent", {"targets": started[:1]})

    delegate = {
        "claude": [Tool("Agent", {"description": "Look", "prompt": "Look round."})],
        "codex": [Tool("multi_agent_v1.spawn_agent", {"message": "Look round."}), wait],
    }
    model.scripts["Look round."] = [*[Shell("echo ran >> calls.log")] * 4, "I am stuck."]
    model.scripts["Mend the total."] = [*delegate[name], total(5), "Mended."]

    printed(start("Mend the total."))

    [run] = runs()
    assert len(lines_in("calls.log")) == 3
    assert (run["status"], run["stages"]["work"]["attempts"]) == ("done", 1)
    assert run["tokens"] == len(model.requests) * TOKENS


@both
def test_a_compacted_session_is_told_its_stage_again(name, model, start):
    model.replies += total(41), "All done!", Error(400, "invalid_request_error", "It broke off.")
    start("Mend the total.").stdout.read()
    Path("total.py").write_text("total = 5")
    model.replies += "<summary>Nothing of note.</summary>", "Mended."
    if name == "claude":
        printed(start("/compact", *RESUME[name]))
    small = {"claude": [], "codex": ["-c", "model_auto_compact_token_limit=1000"]}

    printed(start("Go on.", *small[name], *RESUME[name]))

    assert "All done!" not in model.asked()
    assert all(told in model.asked() for told in ("AssertionError: 41", '"Mend the total."'))
    [run] = runs()
    assert (run["status"], run["stages"]["work"]["attempts"]) == ("done", 2)
