import json
import re
import signal
import time
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
from fsm.adapters._cli import running
from fsm.adapters._cli.live import Row
from support.command_line import invoke, invoke_json, lines_in, offered, write_workflow

RUN = "run", "flow.json", "--id", "r"


def calling(source, tmp_path):
    """A handler in a module whose name no other test has imported."""
    Path(f"{tmp_path.name}.py").write_text(f"import os, sys\ndef work(attempt):\n    {source}\n")
    return {"call": f"{tmp_path.name}:work"}


@pytest.mark.parametrize("file", ["workflow.yaml", "new folder/flow.json"])
def test_the_starter_runs_at_once_and_shows_both_kinds_of_retry(file, clock):
    assert "run" in offered(invoke("init", file).stdout)
    assert "is valid: workflow 'tides', 2 stages" in invoke("check", file).stdout
    result = invoke("run", file)
    assert "[fetch] transient failure" in result.stderr
    assert "[write] attempt 2 (sourced), tactic constrain" in result.stderr
    assert "[fetch] attempt 1\n" in result.stderr  # its approach has no name
    assert "The harbour's tide table." in result.stdout
    assert len(clock.waits) == 1


def test_init_never_overwrites():
    assert invoke_json("init") == {"file": "workflow.yaml"}
    Path("workflow.yaml").write_text("mine")
    assert "already exists" in invoke("init", code=1).stderr
    assert Path("workflow.yaml").read_text() == "mine"


def test_check_runs_nothing_and_prints_the_schema():
    write_workflow({"name": "a", "run": "touch ran"})
    assert invoke_json("check", "flow.json") == {"valid": True, "name": "flow", "stages": ["a"]}
    assert list(Path().iterdir()) == [Path("flow.json")]
    assert "$schema" in json.loads(invoke("check", "--schema").stdout)


def test_json_is_the_run_state_and_progress_goes_to_stderr(tmp_path):
    write_workflow({"name": "a", "run": calling("print('noise'); return attempt.inputs", tmp_path)})
    inputs = "--input", "text=a=1", "--input", "n=2", "--input", "data:=[1, null]"
    result = invoke(*RUN, *inputs, "--json")
    stage = {
        "state": "DONE",
        "outcome": "passed",
        "attempts": 1,
        "score": None,
        "cost": 0,
        "tokens": 0,
    }
    assert json.loads(result.stdout) == {
        "run_id": "r",
        "status": "done",
        "outputs": {"a": {"text": "a=1", "n": "2", "data": [1, None]}},
        "escalation": None,
        "cost": 0,
        "tokens": 0,
        "activity": None,
        "wakes_at": None,
        "stages": {"a": {**stage, "forks": {}, "tasks": {}, "stages": {}}},
    }
    assert "noise\n[a] passed" in result.stderr
    assert invoke_json("status", "r") == invoke_json("resume", "r") == json.loads(result.stdout)


@pytest.mark.parametrize(
    ("command", "code", "status"), [("exit 77", 3, "escalated"), ("exit 75", 4, "blocked")]
)
def test_the_exit_code_says_how_the_run_rests(command, code, status):
    write_workflow({"name": "a", "run": command})
    assert invoke_json(*RUN, code=code)["status"] == status
    invoke("resolve", "r", "abort")
    assert offered(invoke("resume", "r", code=5).stdout) == {}


def test_resume_finds_the_file_from_another_folder_as_it_is_now(tmp_path, monkeypatch):
    monkeypatch.setenv("FSM_STORE", str(tmp_path / "runs.db"))
    write_workflow({"name": "a", "run": "exit 1"})
    invoke(*RUN, code=3)
    write_workflow({"name": "a", "run": "echo mended > ran"})
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    invoke("resolve", "r", "retry")
    invoke("resume", "r")
    assert lines_in(tmp_path / "ran") == ["mended"]


