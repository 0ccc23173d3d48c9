import asyncio
from contextlib import suppress

import httpx
import pytest

import fsm
from fsm.adapters import open_store
from support.http import DROP, Reply, serve


def run(work, **options):
    with open_store("memory:") as store:
        flow = fsm.Workflow("w", [fsm.Stage("agent", work, **options)])
        fsm.run(flow, store, run_id="r")
        return fsm.load(store, "r"), str(list(store.read("r")))


@fsm.step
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
        return dog.after(dog.before("look"), error=ConnectionRefusedError()).action == "retry"

    assert run(lambda attempt: "sent", idempotent=False, verify=[check])[0].status == "done"


def run_again(store, work, **options):
    return fsm.run(fsm.Workflow("w", [fsm.Stage("agent", work, **options)]), store, run_id="r")


@pytest.mark.parametrize(
    ("answer", "output", "requests"), [({}, "sent", 2), ({"output": "mail 17"}, "mail 17", 1)]
)
@pytest.mark.parametrize("reply", [DROP, Reply(503), Reply(503, headers={"Retry-After": "20"})])
def test_a_post_that_is_cut_off_goes_to_a_person(memory, reply, answer, output, requests):
    with serve(reply, Reply(body="sent")) as server:

        def work(attempt):
            def mail():
                return httpx.post(server.url, trust_env=False).raise_for_status().text

            for _ in range(2):
                with suppress(Exception):
                    return fsm.Watchdog().call("mail", {"to": "ann"}, mail)
            return "made up"

        stop = run_again(memory, work).escalation
        assert (stop.signal, server.count) == ("OUTCOME_UNKNOWN", 1)
        assert all(part in str(stop) for part in ['mail({"to": "ann"})', "@fsm.step"])
        fsm.resolve(memory, "r", "retry", **answer)
        assert (run_again(memory, work).outputs, server.count) == ({"agent": output}, requests)


def test_a_call_that_the_loop_times_out_is_not_made_again(memory):
    mails = []

    async def work(attempt):
        async def mail():
            mails.append(1)
            limit.reschedule(0)
            await asyncio.Event().wait()

        dog = fsm.Watchdog(attempt)
        for _ in range(2):
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as limit:
                    await dog.acall("mail", {}, mail)

    assert (run_again(memory, work).escalation.signal, mails) == ("OUTCOME_UNKNOWN", [1])


@pytest.mark.parametrize("where", ["stage", "step"])
@pytest.mark.slow
def test_a_safe_call_waits_out_an_outage(memory, clock, where):
    shop = {where: fsm.Service("shop")}
    with serve(*[Reply(503)] * 9, Reply(body="page")) as server:

        def get():
            return httpx.get(server.url, trust_env=False).raise_for_status().text

        fetch = fsm.step(get, uses=shop["step"]) if where == "step" else get
        state = run_again(
            memory, lambda a: fsm.Watchdog(a).call("get", {}, fetch), uses=shop.get("stage")
        )
    assert state.outputs == {"agent": "page"}


def test_a_steps_second_try_repeats_no_effect_in_it(memory):
    paid, tries = [], []
    pay = fsm.effect(lambda: paid.append(1), name="pay")

    @fsm.step
    def settle():
        tries.append(pay())
        return "settled" if tries[1:] else time_out()

    state = run_again(memory, lambda a: fsm.Watchdog(a).call("settle", {}, settle))
    assert (state.outputs, len(tries), paid) == ({"agent": "settled"}, 2, [1])
