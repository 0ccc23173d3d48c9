"""Steps, effects and spending, as a program uses them."""

import asyncio
import json
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import ModuleType

import pytest

import fsm
from fsm import core
from fsm.adapters import open_store
from support.command_line import invoke
from support.engines import awaited
from support.timeouts import TIMEOUT

pytestmark = pytest.mark.usefixtures("clock")


@dataclass
class Order:
    number: int


def run(store, work, policy=None, drive=fsm.run, **options):
    flow = fsm.Workflow("w", [fsm.Stage("s", work, **options)], policy or fsm.Policy())
    return drive(flow, store, run_id="r")


def blip_once(attempt):
    if not attempt.history:
        raise ConnectionResetError


def counted(decorator, result=lambda *args: list(args)):
    """A step or an effect, and the arguments of each call that was really made."""
    made = []

    def call(*args):
        made.append(args)
        return result(*args)

    return decorator(call), made


def test_outside_a_stage_they_are_ordinary_calls():
    @fsm.effect
    def refund(order: Order, *, why: str = "") -> Order:
        """Pays back."""
        return order

    assert refund(given := Order(1)) is given
    assert (refund.__name__, refund.__doc__) == ("refund", "Pays back.")


def test_a_call_is_known_by_its_arguments_and_not_by_its_position(any_store):
    ask, made = counted(fsm.step)

    def work(attempt):
        order = ["a", "b", "a"] if not attempt.history else ["b", "c", "a", "a", "a"]
        answers = [ask(question) for question in order]
        blip_once(attempt)
        return answers

    assert run(any_store, work).outputs["s"] == [["b"], ["c"], ["a"], ["a"], ["a"]]
    assert made == [("a",), ("b",), ("a",), ("c",), ("a",)]
    assert not fsm.replay(any_store, "r").diverged


def test_a_result_is_rebuilt_by_its_annotation_live_and_later(memory):
    seen = []

    @fsm.step(ignore="client")
    def find(client, number: int) -> list[Order]:
        return [Order(number)]

    def work(attempt):
        seen.append(find(object(), 7))
        blip_once(attempt)

    run(memory, work)
    assert seen == [[Order(7)]] * 2


def in_a_pool(ask):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, range(8)))


LASTING_POOL = ThreadPoolExecutor(2)


