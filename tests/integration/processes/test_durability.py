"""What must hold when real processes are killed, race each other, and meet real servers."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from support.command_line import Turnstile, execute, finished, lines_in, started, write_workflow
from support.http import Reply, serve

RUN = "run", "flow.json", "--id", "r", "--json"


@pytest.fixture(params=["runs.db", "yaml:runs"], autouse=True)
def store(request, monkeypatch):
    monkeypatch.setenv("FSM_STORE", request.param)


def kill_at(turnstile):
    with started(*RUN) as process, turnstile.reached():
        process.kill()
        process.wait()


def test_a_stage_that_is_killed_every_time_executes_three_times_and_is_blocked():
    turnstile = Turnstile()
    write_workflow({"name": "work", "run": f"echo $FSM_ATTEMPT >> ran; {turnstile.command}"})
    for _ in range(3):
        kill_at(turnstile)
    for _ in range(2):
        state = json.loads(execute(*RUN, code=4).stdout)
        assert state["stages"]["work"]["state"] == "BLOCKED"
        assert state["escalation"]["signal"] == "ATTEMPTS_EXHAUSTED"
    assert lines_in("ran") == ["1", "2", "3"]


def test_a_kill_during_a_review_does_not_redo_the_work():
    turnstile = Turnstile()
    review = {"name": "editor", "run": f"echo review >> ran; {turnstile.command}"}
    work = {"run": "echo work >> ran; echo draft", "verify": ["echo check >> ran"]}
    write_workflow({"name": "write", **work, "reviews": [review]})
    kill_at(turnstile)
    with started("resume", "r", "--json") as process:
        with turnstile.reached():
            pass
        state = json.loads(finished(process, 0).stdout)
    assert lines_in("ran") == ["work", "check", "review", "review"]
    assert state["outputs"] == {"write": "draft\n"}
    assert state["stages"]["write"]["attempts"] == 1


def test_a_second_process_on_the_same_run_executes_nothing_and_exits_6():
    turnstile = Turnstile()
    write_workflow({"name": "work", "run": f"echo work >> ran; {turnstile.command}"})
    with started(*RUN) as first:
        with turnstile.reached():
            assert json.loads(execute(*RUN, code=6).stdout)["error"]["type"] == "RunBusyError"
            assert "is busy" in execute("resolve", "r", "retry", code=6).stderr
            assert json.loads(execute("status", "r", "--json").stdout)["status"] == "running"
        finished(first, 0)
    assert lines_in("ran") == ["work"]


def test_a_403_makes_one_request(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve(Reply(403)) as server:
        script = f"import urllib.request; urllib.request.urlopen({server.url!r})"
        write_workflow({"name": "fetch", "run": shlex.join([sys.executable, "-c", script])})
        for _ in range(2):
            escalation = json.loads(execute(*RUN, code=3).stdout)["escalation"]
        assert server.count == 1
    assert (escalation["kind"], escalation["signal"]) == ("permission", "PERMISSION_REQUIRED")


def test_after_a_failure_in_stage_3_stages_1_and_2_never_run_again():
    write_workflow(
        {"name": "one", "run": "echo one >> ran"},
        {"name": "two", "run": "echo two >> ran"},
        {"name": "three", "run": "echo three >> ran; test -e mended || exit 75"},
    )
    execute(*RUN, code=4)
    Path("mended").touch()
    execute("resolve", "r", "retry")
    execute("resume", "r")
    assert lines_in("ran") == ["one", "two", *["three"] * 4]
