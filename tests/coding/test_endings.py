"""How an agent's ending is judged. Nothing but a finished turn is a pass."""

import asyncio
import json

import pytest

import fsm
from fsm.adapters._coding import start
from fsm.adapters.coding import agent
from support.stand_in_agent import (
    INIT,
    THREAD,
    answers,
    calls,
    command,
    completes,
    fails,
    item,
    result,
    says,
)

TURNS = result(None, subtype="error_max_turns", errors=["Reached maximum number of turns (2)"])


@pytest.mark.parametrize("exit_code", [0, 1])
@pytest.mark.parametrize(
    ("name", "events", "kind"),
    [
        ("claude", [INIT, result("API Error: Overloaded", 529)], "transient"),
        ("claude", [INIT, result("Request rejected", 429)], "transient"),
        ("claude", [INIT, result("Try another", 401)], "permission"),
        ("claude", [INIT, result("Credit balance is too low", 400)], "resource"),
        ("claude", [INIT, TURNS], "loop_detected"),
        ("claude", [INIT, result("Half a sen", stop_reason="max_tokens")], "logic"),
        ("claude", [INIT, says("I have finished.")], "transient"),
        ("codex", [THREAD, fails("unexpected status 401 Unauthorized")], "permission"),
        ("codex", [THREAD, fails("Selected model is at capacity.")], "transient"),
        ("codex", [THREAD, fails("You've hit your usage limit.")[0]], "resource"),
        ("codex", [THREAD, completes()[0]], "transient"),
    ],
)
def test_an_error_is_told_by_its_events(name, events, kind, exit_code, program):
    program.will(*events, then=f"echo 'WARNING: connection refused' >&2; exit {exit_code}")

    with pytest.raises(Exception, match=r"\w") as raised:
        asyncio.run(agent(name, "Mend it.", command=program.program)(fsm.Attempt()))

    assert fsm.classify(raised.value).kind == kind


@pytest.mark.parametrize(
    ("events", "then", "kind", "said"),
    [
        ([], "", "unknown", "printed nothing"),
        (["All done!"], "", "unknown", "printed none of the agent's events, but: All done!"),
        ([{"status": "ok"}, "[1]"], "", "unknown", '"status": "ok"'),
        ([INIT, {"type": "result", "result": "Done."}], "", "transient", "before it had finished"),
        ([INIT, result(modelUsage=[1])], "", "unknown", "an event that cannot be read"),
        ([INIT, says(tokens="many")], "", "unknown", "an event that cannot be read"),
        ([INIT], "kill -s SEGV $$", "transient", "killed by SIGSEGV"),
        (answers(" \n"), "", "transient", "final message is empty"),
        (answers(), "echo the wrapper broke >&2; exit 3", "unknown", "the wrapper broke"),
        (["Error: 503 Service Unavailable"], "exit 1", "transient", "503"),
    ],
)
def test_what_cannot_be_read_is_no_pass(events, then, kind, said, program, run):
    program.will(*events, then=then)

    escalation = run({"run": program.as_()}, max_attempts=1).escalation

    assert (escalation.kind, said in escalation.reason) == (kind, True), escalation.reason


def test_a_missing_program_is_named(program, run):
    escalation = run({"run": program.as_(command="no-such-agent --x")}).escalation

    assert escalation.kind == "tool_not_found"
    assert "'no-such-agent' cannot be started: install it" in escalation.reason


def test_warnings_errors_that_it_survived_and_unknown_events_do_no_harm(program, run):
    noise = "npm notice", {"type": "new"}, item("error", message="no metadata"), fails("503")[0]
    program.will(noise[0], THREAD, *noise, command("1", "curl", "ECONNREFUSED", 7), completes("Ok"))

    assert run({"run": program.as_("codex")}).outputs == {"s1": "Ok"}


def test_structured_output_is_the_answer(program, run):
    program.will(INIT, result("Here it is.", structured_output={"files": 2}))

    assert run({"run": program.as_(), "returns": {"type": "object"}}).outputs["s1"] == {"files": 2}


@pytest.mark.parametrize(
    ("name", "events"), [("claude", answers()), ("codex", [THREAD, completes()])]
)
def test_an_agent_that_has_given_its_result_is_not_waited_for(
    name, events, program, run, monkeypatch
):
    monkeypatch.setattr(start, "GRACE", 0.01)
    program.will(*events, then="while :; do echo serving; done")

    assert run({"run": program.as_(name)}).outputs == {"s1": "Done."}


