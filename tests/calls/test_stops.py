"""Approvals, limits, late work, threads, and a workflow that no longer fits."""

import asyncio
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from multiprocessing.pool import ThreadPool

import pytest

import fsm
from fsm import Stage, Workflow, _limits
from fsm.adapters import open_store
from support.timeouts import TIMEOUT

# --- Approvals


def guarded(paid, mark):
    def refund(euros):
        if euros > 100 and not fsm.current_attempt().approved:
            raise fsm.ApprovalNeeded(f"{euros} euros")
        paid.append(euros)
        return "paid"

    return mark(refund)


def swallowing(call, *args):
    try:
        return call(*args)
    except Exception as error:
        return f"it failed: {error}"


@pytest.mark.parametrize("mark", [fsm.effect, fsm.step, lambda plain: plain])
def test_a_request_for_approval_cannot_be_swallowed(go, memory, mark):
    paid = []
    refund = guarded(paid, mark)
    tool = fsm.step(lambda: swallowing(refund, 150))

    assert go(lambda a: swallowing(tool)).escalation.signal == "APPROVAL_REQUIRED"
    fsm.resolve(memory, "r", "approve")
    assert (go(lambda a: swallowing(tool)).outputs, paid) == ({"s": "paid"}, [150])


@pytest.mark.parametrize("mark", [fsm.effect, fsm.step])
def test_an_approval_is_for_the_call_that_asked(go, memory, mark):
    paid, seen = [], []
    refund = guarded(paid, mark)

    def work(attempt):
        seen.append(attempt.approved)
        return refund(150), refund(900)

    go(work)
    fsm.resolve(memory, "r", "approve")
    assert (go(work).escalation.reason, paid) == ("900 euros", [150])
    fsm.resolve(memory, "r", "approve")
    assert (go(work).status, paid, seen) == ("done", [150, 900], [None] * 3)


def test_an_approval_does_not_cover_other_arguments_under_the_same_key(go, memory):
    paid = []
    refund = guarded(paid, fsm.effect(key=lambda euros: "order 7"))
    go(lambda a: refund(150))
    fsm.resolve(memory, "r", "approve")

    assert (go(lambda a: refund(900)).escalation.reason, paid) == ("900 euros", [])


# --- Limits


def pay(cost=1):
    fsm.current_attempt().spend(cost=cost)


def test_near_a_limit_fewer_items_start_at_once(go):
    async def item(attempt):
        await asyncio.sleep(0)
        pay()

    first = Stage("first", lambda a: [pay() for _ in range(9)])
    state = go(first, Stage("s", item, each=lambda a: range(8)), policy={"max_cost": 10})

    assert (state.escalation.signal, state.cost) == ("BUDGET_EXHAUSTED", 10)


def test_and_so_do_fewer_steps(go):
    @fsm.step
    async def ask(number):
        await asyncio.sleep(0)
        pay()

    async def work(attempt):
        for number in range(7):
            await ask(number)
        await asyncio.gather(*map(ask, range(10, 18)))

    state = go(work, policy={"max_cost": 10})

    assert (state.escalation.signal, state.cost) == ("BUDGET_EXHAUSTED", 10)


@pytest.mark.parametrize("steps", [0, 3])
def test_a_nested_stage_spends_against_its_callers_limit(go, memory, steps):
    paid = []

    def ask(*_):
        paid.append(pay())

    @fsm.stage(memory, name="inner")
    def inner(number):
        return [fsm.step(ask)(step) for step in range(steps)] or ask()

    def work(attempt):
        return [swallowing(inner, number) for number in range(6)]

    state = go(work, policy={"max_cost": 4})
    assert (state.escalation.signal, state.cost, len(paid)) == ("BUDGET_EXHAUSTED", 4, 4)

    fsm.resolve(memory, "r", "retry")
    state = go(work, policy={"max_cost": 100})
    assert (state.status, state.cost, len(paid)) == ("done", 6 * (steps or 1), 6 * (steps or 1))
    assert "failed" not in str(state.outputs)


def test_what_an_undo_spends_is_counted(go, memory):
    book = fsm.effect(undo=lambda result: pay(2))(lambda: pay())
    go(lambda a: book(), approval="after")
    fsm.resolve(memory, "r", "abort")

    assert go(lambda a: book(), approval="after").cost == 3


