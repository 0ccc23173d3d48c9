"""What a command is given, and what its answer means."""

import asyncio
import json
import shlex
from pathlib import Path

import pytest

import fsm
from fsm.ports.handle import CommandError
from support.files import workflow_of


def stage_of(folder, run="true", **keys):
    return workflow_of(folder, {"run": run, **keys}).stages[0]


def call(handler, **attempt):
    return asyncio.run(handler(fsm.Attempt(**attempt)))


def prints(data, exit_code=0):
    text = data if isinstance(data, str) else json.dumps(data)
    return f"printf %s {shlex.quote(text)}; exit {exit_code}"


def test_work_runs_in_the_files_folder_and_reads_the_previous_output(run, tmp_path):
    team = {"tasks": [{"name": "t", "run": "cat"}]}
    state = run({"run": "cat; pwd; echo noise >&2"}, team, {"run": "cat"})
    assert state.outputs["s1"] == f"{tmp_path}\n"
    assert json.loads(state.outputs["s3"]) == {"t": f"{tmp_path}\n"}


def test_gates_and_forks_read_the_output_under_test(run):
    stage = {
        "run": "echo draft",
        "verify": "grep -q draft",
        "rate": "grep -q draft && " + prints({"F": 85, "C": 80, "L": 78}),
        "forks": {"name": "loud", "run": "tr a-z A-Z"},
        "reviews": {"name": "r", "run": 'grep -q draft && grep -q DRAFT "$FSM_CONTEXT"'},
    }
    result = run(stage).stages["s1"]
    assert (result.outcome, result.score, result.forks) == ("passed", 78, {"loud": "DRAFT\n"})


def test_the_variables(run):
    task = {"name": "t", "run": "env -u FSM_GUIDANCE", "assignees": "ann"}
    task["verify"] = "test $FSM_ATTEMPT = 2 || { echo '$(touch x); again'; exit 1; }"
    lines = run({"tasks": task}).outputs["s1"]["t"].splitlines()
    ours = dict(line.split("=", 1) for line in lines if line.startswith("FSM_"))
    assert len(ours.pop("FSM_KEY")) == 32
    assert not Path(ours.pop("FSM_CONTEXT")).parent.exists()
    assert ours == {
        "FSM_RUN": "r",
        "FSM_STAGE": "s1",
        "FSM_TASK": "t",
        "FSM_ATTEMPT": "2",
        "FSM_APPROACH": "B",
        "FSM_INSTRUCTIONS": "",
        "FSM_TACTIC": "constrain",
        "FSM_FEEDBACK": "$(touch x); again",
        "FSM_ASSIGNEE": "ann",
        "FSM_ITEM": "",
    }


def test_the_context_file_has_the_attempt_and_is_its_owners_only(run):
    second = {"run": 'cat "$FSM_CONTEXT"', "verify": "test $FSM_ATTEMPT = 2"}
    state = run({"run": 'ls -l "$FSM_CONTEXT"'}, second, inputs={"topic": "é\ud800"})
    assert state.outputs["s1"].startswith("-rw-------")
    context = json.loads(state.outputs["s2"])
    assert context["inputs"] == {"topic": "é\ud800"}
    assert context["outputs"] == {"s1": state.outputs["s1"]}
    assert context["history"][0]["kind"] == "logic"
    assert "context" not in context


def test_feedback_of_any_content_and_size_fits_a_variable(tmp_path):
    feedback = "a\0b\ud800" + "\U0001f600" * 10**6
    seen = call(stage_of(tmp_path, 'printf %s "$FSM_FEEDBACK"').run, feedback=feedback)
    assert seen.startswith("a\ufffdb\\ud800\U0001f600")


def test_output_that_is_not_text_breaks_nothing(run):
    state = run({"run": r"printf 'a\377\000\033[2J\r\n'"}, {"run": "cat"})
    assert state.outputs["s2"] == "a\ufffd\0\x1b[2J\r\n"


def test_a_large_input_need_not_be_read(run):
    state = run({"run": "head -c 3000000 /dev/zero", "verify": "true"}, {"run": "wc -c"})
    assert int(state.outputs["s2"]) == 3_000_000


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("exit 65", "invalid_input"),
        ("exit 75", "transient"),
        ("./flow.json", "permission"),
        ("no-such-program", "tool_not_found"),
        ("echo HTTP 403 Forbidden >&2; exit 1", "permission"),
        ("""echo '{"kind": "resource", "reason": "r"}' >&2; exit 75""", "resource"),
        ("yes", "resource"),
    ],
)
def test_failed_work_is_classified(run, command, kind):
    assert run({"run": command}).escalation.kind == kind