def in_threads(ask):
    threads = [threading.Thread(target=ask, args=[n]) for n in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@pytest.mark.parametrize(
    "spread", [in_a_pool, in_threads, lambda ask: list(LASTING_POOL.map(ask, range(8)))]
)
def test_threads_call_them(memory, spread):
    ask, made = counted(fsm.step)

    assert run(memory, lambda a: (spread(ask), blip_once(a))[1]).status == "done"
    assert len(made) == 8

    spread(ask)  # outside the stage again
    assert len(made) == 16


@pytest.mark.parametrize("drive", [fsm.run, awaited])
def test_gather_calls_them_and_calls_with_one_key_are_one_effect(memory, drive):
    asked, refunded = [], []

    @fsm.step
    async def ask(number):
        asked.append(number)
        return number * 2

    @fsm.effect(key=lambda order, why: order)
    async def refund(order, why):
        await asyncio.sleep(0)
        refunded.append(why)
        return why

    async def work(attempt):
        results = await asyncio.gather(*map(ask, range(5)), refund(7, "late"), refund(7, "broken"))
        blip_once(attempt)
        return results

    assert run(memory, work, drive=drive).outputs["s"] == [0, 2, 4, 6, 8, "late", "late"]
    assert (sorted(asked), refunded) == ([0, 1, 2, 3, 4], ["late"])


def test_a_recorded_step_still_counts_the_effects_within_it(memory):
    mail, sent = counted(fsm.effect)
    notify = fsm.step(lambda: mail("ann"))

    def work(attempt):
        notify()
        blip_once(attempt)
        mail("ann")

    run(memory, work)
    assert len(sent) == 2


def test_a_handlers_own_retry_of_an_open_effect_does_not_make_it_twice(memory):
    def lose_the_reply():
        raise TimeoutError

    pay, paid = counted(fsm.effect, lose_the_reply)

    def work(attempt):
        for _ in range(3):
            try:
                return pay()
            except Exception:
                continue
        return "gave up"

    assert (run(memory, work).escalation.signal, len(paid)) == ("OUTCOME_UNKNOWN", 1)


def test_an_idempotent_effect_is_called_again_with_its_own_key(memory):
    keys = []

    @fsm.effect(idempotent=True)
    def pay(order):
        keys.append(fsm.current_attempt().key)
        if len(keys) == 1:
            raise TimeoutError

    state = run(memory, lambda a: keys.extend([pay(1), pay(2), a.key]))

    assert state.status == "done"
    assert keys[0] == keys[1] != keys[2] != keys[-1] != keys[0]


def test_an_effect_whose_result_cannot_be_kept_is_not_made_again(memory):
    pay, paid = counted(fsm.effect, object)

    stop = run(memory, lambda a: pay()).escalation

    assert (stop.signal, len(paid)) == ("OUTCOME_UNKNOWN", 1)
    assert "is not JSON data" in stop.reason


def test_a_rejected_reply_does_not_refund_again_and_the_model_is_told(memory):
    refund, made = counted(fsm.effect(name="refund"))
    prompts = []

    def work(attempt):
        prompts.append(fsm.guidance())
        return refund(7)

    run(memory, work, verify=[lambda a: a.number > 1])

    assert len(made) == 1
    assert "already been done" in prompts[1]
    assert "refund(args=(7,)) gave [7]" in prompts[1]


def test_the_model_is_told_that_what_its_rejected_reply_reports_was_undone(memory):
    refund, made = counted(fsm.effect(name="refund", undo=lambda result, order: None))
    prompts = []

    def work(attempt):
        prompts.append(fsm.guidance())
        refund(7)
        if len(prompts) == 2:
            raise TimeoutError
        return "Refunded."

    run(memory, work, verify=[lambda a: a.number > 1])

    assert len(made) == 2
    for prompt in prompts[1:]:
        assert prompt.endswith("Do it again if it is still wanted:\n- refund(args=(7,))")


def test_guidance_stays_the_same_across_a_transient_retry_once_there_are_steps(memory):
    ask, made = counted(fsm.step)

    run(memory, lambda a: (ask(fsm.guidance()), blip_once(a))[0])

    assert len(made) == 1


def test_an_effect_that_was_undone_is_a_new_request(memory):
    book, _ = counted(fsm.effect(undo=lambda result: None), lambda: fsm.current_attempt().key)
    keys = []

    run(memory, lambda a: keys.append(book()), verify=[lambda a: a.number > 1])

    assert len(set(keys)) == 2


def test_a_step_is_one_commit_with_what_it_spent_and_an_effect_two(memory, monkeypatch):
    appends, append = [], memory.append
    monkeypatch.setattr(memory, "append", lambda *a, **k: appends.append(1) or append(*a, **k))
    ask = fsm.step(lambda: fsm.current_attempt().spend(0.25, 10))
    pay, _ = counted(fsm.effect)

    def work(attempt):
        counts = [len(appends)]
        for call in ask, pay:
            call()
            counts.append(len(appends))
        blip_once(attempt)
        work.counts = counts

    def first(attempt):
        before = len(appends)
        ask()
        pay()
        return len(appends) - before

    assert run(memory, first).outputs["s"] == 3
    memory.delete("r")
    state = run(memory, work)
    assert len(set(work.counts)) == 1  # a replayed call commits nothing
    assert (state.cost, state.tokens, state.stages["s"].cost) == (0.25, 10, 0.25)


def test_a_growing_conversation_is_not_stored_at_each_step(memory):
    ask = fsm.step(lambda conversation: "x" * 100)

    def work(attempt):
        conversation = []
        for _ in range(200):
            conversation.append(ask(conversation))

    run(memory, work)

    assert max(map(len, memory.read("r")[1:-1])) < 700  # with its latest message


@pytest.mark.slow
def test_past_the_limit_on_steps_the_work_is_stopped(memory):
    ask, made = counted(fsm.step)

    stop = run(memory, lambda a: [ask(n) for n in range(10_009)]).escalation

    assert (len(made), stop.kind) == (10_000, "resource")
    assert "limit of 10,000" in stop.reason


def test_steps_that_differ_each_time_are_no_progress(memory):
    ask, _ = counted(fsm.step)

    def work(attempt):
        ask(len(attempt.history))
        raise TimeoutError

    state = run(memory, work)

    assert (state.status, len(state.escalation.history)) == ("blocked", 4)


def test_gates_and_failed_attempts_spend(memory):
    def work(attempt):
        attempt.spend(cost=0.1)
        blip_once(attempt)

    state = run(memory, work, verify=[lambda a: a.spend(tokens=5) or True])

    assert (state.cost, state.tokens) == (0.2, 5)


def test_a_model_of_unknown_price_is_not_free(memory):
    def work(attempt):
        attempt.spend(0, 10, unpriced="own-model")
        fsm.step(lambda: None)()

    assert "'own-model' is not known" in run(memory, work, fsm.Policy(max_cost=5)).escalation.reason


def test_max_time_leaves_out_the_rest_and_cuts_the_work(memory, clock):
    async def endless(attempt):
        await asyncio.Event().wait()

    stages = [
        fsm.Stage("a", lambda a: clock.advance(9.99), approval="before"),
        fsm.Stage("b", endless),
    ]
    flow = fsm.Workflow("w", stages, fsm.Policy(max_time=10))
    fsm.run(flow, memory, run_id="r")
    clock.advance(3600)
    fsm.resolve(memory, "r", "approve")
    clock.advance(3600)

    stop = fsm.run(flow, memory, run_id="r").escalation

    assert (stop.stage, stop.signal) == ("b", "BUDGET_EXHAUSTED")


def test_a_handler_that_was_abandoned_can_make_no_more_effects(memory):
    pay, paid = counted(fsm.effect)
    go, ended = threading.Event(), threading.Event()

    def work(attempt):
        try:
            go.wait(30)
            pay()
        finally:
            ended.set()

    run(memory, work, timeout=0.01, max_attempts=1)
    go.set()

    assert ended.wait(30)
    assert paid == []


def test_a_host_that_calls_the_handler_itself_has_steps_too(memory):
    ask, made = counted(fsm.step)
    flow = fsm.Workflow("w", [fsm.Stage("s")], fsm.Policy(wait=0))
    host, decision = fsm.Stepper(flow, memory), core.start(flow, run_id="r", now=0)

    for result in TimeoutError(), None, "done":
        for action in *host.actions(), *decision.actions:
            with action.attempt:
                _ = action.role == "work" and ask("question")
            assert pickle.loads(pickle.dumps(action.attempt)) == action.attempt
        host.report(host.actions()[0], result)
        decision = core.decide(decision.snapshot, core.Result(decision.actions[0], result), now=1)

    assert (host.state().status, decision.status, len(made)) == ("done", "done", 2)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: fsm.step(lambda: (yield)), "must be a function that returns"),
        (lambda: fsm.step(ignore="client")(lambda: None), "no argument 'client' to ignore"),
        (lambda: fsm.effect(undo="cancel"), "undo must be a function"),
        (lambda: fsm.Policy(max_cost=0), "max_cost must be a number, above 0"),
        (lambda: fsm.Attempt().spend(cost=float("nan")), "cost must be a number"),
    ],
)
def test_a_mistake_is_named(define, message):
    with pytest.raises(fsm.DefinitionError, match=message):
        define()