@pytest.mark.parametrize("was", ["at work", "waiting"])
def test_the_time_that_the_process_was_dead_does_not_count(memory, clock, was):
    flow = Workflow("w", [Stage("s", lambda a: "fine")], fsm.Policy(max_time=60))
    stepper = fsm.Stepper(flow, memory, run_id="r")
    [action] = stepper.actions()
    if was == "waiting":
        stepper.report(action, ConnectionResetError())
    clock.advance(3600)
    if was == "at work":
        stepper.lost(action)

    assert fsm.run(flow, memory, run_id="r").status == "done"


def test_a_limit_that_would_not_reach_a_child_is_refused():
    stages = [Stage("t", lambda a: 1)]
    with pytest.raises(fsm.DefinitionError, match="timeout"):
        Stage("s", Workflow("c", stages), timeout=5)
    with pytest.raises(fsm.DefinitionError, match="max_cost"):
        Stage("s", Workflow("c", stages, fsm.Policy(max_cost=1)))


# --- Late work


def until_given_up():
    """Blocks until the handler that this is called from has run past its timeout."""
    ask = fsm.step(name="probe")(lambda number: None)
    attempt, pause = fsm.current_attempt(), threading.Event()

    def is_refused(number):
        with attempt:
            return swallowing(ask, number) is not None

    for number in range(10_000):  # from a new context, since a call under way may go on
        if Context().run(is_refused, number):
            return
        pause.wait(0.01)


def test_no_retry_begins_beside_an_effect_that_timed_out(go, timeouts):
    story = []

    @fsm.effect
    def refund():
        timeouts.expire()
        until_given_up()
        story.append("paid")
        return "receipt"

    def work(attempt):
        story.append("began")
        return refund()

    assert (go(work, timeout=TIMEOUT).outputs, story) == (
        {"s": "receipt"},
        ["began", "paid", "began"],
    )


@pytest.mark.parametrize("lookup", [None, lambda: None])
def test_past_a_stated_time_a_person_is_asked_and_its_end_is_still_recorded(
    go, memory, monkeypatch, lookup, timeouts
):
    monkeypatch.setattr(_limits, "LATE_EFFECT", 0.1)
    may_end, has_ended, paid = threading.Event(), threading.Event(), []

    @fsm.effect(lookup=lookup)
    def refund():
        timeouts.expire()
        return may_end.wait(30) and paid.append(pay())

    def work(attempt):
        refund()
        has_ended.set()

    stop = go(work, timeout=TIMEOUT).escalation
    may_end.set()
    assert has_ended.wait(30)

    assert stop.signal == "OUTCOME_UNKNOWN"
    assert "has ended since" in str(fsm.load(memory, "r").escalation)
    fsm.resolve(memory, "r", "retry")
    state = go(work, timeout=TIMEOUT)
    assert (state.status, state.cost, len(paid)) == ("done", 1, 1)


def test_what_is_spent_after_the_run_has_ended_is_counted(go, memory, monkeypatch, timeouts):
    monkeypatch.setattr(_limits, "LATE_STEP", 0)
    may_end, has_ended = threading.Event(), threading.Event()

    @fsm.step
    def ask():
        timeouts.expire()
        return may_end.wait(30) and pay()

    def work(attempt):
        if attempt.number == 1:
            ask()
            has_ended.set()

    assert go(work, timeout=TIMEOUT).status == "done"
    may_end.set()
    assert has_ended.wait(30)

    assert fsm.load(memory, "r").cost == 1
    assert not fsm.replay(memory, "r").diverged


def test_a_step_whose_sibling_failed_is_kept(go):
    made, errors = [], [RuntimeError("HTTP 503")]

    async def work(attempt):
        has_begun, has_failed = asyncio.Event(), asyncio.Event()

        @fsm.step
        async def slow():
            made.append(has_begun.set())
            await has_failed.wait()

        @fsm.step
        async def failing():
            if errors:
                await has_begun.wait()
                raise errors.pop()

        try:
            await asyncio.gather(slow(), failing())
        finally:
            asyncio.get_running_loop().call_later(0.05, has_failed.set)

    assert (go(work).status, len(made)) == ("done", 1)