def test_resume_says_what_to_do_without_the_file():
    write_workflow({"name": "a", "run": "exit 1"})
    invoke(*RUN, code=3)
    Path("flow.json").unlink()
    assert "fsm run FILE --id r" in invoke("resume", "r", code=2).stderr


def test_a_run_from_python_is_resumed_by_its_program():
    with open_store(".fsm/runs.db") as store:
        fsm.run(fsm.Workflow("w", [fsm.Stage("a", str, approval="before")]), store, run_id="r")
    assert "by running its program again" in invoke("status", "r").stdout
    assert "run that program again" in invoke("resume", "r", code=1).stderr


@pytest.mark.parametrize(
    ("source", "code", "told"),
    [
        ("raise KeyboardInterrupt", 130, "Ctrl-C"),
        (f"os.kill(os.getpid(), {signal.SIGTERM:d})", 143, "SIGTERM"),
        ("sys.exit(0)", 1, "sys.exit(0)"),
    ],
)
def test_an_interrupted_run_never_exits_0(source, code, told, tmp_path):
    write_workflow({"name": "a", "run": calling(source, tmp_path)})
    result = invoke(*RUN, code=code)
    assert told in result.stderr
    assert offered(result.stdout) == {"resume": "fsm resume r"}


def test_under_nohup_a_hangup_is_ignored(tmp_path):
    write_workflow(
        {"name": "a", "run": calling(f"os.kill(os.getpid(), {signal.SIGHUP:d})", tmp_path)}
    )
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert invoke_json(*RUN)["status"] == "done"
    finally:
        signal.signal(signal.SIGHUP, before)


def test_a_live_row_counts_work_up_and_a_wait_down_to_zero():
    earlier = time.monotonic() - 1000
    assert str(Row("waiting", wait=5, since=earlier)) == "waiting 0.0s"
    assert re.fullmatch(r"working for 10\d\ds", str(Row("working", since=earlier)))


def test_a_long_output_or_reason_is_cut_and_an_empty_output_left_out():
    write_workflow({"name": "a", "run": "seq 100"})
    assert invoke("run", "flow.json").stdout.endswith("  20\n  ... (--json gives all of it)\n")
    write_workflow({"name": "a", "run": "true"})
    assert "Output" not in invoke("run", "flow.json").stdout
    write_workflow({"name": "a", "run": "seq 200 >&2; exit 1"})
    assert max(map(len, invoke("run", "flow.json", code=3).stderr.splitlines())) < 240


@pytest.mark.parametrize("live", [False, True])
def test_progress_tells_of_teams_ratings_revisions_and_waits(live, monkeypatch, clock):
    monkeypatch.setattr(running, "_on_a_terminal", lambda: live)
    rate = """echo '{"F": 60, "C": 90, "L": 90}'"""
    tasks = [
        {"name": "[red]x", "run": "test $FSM_ATTEMPT = 2 || exit 75"},
        {"name": "y", "run": "echo y", "rate": rate},
    ]
    write_workflow({"name": "t", "tasks": tasks}, wait=5, revise_yellow=True)
    result = invoke(*RUN)
    for line in (
        "[t] the team starts",
        "[t/[red]x] waiting 5.",
        "[t/y] attempt 1, revision 1, tactic add_detail",
        "[t/y] rated 60 (YELLOW)",
        "[t] passed, score 60",
    ):
        assert line in result.stderr
    assert "    [red]x  DONE" in result.stdout


@pytest.mark.parametrize("live", [False, True])
def test_a_resumed_wait_is_shown(live, monkeypatch, clock):
    def interrupt(*_):
        raise KeyboardInterrupt

    write_workflow({"name": "a", "run": "test $FSM_ATTEMPT = 2 || exit 75"}, wait=100)
    with monkeypatch.context() as patch:
        patch.setattr(clock, "time_to", interrupt)
        invoke(*RUN, code=130)
    clock.advance(90)
    monkeypatch.setattr(running, "_on_a_terminal", lambda: live)
    assert "a waits to try again at " in invoke("resume", "r").stderr