def test_only_the_end_of_a_long_stderr_is_kept(tmp_path):
    with pytest.raises(CommandError) as failure:
        call(stage_of(tmp_path, "{ head -c 20000000 /dev/zero; echo last; } >&2; exit 3").run)
    assert failure.value.stderr.endswith("last\n")
    assert len(failure.value.stderr) < 300_000


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("echo fine", fsm.Verdict(True)),
        ("false", fsm.Verdict(False, "false")),
        ("echo out; echo err >&2; exit 1", fsm.Verdict(False, "out\nerr")),
        (prints({"errors": 1}, 1), fsm.Verdict(False, '{"errors": 1}')),
        (prints([{"passed": False}]), fsm.Verdict(True)),
        (prints({"passed": True, "reason": "r"}, 1), fsm.Verdict(False, "r")),
        (prints({"passed": True, "score": 90, "kind": None}), fsm.Verdict(True, score=90)),
        (prints('thinking\n{"passed": false, "reason": ["a"]}'), fsm.Verdict(False, '["a"]')),
        (
            prints({"passed": False, "reason": "r", "marginal": True, "kind": "RESOURCE"}),
            fsm.Verdict(False, "r", marginal=True, kind="resource"),
        ),
    ],
)
def test_a_checks_answer(tmp_path, command, verdict):
    assert call(stage_of(tmp_path, verify=command).verify[0], output="x") == verdict


@pytest.mark.parametrize("command", [prints({"passed": True}, 2), "kill -KILL $$"])
def test_any_other_exit_is_a_broken_gate(tmp_path, command):
    with pytest.raises(CommandError):
        call(stage_of(tmp_path, verify=command).verify[0])


@pytest.mark.parametrize(
    ("gate", "said"),
    [
        ("verify", {"passed": "false"}),
        ("verify", {"passed": False, "kind": "odd"}),
        ("verify", {"passed": False, "marginal": "yes"}),
        ("verify", {"passed": True, "score": 101}),
        ("verify", {"passed": False, "tasks": [{}]}),
        ("rate", "timeout 429"),
        ("rate", {"F": 90, "C": 90}),
        ("rate", {"F": 90, "C": 90, "L": "high"}),
        ("rate", "[" * 9000),
    ],
    ids=lambda value: str(value)[:40],
)
def test_nonsense_from_a_gate_is_its_own_logic_failure(run, gate, said):
    state = run({"run": "echo x", gate: prints(said)})
    assert (state.escalation.kind, state.stages["s1"].attempts) == ("logic", 1)


def test_a_rating_in_small_letters(tmp_path):
    rater = stage_of(tmp_path, rate=prints({"f": 1, "c": 2, "l": 3})).rate
    assert call(rater) == fsm.Rating(1, 2, 3)


def test_a_commands_name_is_one_short_line_without_secrets(tmp_path):
    name = stage_of(tmp_path, "deploy \x1b--password=hunter2hunter2\n" + "x" * 500).run.__name__
    assert name.startswith("deploy ?--password=[redacted] xxx")
    assert len(name) == 120


def test_an_odd_quote_that_the_shell_accepts(tmp_path):
    assert call(stage_of(tmp_path, 'echo "it\'s"').run) == "it's\n"


def test_stdout_explains_a_failure_and_classifies_it(run):
    stopped = run({"run": prints("HTTP 429 for Authorization: Bearer abc123def456", 1)}).escalation
    assert stopped.kind == "transient"
    assert "exit 1, after printing: HTTP 429" in stopped.reason
    assert "abc123def456" not in stopped.reason


@pytest.mark.parametrize("chatter", ["", "echo Reading prompt from stdin... >&2; "])
@pytest.mark.parametrize("before", ["", "seq 200000; "])
def test_an_overload_on_stdout_is_transient_and_is_in_the_log(run, memory, chatter, before):
    command = f"{chatter}{before}echo API Error: $((500 + 29)) Overloaded; exit 1"
    assert run({"run": command}, max_attempts=1).escalation.kind == "transient"
    log = "".join(memory.read("r"))
    assert "API Error: 529 Overloaded" in log
    assert len(log) < 600_000  # of 1.3 MB that were printed


def test_a_users_rule_reads_stdout(tmp_path, memory):
    stage = fsm.Stage("s", stage_of(tmp_path, "echo starting >&2; echo out of seats; exit 1").run)
    flow = fsm.Workflow("w", [stage], rules=[fsm.ErrorRule("seats", "resource", "out of seats")])
    assert fsm.run(flow, memory).escalation.kind == "resource"