def test_an_abort_lets_the_effects_under_way_end_and_undoes_them(tmp_path):
    booked, all_in = set(), threading.Barrier(5)

    @fsm.effect(undo=lambda result, seat: booked.remove(seat))
    def book(seat):
        all_in.wait(30)
        until_given_up()
        booked.add(seat)

    flow = Workflow("w", [Stage("s", lambda a: book(a.item), each=lambda a: range(4))])
    with open_store(str(tmp_path / "runs.db")) as store, ThreadPoolExecutor() as pool:
        running = pool.submit(fsm.run, flow, store, run_id="r")
        all_in.wait(30)
        fsm.resolve(store, "r", "abort")

        assert (running.result(30).status, booked) == ("aborted", set())
        assert "".join(store.read("r")).count('"rule":"undone"') == 4


# --- Threads


def test_a_call_in_a_thread_that_may_serve_any_run_is_refused(go):
    made = []
    book = fsm.effect(lambda: made.append(1))

    def work(attempt):
        with ThreadPool(1) as pool:
            pool.apply(book)

    assert ("with attempt:" in go(work).escalation.reason, made) == (True, [])


def test_there_it_belongs_to_the_attempt_that_is_named(go):
    jobs, results = queue.Queue(), queue.Queue()
    book = fsm.effect(lambda: "booked")

    def serve():
        with jobs.get():
            results.put(book())

    def work(attempt):
        threading.Thread(target=serve, daemon=True).start()
        jobs.put(attempt)
        return results.get(timeout=30)

    assert go(work, verify=[lambda a: len(a.effects) == 1]).outputs == {"s": "booked"}


def test_a_call_after_its_attempt_has_ended_is_refused(go):
    attempts = []
    go(lambda a: attempts.append(a))

    with attempts[0], pytest.raises(fsm.DefinitionError, match="has ended"):
        fsm.effect(lambda: 1)()


# --- A workflow that no longer fits


def leave_at_the_wait(transition):
    if transition.wait_until:
        raise KeyboardInterrupt


def before_and_after(**options):
    stages = [Stage("pay", lambda a: "paid", approval="after"), Stage("tell", lambda a: "told")]
    added = Stage("new", lambda a: None)
    return Workflow("w", stages, **options), Workflow("w", [added, *stages], **options)


def test_a_worker_escalates_a_run_that_no_longer_fits_and_says_what_changed(memory, clock):
    told = []
    old, new = before_and_after(notify=told.append)
    fsm.run(old, memory, run_id="r")
    fsm.resolve(memory, "r", "approve")

    fsm.Worker(memory, new).run(until_idle=True)

    assert fsm.load(memory, "r").status == "escalated"
    assert "started as 'pay', and is now 'new'" in told[-1].reason
    assert fsm.run(old, memory, run_id="r").outputs == {"pay": "paid", "tell": "told"}
    assert not fsm.replay(memory, "r").diverged


@pytest.mark.parametrize("answer", [None, "skip"])
def test_a_batch_of_children_rests_whole_and_goes_on(memory, clock, answer):
    errors = [ConnectionResetError()]

    def work(attempt):
        if errors:
            raise errors.pop()

    batch = Stage("s", Workflow("c", [Stage("t", work)]), each=lambda a: [1, 2])
    old = Workflow("w", [batch, Stage("last", lambda a: 1)], fsm.Policy(max_parallel=1))
    with pytest.raises(KeyboardInterrupt):
        fsm.run(old, memory, run_id="r", on_transition=leave_at_the_wait)
    with pytest.raises(fsm.RefusedError, match="no longer fits"):
        fsm.run(before_and_after()[1], memory, run_id="r")
    if answer:
        fsm.resolve(memory, "r", answer)

    assert fsm.run(old, memory, run_id="r").outputs["last"] == 1


def test_such_a_run_can_be_aborted_and_undone_under_the_new_workflow(memory, clock):
    booked = []
    book = fsm.effect(undo=lambda result: booked.pop())(lambda: booked.append(1))

    def work(attempt):
        book()
        raise ConnectionResetError

    old = Workflow("w", [Stage("s", tasks=[fsm.Task("t", work)])])
    with pytest.raises(KeyboardInterrupt):
        fsm.run(old, memory, run_id="r", on_transition=leave_at_the_wait)
    new = before_and_after()[1]
    with pytest.raises(fsm.RefusedError, match="no longer fits"):
        fsm.run(new, memory, run_id="r")
    assert fsm.load(memory, "r").status == "escalated"
    fsm.resolve(memory, "r", "abort")

    assert (fsm.run(new, memory, run_id="r").status, booked) == ("aborted", [])
