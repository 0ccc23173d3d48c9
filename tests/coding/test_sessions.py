"""When a session is resumed, and what it costs."""

import json

import pytest

import fsm
from fsm.adapters import open_store
from support.files import workflow_of
from support.stand_in_agent import INIT, THREAD, answers, calls, completes, fails, result, says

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
def test_a_timeout_keeps_the_session_and_its_use(program, run):
    program.will(INIT, says(tokens=70), then="sleep 60").will(answers())

    state = run({"run": program.as_(), "timeout": 1})

    assert (state.status, state.tokens) == ("done", 70)
    assert "--resume" in program.arguments(2)


def test_overloads_after_real_work_spend_no_attempt_and_others_do(program, run):
    for number in range(4):
        program.will(INIT, calls(f"{number}"), result(*BUSY))
    for _ in range(4):
        program.will(INIT, result(*BUSY))

    assert run({"run": program.as_()}, max_attempts=2).escalation.kind == "transient"
    assert program.starts == 6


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
    program.will(INIT, passes).will(INIT | {"session_id": "s-2"}, result(*BUSY))
    program.will(INIT, passes).will(INIT, passes)

    state = run({"run": "true", "verify": [program.as_(prompt=prompt) for prompt in prompts]})

    assert state.status == "done"
    assert [program.arguments(start)[-1] for start in (3, 4)] == ["s-1", "s-2"]


def test_a_fallback_does_not_resume_the_works_session(program, run):
    program.will(INIT, result(*BUSY)).will(answers())
    fallback = {"name": "simpler", "run": program.as_()}

    assert run({"run": program.as_(), "fallbacks": fallback}, max_attempts=1).status == "done"
    assert "--resume" not in program.arguments(2)
