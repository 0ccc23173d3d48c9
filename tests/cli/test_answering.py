import re
from pathlib import Path

import pytest

import fsm
from fsm.adapters._advice import next_steps, store_words
from fsm.ports.read import view
from support.command_line import invoke, invoke_json, offered, paste, write_workflow

RUN = "run", "flow.json", "--id", "r"
ONCE = "test -e failed || { touch failed; exit 77; }"

RESTING = {
    "no output": {"run": ONCE},
    "a rejected output": {"run": "echo x", "verify": [ONCE.replace("77", "1")], "max_attempts": 1},
    "an output file": {"run": f"echo x > out; {ONCE}", "output": "out"},
    "a broken gate": {"run": "echo x", "verify": [ONCE]},
    "a task": {"tasks": [{"name": "it's mine", "run": ONCE}, {"name": "b", "run": "true"}]},
}
OUTCOMES = {"retry": "passed", "accept": "accepted", "skip": "skipped"}


def rest(stage, *words):
    write_workflow({"name": "a", **stage}, {"name": "last", "run": "true"})
    code = 4 if "max_attempts" in stage else 3
    return invoke("run", "flow.json", *words, code=code).stdout


@pytest.mark.parametrize("answer", OUTCOMES)
@pytest.mark.parametrize("case", RESTING)
def test_each_printed_answer_works_once(case, answer):
    commands = offered(rest(RESTING[case], "--id", "-my run", "--store", "yaml:my runs"))
    assert list(commands) == ["retry", "accept", "skip", "abort", "resume"]
    assert ("--output" in commands["accept"]) == (case in ("no output", "a task"))
    assert offered(paste(commands[answer]).stdout) == {"resume": commands["resume"]}
    paste(commands[answer], code=1)
    outcome = "degraded" if case == "a task" and answer != "retry" else OUTCOMES[answer]
    assert re.search(rf"\n  a +DONE +{outcome}", paste(commands["resume"]).stdout)


def test_a_resting_run_says_what_happened_what_was_tried_and_what_is_needed():
    message = rest({"run": "echo 'HTTP 403 Forbidden' >&2; exit 1"}, "--id", "r")
    for part in "What happened", "HTTP 403 Forbidden", "What was tried", "What is needed":
        assert part in message
    escalation = invoke_json("status", "r")["escalation"]["id"]
    assert offered(message)["retry"] == f"fsm resolve r retry --escalation {escalation}"
    assert invoke("status", "r").stdout == message


def test_an_answer_only_records():
    commands = offered(rest({"run": "touch ran", "approval": "before"}))
    commands = offered(paste(offered(paste(commands["retry"]).stdout)["resume"], code=3).stdout)
    assert "is paused" in paste(commands["approve"]).stdout
    assert not Path("ran").exists()
    paste(commands["resume"])
    assert Path("ran").exists()


def test_a_retry_carries_its_note_and_inputs():
    rest({"run": f'{ONCE}; echo "$FSM_FEEDBACK"; cat "$FSM_CONTEXT"'}, "--id", "r")
    invoke("resolve", "r", "retry", "--note", "use the mirror", "--input", "host=ebb")
    output = invoke_json("resume", "r")["outputs"]["a"]
    assert "use the mirror" in output
    assert '"ebb"' in output


@pytest.mark.parametrize(
    ("option", "text", "output"),
    [("--output", "", ""), ("--output", "[1]", "[1]"), ("--output-json", "null", None)],
)
def test_accept_takes_text_or_data(option, text, output):
    rest({"run": ONCE}, "--id", "r")
    assert invoke_json("resolve", "r", "accept", option, text)["outputs"] == {"a": output}


def test_a_task_is_reassigned_and_loses_a_need():
    needy = {"name": "b", "run": f"{ONCE}; echo $FSM_ASSIGNEE", "needs": ["a"]}
    rest({"tasks": [{"name": "a", "run": "true"}, needy]}, "--id", "r")
    words = "resolve", "r", "retry", "--task", "b", "--assignee", "senior", "--drop-need"
    assert "does not need 'c'" in invoke(*words, "c", code=1).stderr
    invoke(*words, "a")
    assert invoke_json("resume", "r")["outputs"]["a"]["b"] == "senior\n"


def test_rollback_reopens_a_stage_with_the_note():
    write_workflow({"name": "a", "run": 'echo "$FSM_FEEDBACK"'}, {"name": "b", "run": "cat"})
    invoke(*RUN)
    assert "has no stage 'c'" in invoke("rollback", "r", "c", code=1).stderr
    assert invoke_json("rollback", "r", "a", "--note", "again")["outputs"] == {}
    assert "again" in invoke_json("resume", "r")["outputs"]["b"]


def test_no_commands_are_offered_for_a_store_that_is_gone():
    message = rest({"run": ONCE}, "--store", "memory:")
    assert "in memory" in message
    assert offered(message) == {}


@pytest.mark.parametrize(
    ("location", "shown"),
    [
        ("postgresql://me:s3cret@db:5432/runs", "postgresql://me@db:5432/runs"),
        ("postgresql://db:5432/runs?password=s3cret", "postgresql://db:5432/runs"),
        ("postgresql://db/runs?password=s3cret&user=me", "postgresql://db/runs?user=me"),
        ("postgresql://db/runs?user=me&sslpassword=s3cret", "postgresql://db/runs?user=me"),
        ("postgresql://me:s3?cret@db/runs", "postgresql://me@db/runs"),
    ],
)
def test_a_password_is_never_printed(location, shown, monkeypatch, memory):
    assert store_words(location) == ["--store", shown]
    fsm.run(fsm.Workflow("w", [fsm.Stage("a", str, approval="before")]), memory, run_id="r")
    assert "PGPASSWORD" in "".join(next_steps(memory, view(memory, "r"), location))
    monkeypatch.setenv("FSM_STORE", location)
    assert store_words(location) == []


def test_the_default_store_is_named_if_the_environment_names_another(monkeypatch):
    monkeypatch.setenv("FSM_STORE", "other.db")
    commands = offered(rest({"run": ONCE}, "--store", ".fsm/runs.db"))
    assert "is aborted" in paste(commands["abort"]).stdout


@pytest.mark.parametrize("choice", ["approve", "accept"])
def test_an_answer_says_that_it_leaves_out_a_file_that_another_run_has_used(choice):
    write_workflow({"name": "a", "run": "echo $FSM_RUN > o", "output": "o", "approval": "after"})
    invoke(*RUN, code=3)
    invoke("run", "flow.json", "--id", "other", code=3)
    Path("o").write_text("edited")
    assert "run 'r' keeps its own output" in invoke("resolve", "r", choice).stderr
    assert "warning" not in invoke("resolve", "other", choice).stderr
