"""Prompts and the ends of turns, given to `fsm hook` as a process."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from fsm.adapters import open_store
from support.command_line import (
    Turnstile,
    invoke,
    invoke_json,
    lines_in,
    offered,
    paste,
    started,
    write_workflow,
)
from support.hooks import (
    COST,
    FILE,
    PASSES,
    TOKENS,
    Session,
    context,
    denial,
    let_go,
    runs,
    sent_back,
)

pytestmark = pytest.mark.slow


def test_a_prompt_answers_an_escalation_and_a_notice_does_not():
    write_workflow({"name": "mend", "verify": [PASSES]}, max_attempts=1)
    (session := Session()).prompt()

    asked = let_go(session.stop())
    assert "2 is not 5" in asked and "your next prompt" in asked and "abort" in offered(asked)
    assert session.prompt("<task-notification>\n<status>completed") == {}
    assert session.prompt("Look again.", source="loop_wakeup") == {}
    assert "only a person" in denial(session.asks("touch mended"))

    assert "Use the sum." in context(session.prompt("Use the sum."))
    assert session.asks("touch mended") == {}
    Path("mended").touch()
    assert "is done" in let_go(session.stop("Summed."))
    assert session.stop() == {}
    assert [run["outputs"] for run in runs()] == [{"mend": "Summed."}]


def test_the_agent_can_be_asked_to_mend_a_gate_that_broke():
    write_workflow({"name": "mend", "verify": [{"tests": "./check"}]})
    (session := Session()).prompt()
    session.answers()
    assert "./check: not found" in let_go(session.stop())

    assert "Write that script." in context(session.prompt("Write that script."))
    assert session.asks("touch check") == {}
    Path("check").touch(0o700)
    session.answers()
    session.stop("Written.")

    [run] = runs()
    assert (run["outputs"], run["tokens"]) == ({"mend": "Written."}, 2 * TOKENS)


def test_each_stage_is_given_in_turn_and_only_fsm_resolve_approves():
    write_workflow(
        {"name": "plan", "instructions": "Plan it.", "verify": [{"sections": ["Steps"]}]},
        {"name": "look", "run": "echo seen $FSM_INPUT_PROMPT"},
        {"name": "build", "tasks": [{"name": "left"}, {"name": "right"}], "approval": "after"},
        {"name": "ship", "run": "echo shipped >> log"},
    )
    told = context((session := Session()).prompt("a parser"))
    assert "Plan it." in told and "Steps" in told
    assert "'plan'" in sent_back(session.stop("I did every stage."))
    told = sent_back(session.stop("# Steps\nFirst read the grammar."))
    assert "build/left" in told and "seen a parser" in told
    assert "build/right" in sent_back(session.stop())
    session.stop()

    asked = session.prompt("Approved, ship it.")["systemMessage"]
    assert not Path("log").exists() and runs()[0]["status"] == "escalated"
    paste(offered(asked)["approve"])
    reply = session.prompt("Now a lexer.")

    assert "is done" in reply["systemMessage"] and "Plan it." in context(reply)
    assert lines_in("log") == ["shipped"]
    assert [run["status"] for run in runs()] == ["done", "running"]


def test_a_compacted_session_is_told_its_task_and_feedback_again(session):
    session.stop()

    told = context(session.send("SessionStart", source="compact"))

    assert all(text in told for text in ("attempt 2", "Mend the parser.", "2 is not 5"))
    assert Session("other").send("SessionStart", source="startup") == {}


def test_two_sessions_have_their_own_runs_and_budgets(session):
    (other := Session("other")).prompt("Mend the lexer.")
    session.stop()
    other.called(("ls", "a"), ("ls", "a"))
    assert session.called(("ls", "a")) == {}

    assert "attempt 3" in sent_back(session.stop())
    assert "attempt 2" in sent_back(other.stop())


def test_a_turn_that_waits_for_a_sub_agent_is_not_judged(session):
    assert session.stop(background_tasks=[{"type": "subagent", "status": "running"}]) == {}
    assert session.prompt("Read the grammar.", agent_id="a1") == {}

    server = [{"type": "shell", "status": "running"}]
    assert "attempt 2" in sent_back(session.stop(background_tasks=server))


def test_a_hook_killed_in_a_stage_that_must_not_repeat_leaves_it_to_fsm_resolve():
    turnstile = Turnstile()
    ship = {"name": "ship", "run": f"echo shipped >> log; {turnstile.command}", "idempotent": False}
    write_workflow({"name": "mend"}, ship)
    (session := Session()).prompt()
    session.answers(2)
    with started("hook", FILE, stdin=subprocess.PIPE) as hook:
        with hook.stdin as stdin:
            stdin.write(session.event("Stop", last_assistant_message="Mended."))
        with turnstile.reached():
            hook.kill()
            assert turnstile.deserted()

    for _ in range(2):
        assert "OUTCOME_UNKNOWN" in session.prompt("Go on.")["systemMessage"]

    assert lines_in("log") == ["shipped"]
    assert runs()[0]["tokens"] == 2 * TOKENS


def test_work_that_was_taken_back_is_given_again_and_not_judged():
    write_workflow({"name": "plan", "instructions": "Plan it."}, {"name": "build"})
    (session := Session()).prompt()
    session.stop()
    invoke("rollback", runs()[0]["run_id"], "plan")

    assert "Plan it." in sent_back(session.stop("Built."))
    assert runs()[0]["outputs"] == {}


def test_a_long_wait_is_left_to_the_next_prompt():
    flaky = {"name": "fetch", "run": "echo HTTP 503 Service Unavailable >&2; exit 1"}
    write_workflow(flaky, {"name": "mend"}, wait=200)

    reply = Session().prompt()

    assert "waits to try again" in reply["systemMessage"] and "Call no tool" in context(reply)


def test_use_is_counted_once_from_where_the_run_began_with_that_of_sub_agents(tmp_path_factory):
    write_workflow({"name": "mend", "verify": [PASSES]})
    (session := Session()).answers(7)
    session.prompt()
    session.answers(2)
    session.answers(1, transcript=(own := tmp_path_factory.mktemp("agent") / "a1.jsonl"))
    session.send("SubagentStop", agent_id="a1", agent_transcript_path=str(own))
    session.stop()
    with session.transcript.open("a") as lines:
        lines.write('{"type": "assistant", "message": {"usage": {"inp\n')
    session.answers(1)
    session.stop()

    [run] = runs()
    assert run["tokens"] == 4 * TOKENS


def test_a_count_that_codex_gives_twice_is_one_answer(session):
    last = {"input_tokens": 1000, "cached_input_tokens": 800, "output_tokens": 100}
    with session.transcript.open("a") as lines:
        for total in 1, 1, 2:
            info = {"total_token_usage": {"total_tokens": total * TOKENS}, "last_token_usage": last}
            print(json.dumps({"type": "event_msg", "payload": {"info": info}}), file=lines)

    session.stop(model="gpt-5", turn_id="t1")

    assert runs()[0]["tokens"] == 2 * TOKENS


def test_a_limit_stops_the_agent_in_its_turn_and_a_higher_one_lets_it_go_on():
    write_workflow({"name": "mend"}, max_tokens=2 * TOKENS)
    (session := Session()).prompt()
    session.answers()
    assert session.called(("ls", "a")) == {}
    session.answers()

    reply = session.called(("pwd", "/"))
    assert reply["continue"] is False and "max_tokens" in reply["systemMessage"]
    write_workflow({"name": "mend"}, max_tokens=9 * TOKENS)
    assert "attempt 1" in context(session.prompt("Go on."))
    session.answers()
    session.stop()

    assert [(run["status"], run["tokens"]) for run in runs()] == [("done", 3 * TOKENS)]


def test_prices_are_loaded_only_near_the_limit_which_still_holds(monkeypatch, tmp_path_factory):
    write_workflow({"name": "mend"}, max_cost=9.5 * COST)
    (session := Session()).prompt()
    session.answers()
    session.called(("ls", "a"))
    session.answers()
    session.use_processes()
    (broken := tmp_path_factory.mktemp("path") / "genai_prices.py").write_text("1 / 0")
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(broken.parent), prepend=":")
        assert session.called(("pwd", "/")) == {}

    session.answers(7)
    assert session.called(("date", "Monday")) == {}
    session.answers()
    assert "max_cost" in session.called(("id", "root"))["systemMessage"]
    assert runs()[0]["cost"] == pytest.approx(10 * COST)


def test_max_cost_stops_at_a_model_with_no_price():
    write_workflow({"name": "mend"}, max_cost=100 * COST)
    (session := Session()).prompt()
    session.answers(model="home-made")

    assert "'home-made' is not known" in session.called(("ls", "a"))["systemMessage"]


def test_a_session_whose_file_is_lost_says_so_and_then_finds_its_run(session):
    Path("mended").touch()
    session.stop()
    Path("mended").unlink()
    session.prompt("Mend it again.")
    session.stop()
    next(Path(".fsm/hooks").iterdir()).write_text('{"id": "cut sh')

    assert "NOT checked" in let_go(session.stop())
    assert "attempt 2" in context(session.prompt("Go on."))


def test_an_agent_that_a_run_has_started_is_not_guarded_again(session, monkeypatch):
    monkeypatch.setenv("FSM_RUN", "r1")

    assert Session("reviewer").prompt("Review it.") == {}


def test_an_unknown_event_is_ignored():
    event = json.dumps({"hook_event_name": "Teleport"})

    assert invoke("hook", "missing.yaml", stdin=event).output == ""
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("stdin", "cause"),
    [
        ("", "not JSON"),
        (b"\xff", "not JSON"),
        ("[]", "no hook_event_name"),
        ('{"hook_event_name": "Stop"}', "no session_id"),
        ('{"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": 1}', "no prompt"),
    ],
)
def test_malformed_input_is_an_error_but_not_exit_2_which_would_block(stdin, cause):
    ended = invoke("hook", FILE, stdin=stdin, code=1)

    assert cause in ended.stderr and ended.stdout == ""


def test_a_broken_workflow_is_named_at_each_turn_and_its_prompt_is_kept():
    write_workflow({"name": "mend", "verfy": "true"})
    session = Session()

    assert "unknown key 'verfy'" in session.prompt("Mend it.")["systemMessage"]
    assert session.asks("ls") == session.called(("ls", "a")) == {}
    reply = session.stop()
    assert "NOT checked" in let_go(reply) and "verfy" in let_go(reply) and not reply["continue"]

    write_workflow({"name": "mend", "verify": "false"})
    assert "attempt 1" in sent_back(session.stop())


@pytest.mark.parametrize(
    ("workflow", "cause"),
    [
        ({"stages": [{"name": "a", "run": "true"}]}, "none is left for the session"),
        ({"stages": [{"name": "a"}], "workspace": "git"}, "workspace"),
        ({"stages": [{"name": "a", "run": {"workflow": "child.json"}}]}, "'look' needs a run"),
    ],
)
def test_a_workflow_that_a_session_cannot_do_is_refused(workflow, cause):
    write_workflow({"name": "b", "reviews": [{"name": "look"}]}, file="child.json")
    Path(FILE).write_text(json.dumps({"name": "flow"} | workflow))

    assert cause in Session().prompt()["systemMessage"]


def test_checks_that_were_changed_during_the_turn_do_not_pass_it(session):
    write_workflow({"name": "mend"})

    assert "has changed since your last prompt" in let_go(session.stop())
    assert runs()[0]["status"] == "running"


def test_a_run_that_the_workflow_no_longer_fits_says_how_to_drop_it(session):
    write_workflow({"name": "plan"}, {"name": "mend"})

    said = session.prompt("Go on.")["systemMessage"]
    assert "no longer fits" in said
    paste(said.rpartition("drop the run: ")[2])

    assert "'plan'" in context(session.prompt("Go on."))


def test_a_store_that_another_writer_has_locked_is_named_and_costs_no_attempt(session):
    with closing(sqlite3.connect(".fsm/runs.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        said = let_go(session.stop())

    assert all(words in said for words in ("NOT checked", "runs.db", "locked"))
    assert "attempt 2" in sent_back(session.stop())


def test_a_run_that_is_held_elsewhere_is_named_and_costs_no_attempt(session):
    [run] = invoke_json("list")
    with open_store(".fsm/runs.db") as store, store.hold(run["run_id"]):
        said = let_go(session.stop())

    assert "NOT checked" in said and "busy" in said
    assert "attempt 2" in sent_back(session.stop())
