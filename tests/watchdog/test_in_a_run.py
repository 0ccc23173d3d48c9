import asyncio
from contextlib import suppress

import pytest

import fsm
from fsm.adapters import open_store


def run(work, **options):
    with open_store("memory:") as store:
        flow = fsm.Workflow("w", [fsm.Stage("agent", work, **options)])
        fsm.run(flow, store, run_id="r")
        return fsm.load(store, "r"), str(list(store.read("r")))


def time_out():
    raise TimeoutError


@pytest.mark.parametrize("swallowed", [(), (Exception,)])
def test_a_stop_escalates_at_once_with_the_probes(swallowed):
    def work(attempt):
        dog = fsm.Watchdog(attempt, status=lambda: {"runner": "asleep"}, logs=lambda: "last words")
        with suppress(*swallowed):
            dog.call("fetch", {}, time_out)
        return "made up"

    state, log = run(work)
    assert (state.status, state.escalation.kind) == ("escalated", "transient_ipc")
    assert state.stages["agent"].attempts == 1
    assert "asleep" in str(state.escalation)
    assert "last words" in log
    assert "worth one retry" in log


def test_no_fallback_routes_around_a_loop():
    async def work(attempt):
        dog = fsm.Watchdog(attempt)
        while True:
            await dog.acall("find", {}, lambda: asyncio.sleep(0, "nothing"))

    state, _ = run(work, fallbacks=[fsm.Fallback("template", lambda attempt: "plain")])
    assert state.escalation.signal == "LOOP_DETECTED"


def test_advice_is_logged_when_the_attempt_passes():
    def work(attempt):
        dog = fsm.Watchdog(attempt, tools=["find"], max_corrections=1)
        return dog.call("fnd", {}, time_out, reply=len)

    state, log = run(work)
    assert state.status == "done"
    assert "fnd is not in the toolset" in log


@pytest.mark.parametrize("given", [True, False])
def test_work_that_is_not_idempotent_repeats_no_call_even_under_a_new_watchdog(given):
    mails = []

    def mail():
        mails.append(1)
        raise TimeoutError

    def work(attempt):
        for _ in range(2):
            with suppress(Exception):
                fsm.Watchdog(attempt if given else None).call("mail", {}, mail)
        return "sent"

    state, _ = run(work, idempotent=False)
    assert (state.escalation.signal, mails) == ("OUTCOME_UNKNOWN", [1])
    assert "mail failed, may have taken effect" in state.escalation.reason


def test_a_gate_of_such_work_still_gets_its_retry():
    def check(attempt):
        dog = fsm.Watchdog(attempt)
        return dog.after(dog.before("look"), error=TimeoutError()).action == "retry"

    assert run(lambda attempt: "sent", idempotent=False, verify=[check])[0].status == "done"
