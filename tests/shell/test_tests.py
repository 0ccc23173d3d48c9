"""`tests:`, the reports of make and pytest under a bare command, and a command as a scorer."""

import shutil
import sys

import pytest

import fsm
from support.files import workflow_of

PYTEST = f"{sys.executable} -B -m pytest -p no:cacheprovider"
needs_make = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture(autouse=True)
def no_plugins(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.fixture
def judge(run):
    """How one check takes the first output: "passed", "rejected" or "broke", and why."""

    def judge(check):
        escalation = run({"run": "true", "verify": [check], "max_attempts": 1}).escalation
        if not escalation:
            return "passed", ""
        first = escalation.history[0]
        return "rejected" if first.rule == "check_rejected" else "broke", str(escalation)

    return judge


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("true", "passed"),
        ("""echo '{"passed": 12}'""", "passed"),
        ("head -c 17000000 /dev/zero", "passed"),
        *((f"exit {code}", "rejected") for code in (1, 2, 5, 75, 101, 255)),
        ("echo HTTP 503 Service Unavailable >&2; exit 2", "rejected"),
        ("no-such-runner", "broke"),
        ("exit 126", "broke"),
        ("kill -s KILL $$", "broke"),
        ("sh -c 'kill -s KILL $$'; exit $?", "broke"),
    ],
)
def test_every_failing_exit_of_a_runner_that_ran_is_a_rejection(judge, command, ending):
    assert judge({"tests": command})[0] == ending


def test_the_next_attempt_gets_the_telling_part(run):
    noisy = "seq 30000; echo 'src/a.c:3:1: error: no such type' >&2; seq 30000 >&2; exit 2"
    stage = {"run": 'echo "$FSM_FEEDBACK"', "verify": {"tests": f"grep -q . || {{ {noisy}; }}"}}
    feedback = run(stage).outputs["s1"]
    assert "a.c:3:1: error: no such type" in feedback and len(feedback) < 200


@pytest.mark.parametrize(
    "check",
    [
        {"tests": {"run": "grep -q revise", "marginal": True}},
        {"tests": "grep -q revise", "marginal": True},
    ],
)
def test_a_marginal_failure_is_a_revision(run, check):
    state = run({"run": "echo $FSM_TACTIC", "verify": check})
    assert (state.outputs["s1"], state.stages["s1"].attempts) == ("revise\n", 1)


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"tests": None}, "needs 'run'"),
        ({"tests": {"run": {"call": "a:b"}}}, "run cannot be a mapping"),
        ({"tests": {"run": "make", "margnal": True}}, "did you mean 'marginal'"),
        ({"test": "make"}, "did you mean 'tests'"),
        ({"min_score": {"threshold": 1}}, "needs one function"),
    ],
)
def test_mistakes(tmp_path, check, cause):
    with pytest.raises(fsm.DefinitionError, match=f"line 1: .*{cause}"):
        workflow_of(tmp_path, {"run": "true", "verify": check})


@needs_make
@pytest.mark.parametrize(
    ("makefile", "command", "ending"),
    [
        ("test:\n\tfalse", "make test", "rejected"),
        ("all:\n\tfalse", "make", "rejected"),
        ("unit-tests:\n\texit 101", "make", "rejected"),
        ("all:\n\t$(MAKE) inner\ninner:\n\tfalse", "make", "rejected"),
        ("latest:\n\texit 22", "make", "broke"),
        ("test:\n\tno-such-runner", "make test", "broke"),
        ("test:\n\t$(MAKE) inner\ninner:\n\tno-such-runner", "make test", "broke"),
        ("test:\n\texit 75", "make test", "broke"),
        ("all:\n\ttrue", "make test", "broke"),
        ("test:\nfalse", "make test", "broke"),
        ("test:\n\tfalse", "make test || exit 3", "broke"),
    ],
)
def test_a_bare_make_rejects_only_when_tests_fail(judge, tmp_path, makefile, command, ending):
    (tmp_path / "Makefile").write_text(makefile + "\n")
    assert judge(command)[0] == ending


@pytest.mark.parametrize(
    ("file", "text", "ending", "telling"),
    [
        ("test_a.py", "def test_a(:", "rejected", "SyntaxError"),
        ("conftest.py", "import gone", "rejected", "No module named 'gone'"),
        ("test_a.py", "def test_a(): raise KeyboardInterrupt", "broke", "tests: COMMAND"),
    ],
)
@pytest.mark.slow
def test_a_bare_pytest_rejects_what_it_cannot_load(judge, tmp_path, file, text, ending, telling):
    (tmp_path / file).write_text(text + "\n")
    found, message = judge(f"{PYTEST} --color=yes")
    assert (found, telling in message) == (ending, True)


@pytest.mark.parametrize(("command", "hinted"), [("exit 101", True), ("no-such-runner", False)])
def test_a_broken_check_points_to_tests_if_that_would_help(judge, command, hinted):
    ending, message = judge(command)
    assert (ending, "`tests: COMMAND`" in message) == ("broke", hinted)


@pytest.mark.parametrize(
    ("key", "command", "ending", "said"),
    [
        ("run", "echo thinking; echo 0.9", "passed", ""),
        ("scorer", "wc -c", "rejected", "score is 0; it must be at least 0.8"),
        ("run", "echo good", "broke", "last line is 'good', not a number"),
        ("run", "echo nan", "broke", "not a number"),
        ("run", "echo 0.9; exit 1", "broke", "exit 1"),
    ],
)
def test_a_command_as_the_scorer(judge, key, command, ending, said):
    found, message = judge({"min_score": {key: command, "threshold": 0.8}})
    assert (found, said in message) == (ending, True)
