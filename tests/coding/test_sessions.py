"""When a session is resumed, and what it costs."""

import json

import pytest

import fsm
from fsm.adapters import open_store
from fsm.adapters._coding import session
from support.files import workflow_of
from support.stand_in_agent import INIT, THREAD, answers, calls, completes, fails, result, says
from support.timeouts import TIMEOUT

BUSY = "Overloaded", 529


def totals(cost, tokens):
    return {"total_cost_usd": cost, "modelUsage": {"m": {"inputTokens": tokens}}}


def test_claudes_session_is_in_the_log_before_it_starts(program, tmp_path):
    program.will(then="grep -rlF -- $(sed -n 6p arguments.1) ../runs > found").will(answers())
    with open_store(f"yaml:{tmp_path}/runs") as store:
        fsm.run(workflow_of(tmp_path, {"run": program.as_()}), store)

    assert program.arguments()[4] == "--session-id"
    assert (program.folder / "found").read_text()


def test_a_resumed_session_is_told_to_go_on_and_paid_for_once(program, run):
    program.will(INIT, says(tokens=70), result(*BUSY, **totals(0.25, 100)))
    program.will(INIT, says(tokens=40), says(tokens=40), result(**totals(0.75, 150)))

    state = run({"run": program.as_(args=["--allowedTools", "Bash"])})

    assert program.arguments(2)[4:] == ["--resume", "s-1", "--allowedTools", "Bash"]
    assert "Go on from where you stopped" in program.told(2)
    assert (state.status, state.cost, state.tokens) == ("done", 0.75, 150)


@pytest.mark.parametrize("change", ["instructions", "note", "inputs"])
def test_a_resumed_session_hears_what_has_changed_in_its_task(change, program, run, memory):
    program.will(INIT, says(tokens=70), calls("1")).will(answers())
    stage = {"run": program.as_(), "instructions": "Paint it red."}
    assert run(stage, max_tokens=50).escalation.signal == "BUDGET_EXHAUSTED"
    answer = {"note": {"note": "Paint it blue."}, "inputs": {"inputs": {"task": "Paint it blue."}}}
    fsm.resolve(memory, "r", "retry", **answer.get(change, {}))

    state = run(stage | ({} if change in answer else {"instructions": "Paint it blue."}))

    assert (state.status, program.arguments(2)[4]) == ("done", "--resume")
    assert "Paint it blue." in program.told(2)


def test_what_a_killed_start_used_is_not_lost_from_the_count(program, run):
    recent = {"m": {"inputTokens": 30, "costUSD": 0.5}}
    program.will(INIT, says(tokens=70), then="kill -s KILL $$")
    program.will(INIT, result(**totals(0.5, 30), model_usage_since_last_result=recent))

    assert run({"run": program.as_()}).tokens == 100


def test_codex_is_counted_from_its_log_even_if_it_fails(program, run, tmp_path, memory):
    log = tmp_path / "codex/sessions/2026/01/02/rollout-2026-01-02-t-1.jsonl"
    log.parent.mkdir(parents=True)
    records = [
        {"type": "turn_context", "payload": {"model": "its-default"}},
        *[{"payload": {"info": {"total_token_usage": {"input_tokens": 60}}}}] * 2,
    ]
    log.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    program.will(THREAD, fails("status 503")).will(THREAD, completes(tokens=100))
    stage = {"run": program.as_("codex", args=["-s", "read-only"])}

    state = run(stage, max_cost=5)
    assert (state.tokens, "'its-default' is not known" in state.escalation.reason) == (60, True)

    fsm.resolve(memory, "r", "retry")
    assert run(stage).tokens == 100
    assert program.arguments(2) == ["exec", "-s", "read-only", "--json", "resume", "t-1", "-"]


def test_claudes_own_cost_needs_no_list_of_prices(program, run):
    program.will(INIT, says(tokens=70), calls("1"), result(**totals(0.25, 100)))

    assert run({"run": program.as_()}, {"run": "true"}, max_cost=1).status == "done"


@pytest.mark.slow
def test_a_limit_ends_it_between_calls(program, run):
    program.will(INIT, says(tokens=70), calls("1"), then="sleep 60")

    assert run({"run": program.as_()}, max_tokens=50).escalation.signal == "BUDGET_EXHAUSTED"


@pytest.mark.slow
def test_a_timeout_keeps_the_session_and_its_use(program, run, timeouts):
    program.will(INIT, says(tokens=70), then=f"{timeouts.command()}; sleep 60").will(answers())

    state = run({"run": program.as_(), "timeout": TIMEOUT})

    assert (state.status, state.tokens) == ("done", 70)
    assert "--resume" in program.arguments(2)


@pytest.mark.parametrize("uses", [{}, {"uses": "anthropic"}])
def test_overloads_spend_no_attempt(uses, program, run, clock):
    for _ in range(4):
        program.will(INIT, result(*BUSY))
    program.will(answers())

    state = run({"run": program.as_()} | uses, wait=2)

    assert (state.status, state.stages["s1"].attempts) == ("done", 1)


def test_a_crash_after_real_work_spends_no_attempt_but_not_for_ever(program, run, monkeypatch):
    monkeypatch.setattr(session, "MOST_RESUMES", 2)
    for number in range(4):
        program.will(INIT, calls(f"{number}"), then="exit 1")

    assert run({"run": program.as_()}, max_attempts=1).escalation.kind == "transient"
    assert program.starts == 3