def test_an_argument_that_cannot_be_compared_is_named(memory):
    ask = fsm.step(lambda client: None)

    assert "ignore=" in run(memory, lambda a: ask(threading.Lock())).escalation.reason


def test_calls_and_spending_show_in_the_log_the_status_and_the_reports(tmp_path):
    ask = fsm.step(lambda: fsm.current_attempt().spend(0.5, 1200), name="ask")
    book = fsm.effect(lambda seat: 1, name="book", undo=lambda result, seat: None)
    with open_store(path := tmp_path / "runs.db") as store:
        run(store, lambda a: [ask(), book("<12A>")], approval="after")
        fsm.resolve(store, "r", "skip")
        markdown, page = (fsm.report(store, "r", format=form) for form in ("markdown", "html"))
    log, status = (invoke(word, "r", "--store", str(path)).output for word in ("log", "status"))

    assert "step ask" in log
    assert "effect book(seat=" in log
    assert "- ask (cost 0.5, 1,200 tokens)" in markdown
    assert r"- book(seat='\<12A\>') (effect, to be undone)" in markdown
    assert "<b>ask</b>" in page
    assert "<b>book(seat=" in page
    assert "<12A>" not in page
    assert "cost 0.5, 1,200 tokens" in status
    assert "the undo of book(seat='<12A>')" in status


@pytest.mark.parametrize("drive", [fsm.run, awaited])
def test_when_one_branch_fails_its_siblings_effect_is_seen_through_and_no_other_begins(
    memory, drive
):
    made = []

    @fsm.effect
    async def mail(to, begun):
        events[begun].set()
        await events["failed"].wait()
        for _ in range(5):
            await asyncio.sleep(0)
        made.append(to)

    async def sibling():
        await mail("ann", "first")
        await mail("bob", "second")

    async def failing(attempt):
        await events["first"].wait() if not attempt.history else None
        events["failed"].set()
        blip_once(attempt)

    async def work(attempt):
        events.update({name: asyncio.Event() for name in ("first", "second", "failed")})
        await asyncio.gather(sibling(), failing(attempt))

    events = {}
    assert (run(memory, work, drive=drive).status, made) == ("done", ["ann", "bob"])