def test_a_turn_that_follows_the_result_takes_its_place(program, run):
    program.will(answers("I will wait for the build."), INIT, says("It broke."))

    assert "before it had finished" in run({"run": program.as_()}, max_attempts=1).escalation.reason


DENIED = calls("d", "Edit", denied=True)
EDITED = calls("e", "Write")


@pytest.mark.parametrize(
    ("events", "message", "hindered"),
    [
        ([calls("r", "Read"), DENIED], "That is all.", True),
        ([DENIED, calls("r", "Read")], "I need your permission to edit it.", True),
        ([EDITED, DENIED], "I couldn't change the rest, as that was denied.", True),
        ([calls("n", got="<tool_use_error>Error: No such tool available", failed=True)], "?", True),
        ([DENIED, calls("sed")], "Edit was denied, so I used sed.", False),
        ([EDITED, DENIED], "It is mended.", False),
        ([calls("r", "Read")], "Users now need permission to log in.", False),
    ],
)
def test_whether_a_denial_kept_it_from_finishing(events, message, hindered, program, run):
    program.will(INIT, *events, result(message))

    escalation = run({"run": program.as_()}).escalation

    assert (escalation and escalation.kind) == ("permission" if hindered else None)


def test_denials_that_only_the_result_lists(program, run):
    listed = [{"tool_name": "Bash", "tool_use_id": "1"}]
    program.will(INIT, calls("1", failed=True), result(permission_denials=listed))

    assert "denied Bash" in run({"run": program.as_()}).escalation.reason


@pytest.mark.slow
def test_an_agent_that_keeps_being_denied_is_ended(program, run):
    program.will(INIT, *(calls(f"{n}", denied=True) for n in range(10)), then="sleep 60")

    assert run({"run": program.as_()}).escalation.kind == "permission"


@pytest.mark.parametrize(("events", "passes"), [([DENIED], False), ([calls("ls"), DENIED], True)])
def test_a_reviewer_that_could_look_at_nothing_passes_nothing(events, passes, program, run):
    program.will(INIT, *events, result('{"passed": true}'))

    assert (run({"run": "true", "verify": program.as_()}).status == "done") is passes


def test_codex_was_declined(program, run):
    program.will(THREAD, command("1", "git push", exit_code=None), completes())

    assert "denied git push" in run({"run": program.as_("codex")}).escalation.reason


def test_codex_was_stopped_by_its_sandbox(program, run, tmp_path):
    log = tmp_path / "codex/sessions/2026/01/02/rollout-2026-01-02-t-1.jsonl"
    log.parent.mkdir(parents=True)
    output = "Process exited with code 1\nsh: a: Read-only file system\n"
    log.write_text(json.dumps({"payload": {"call_id": "c", "output": output}}) + '\n{"half')
    program.will(THREAD, completes())

    assert "denied sh: a: Read-only" in run({"run": program.as_("codex")}).escalation.reason


@pytest.mark.parametrize("name", ["claude", "codex"])
@pytest.mark.slow
def test_a_loop_is_ended_while_it_runs(name, program, run):
    looping = {
        "claude": [INIT, *(calls(f"{n}", command="cat x", failed=True) for n in range(3))],
        "codex": [THREAD, *(command(f"{n}", "cat x", "no x", 1) for n in range(3))],
    }
    program.will(*looping[name], then="sleep 60")

    escalation = run({"run": program.as_(name)}).escalation

    assert (escalation.kind, "cat x" in escalation.reason) == ("loop_detected", True)


def test_sub_agents_that_do_the_same_are_no_loop(program, run):
    program.will(INIT, *(calls(f"{n}", command="ls", by=f"task{n}") for n in range(4)), result())

    assert run({"run": program.as_()}).status == "done"


def test_a_line_that_takes_many_reads_is_whole(program, run):
    program.will(answers("é" * 200_000))
    assert run({"run": program.as_()}).outputs == {"s1": "é" * 200_000}


@pytest.mark.slow
@pytest.mark.parametrize(("width", "said"), [(10**5, "had finished"), (10**8, "limit of 16 MB")])
def test_the_limit_on_what_it_prints_is_for_each_line(width, said, program, run):
    program.will([INIT], then=f"head -c 17000000 /dev/zero | tr '\\0' x | fold -b -w {width}")
    assert said in run({"run": program.as_()}, max_attempts=1).escalation.history[0].reason