def limit(resets):
    info = {"status": "rejected", "resetsAt": resets}
    event = {"type": "rate_limit_event", "rate_limit_info": info}
    return INIT, event, result("You've hit your 5-hour limit", 429)


@pytest.mark.parametrize("key", ["run", "verify"])
@pytest.mark.parametrize(("stated", "waited"), [(5000, 5000), (None, 1800)])
def test_a_usage_limit_is_waited_out_with_nothing_set(key, stated, waited, program, run, clock):
    began = clock.now()
    program.will(*limit(stated and began + stated)).will(answers({"passed": True}))

    state = run({"run": "true"} | {key: program.as_()}, max_attempts=1)

    assert (state.status, clock.now() - began) == ("done", pytest.approx(waited, abs=60))
    assert "--resume" in program.arguments(2)


@pytest.mark.parametrize("other", [{"name": "codex"}, {"args": ["--model", "haiku"]}])
def test_at_a_usage_limit_a_fallback_takes_over_at_once(other, program, run, clock):
    began = clock.now()
    program.will(*limit(began + 5000)).will(THREAD, completes(), answers())

    state = run({"run": program.as_(), "fallbacks": {"name": "f", "run": program.as_(**other)}})

    assert (state.status, clock.now() - began) == ("done", pytest.approx(0, abs=5))
    assert "is in the files" in program.told(2)


@pytest.mark.parametrize("failure", [BUSY, ("Prompt is too long", 400)])
def test_work_that_must_not_be_repeated_does_not_go_on_unasked(failure, program, run):
    program.will(INIT, calls("1"), result(*failure))

    assert run({"run": program.as_(), "idempotent": False}).status == "escalated"
    assert program.starts == 1


@pytest.mark.slow
def test_a_silent_agent_is_resumed_and_then_given_longer(program, run, monkeypatch):
    monkeypatch.setattr(session, "SILENCE", 0.5)
    program.will(INIT, then="sleep 60").will(INIT, then="sleep 60").will(answers())

    state = run({"run": program.as_()}, max_attempts=2)

    assert [each.reason for each in state.escalation.history] == [
        "the agent was silent for 0.5 s",
        "the agent was silent for 1 s",
    ]
    assert "--resume" in program.arguments(2)


FULL = {
    "claude": [INIT, result("Autocompact is thrashing", 0, terminal_reason="rapid_refill_breaker")],
    "codex": [THREAD, fails("Codex ran out of room in the model's context window.")],
}


@pytest.mark.parametrize("name", FULL)
def test_a_full_context_window_begins_a_new_session_but_not_for_ever(name, program, run):
    for _ in range(6):
        program.will(*FULL[name])

    state = run({"run": program.as_(name)})

    assert (state.escalation.kind, program.starts) == ("invalid_input", 5)
    assert "full in 5 sessions" in state.escalation.reason
    assert not {"--resume", "resume"} & {*program.arguments(2)}
    assert all(told in program.told(2) for told in ("Mend it.", "is in the files"))


def test_an_agent_rates_its_work_in_its_own_session_which_is_paid_for_once(program, run):
    program.will(INIT, result(**totals(0.25, 100)))
    program.will(INIT, result("Fine.", **totals(0.5, 150)))
    rating = result('{"F": 90, "C": 75, "L": 80}', **totals(0.75, 200))
    program.will(INIT, calls("1", denied=True), rating)

    state = run({"run": program.as_(), "rate": program.as_(prompt="Be honest.")})

    assert (state.stages["s1"].score, state.cost, state.tokens) == (75, 0.75, 200)
    assert [program.arguments(start)[-2:] for start in (2, 3)] == [["--resume", "s-1"]] * 2
    assert "Be honest." in program.told(3)


def test_work_that_was_not_its_own_is_rated_in_a_new_session(program, run):
    program.will(INIT, result("No such model", 404)).will(answers({"F": 90, "C": 75, "L": 80}))
    fallback = {"name": "f", "run": "echo draft"}

    state = run({"run": program.as_(), "fallbacks": fallback, "rate": program.as_()})

    assert (state.status, program.arguments(2)[4]) == ("done", "--session-id")


def test_a_session_that_is_gone_is_begun_again_and_counted_afresh(program, run):
    program.will(THREAD, completes("", tokens=100))
    program.will(then="echo no rollout found for thread id t-1 >&2; exit 1")
    program.will(THREAD | {"thread_id": "t-2"}, completes(tokens=30))

    state = run({"run": program.as_("codex")})

    assert (state.status, state.tokens) == ("done", 130)
    assert "resume" not in program.arguments(3)
    assert "Mend it." in program.told(3)


@pytest.mark.parametrize("prompts", [("Is it right?", "Is it fast?"), ("Right?", "Right?")])
def test_each_check_has_its_own_session(prompts, program, run):
    passes = result('{"passed": true}')
    program.will(INIT, passes).will(INIT | {"session_id": "s-2"}, then="exit 1")
    program.will(INIT, passes).will(INIT, passes)

    state = run({"run": "true", "verify": [program.as_(prompt=prompt) for prompt in prompts]})

    assert state.status == "done"
    assert [program.arguments(start)[-1] for start in (3, 4)] == ["s-1", "s-2"]


def test_a_fallback_does_not_resume_the_works_session(program, run):
    program.will(INIT, then="exit 1").will(answers())
    fallback = {"name": "simpler", "run": program.as_()}

    assert run({"run": program.as_(), "fallbacks": fallback}, max_attempts=1).status == "done"
    assert "--resume" not in program.arguments(2)