def test_a_retry_waits_for_an_effect_that_the_abandoned_handler_is_still_making(memory, timeouts):
    refunds, retried = [], threading.Event()

    @fsm.effect(lookup=lambda: refunds or None)
    def refund():
        timeouts.expire()
        assert not retried.wait(0.2)
        refunds.append(7)

    def work(attempt):
        if attempt.history:
            retried.set()
        refund()

    assert (run(memory, work, timeout=TIMEOUT, max_attempts=5).status, refunds) == ("done", [7])


@pytest.mark.parametrize("lookup", [None, lambda: 1 / 0], ids=["cancelled", "its lookup fails"])
def test_no_other_way_is_taken_while_an_effect_may_have_happened(memory, lookup):
    invoice, invoiced = counted(fsm.effect)

    @fsm.effect(lookup=lookup)
    async def card():
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    async def work(attempt):
        await asyncio.gather(asyncio.ensure_future(card()), return_exceptions=True)
        invoice()

    assert (run(memory, work).status, invoiced) == ("escalated", [])


def test_an_undo_gets_the_arguments_as_they_were_and_the_ignored_ones_live(memory):
    undone, client = [], object()
    book = fsm.effect(
        lambda client, seats: 1, ignore="client", undo=lambda _, *given: undone.append(given)
    )

    def work(attempt):
        book(client, seats := ["12A"])
        seats.clear()

    run(memory, work, verify=[lambda a: a.number > 1])

    assert undone == [(client, ["12A"])]


@pytest.mark.parametrize(("has_undo", "story"), [(False, "+"), (True, "+-+")])
def test_an_effect_within_another_is_part_of_it(memory, has_undo, story):
    told = []
    seat = fsm.effect(lambda: told.append("+"), name="seat", undo=lambda _: told.append("own"))
    trip = fsm.effect(
        lambda: seat(), name="trip", undo=(lambda _: told.append("-")) if has_undo else None
    )

    run(memory, lambda a: trip(), verify=[lambda a: a.number > 1])

    assert "".join(told) == story


def test_two_effects_of_one_name_are_not_taken_for_each_other(memory, monkeypatch):
    modules = {name: ModuleType(name) for name in ("mail", "sms")}
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
        exec("import fsm\n@fsm.effect\ndef send(to): return 1", vars(module))

    def work(attempt):
        return modules["mail" if attempt.number == 1 else "sms"].send("bob")

    stop = run(memory, work, verify=[lambda a: False]).escalation
    assert "are called as send" in stop.reason


def failing_once(error):
    """The body of an effect that fails after it has happened, and the calls that were made."""
    made = []

    def call(number) -> Order:
        made.append(number)
        if len(made) == 1:
            raise error
        return Order(number)

    return call, made


def test_a_result_that_a_person_gave_and_that_does_not_fit_is_asked_for_again(memory):
    call, made = failing_once(TimeoutError())
    place = fsm.effect(call)
    run(memory, lambda a: place(1).number)
    fsm.resolve(memory, "r", "retry", output="re_123")
    stop = run(memory, lambda a: place(1).number).escalation
    assert stop.signal == "OUTCOME_UNKNOWN"
    assert "does not fit" in stop.reason
    fsm.resolve(memory, "r", "retry", output={"number": 3})
    assert (run(memory, lambda a: place(1).number).outputs, made) == ({"s": 3}, [1])


def test_a_reply_that_cannot_be_read_leaves_an_effect_open(memory):
    call, made = failing_once(json.JSONDecodeError("Expecting value", "<html>", 0))
    place = fsm.effect(call)
    assert (run(memory, lambda a: place(1)).escalation.signal, made) == ("OUTCOME_UNKNOWN", [1])


def test_an_effect_that_a_limit_stops_midway_is_not_made_again_unasked(memory):
    pay, _ = counted(fsm.step, lambda n: fsm.current_attempt().spend(cost=1))
    outer, made = counted(fsm.effect(name="outer"), lambda: [pay(1), pay(2)])
    state = run(memory, lambda a: outer(), fsm.Policy(max_cost=1))
    assert (state.escalation.signal, len(made)) == ("OUTCOME_UNKNOWN", 1)


def test_a_limit_does_not_become_feedback(memory):
    ask, made = counted(fsm.step, lambda *prompt: fsm.current_attempt().spend(cost=1))

    def work(attempt):
        return [ask(1, attempt.feedback), ask(2, attempt.feedback)]

    run(memory, work, fsm.Policy(max_cost=1))
    fsm.resolve(memory, "r", "retry")
    assert (run(memory, work, fsm.Policy(max_cost=5)).status, made) == ("done", [(1, ""), (2, "")])


def test_an_effect_that_calls_itself_with_its_own_key_is_refused(memory):
    @fsm.effect(key=lambda order, tries=0: order)
    def refund(order, tries=0):
        return refund(order, tries + 1)

    assert "calls itself" in run(memory, lambda a: refund(7)).escalation.reason
