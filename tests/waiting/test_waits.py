"""`sleep`, `receive` and `send`, within one process."""

import asyncio
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import fsm
from fsm import DefinitionError, Policy, RefusedError, Stage, Workflow

DAY = 86_400


def flow(handler, policy=None, **more):
    return Workflow("w", [Stage("s", handler, **more)], policy or Policy())


def run_with(workflow, store, *messages):
    fsm.start(workflow, store, run_id="r")
    for data in messages:
        fsm.send(store, "r", "t", data)
    return fsm.run(workflow, store, run_id="r")


def until_it_waits(workflow, store):
    """A host, so that the test can look at the waiting run."""
    host = fsm.Stepper(workflow, store, run_id="r")
    while (actions := host.actions()) and actions[0].role != "wait":
        host.perform(actions[0])
    return host


@pytest.mark.parametrize("duration", ["2d", 2 * DAY, timedelta(days=2)])
def test_a_sleep_spends_neither_an_attempt_nor_time(memory, clock, duration):
    began = clock.now()

    state = run_with(flow(lambda a: fsm.sleep(duration), Policy(max_time=5), timeout=5), memory)

    assert (state.status, state.stages["s"].attempts) == ("done", 1)
    assert clock.now() - began == 2 * DAY


def test_a_plain_handler_stays_in_its_caller_s_thread_after_a_wait(memory, clock):
    def work(attempt):
        fsm.sleep(1)
        return threading.get_ident()

    assert run_with(flow(work), memory).outputs == {"s": threading.get_ident()}


def test_a_sleep_ends_at_the_time_that_it_first_recorded(memory, clock):
    workflow, began = flow(lambda a: fsm.sleep("2d")), clock.now()
    until_it_waits(workflow, memory)
    clock.advance(DAY)

    assert fsm.run(workflow, memory, run_id="r").status == "done"
    assert clock.now() - began == 2 * DAY


def test_outside_a_stage_a_sleep_is_ordinary_and_nothing_can_be_received(clock):
    fsm.sleep(3)
    fsm.sleep(timedelta(seconds=-1))
    fsm.emit("to nobody")

    assert clock.waits == [3, 0]
    with pytest.raises(DefinitionError, match="outside a stage"):
        fsm.receive("t")


def test_early_messages_come_in_order_and_one_id_once(any_store, clock):
    workflow = flow(lambda a: [fsm.receive("t", timeout="1h") for _ in range(3)])
    fsm.start(workflow, any_store, run_id="r")
    for topic, data, id in ("t", 1, "a"), ("other", 2, "b"), ("t", 3, "a"), ("t", {"n": 4}, None):
        fsm.send(any_store, "r", topic, data, id=id)

    assert fsm.run(workflow, any_store, run_id="r").outputs == {"s": [1, {"n": 4}, None]}
    fsm.send(any_store, "r", "t", 1, id="a")  # a webhook that is sent again after the end
    assert not fsm.replay(any_store, "r").diverged


def test_a_message_that_comes_after_the_timeout_is_for_the_next_call(memory, clock):
    workflow = flow(lambda a: [fsm.receive("t", timeout=10), fsm.receive("t")])
    until_it_waits(workflow, memory)
    clock.advance(11)
    fsm.send(memory, "r", "t", "late")

    assert fsm.run(workflow, memory, run_id="r").outputs == {"s": [None, "late"]}


def test_a_message_that_came_in_time_is_taken_however_late_the_driver(memory, clock):
    workflow = flow(lambda a: fsm.receive("t", timeout=10))
    until_it_waits(workflow, memory)
    fsm.send(memory, "r", "t", "in time")
    clock.advance(DAY)

    assert fsm.run(workflow, memory, run_id="r").outputs == {"s": "in time"}


@pytest.mark.parametrize("error", [TimeoutError("slow"), fsm.StageError("logic", "wrong")])
def test_later_attempts_get_the_same_messages_and_later_stages_do_not(memory, clock, error):
    errors = [error]

    def first(attempt):
        got = [fsm.receive("t"), fsm.receive("t")]
        if errors:
            raise errors.pop()
        return got

    stages = [Stage("a", first), Stage("b", lambda a: fsm.receive("t"))]

    assert run_with(Workflow("w", stages), memory, 1, 2, 3).outputs == {"a": [1, 2], "b": 3}


@pytest.mark.parametrize(
    ("timeout", "expected"), [(60, [None, "paid 2", "paid 3"]), (None, ["paid 2", "paid 3"])]
)
def test_and_each_at_the_call_that_got_it(memory, clock, tmp_path, timeout, expected):
    pay = fsm.step(name="pay")(lambda text: fsm.send(memory, "r", "bank", text))

    def confirm(attempt):
        if attempt.number > 1:
            pay("paid 3")
            return [fsm.receive("bank", timeout=timeout) for _ in expected]
        silence = fsm.receive("bank", timeout=60)
        pay("paid 2")
        return [silence, fsm.receive("bank", timeout=60), fsm.receive("bank", timeout=60)]

    workflow = Workflow("w", [Stage("s", confirm, verify=lambda attempt: attempt.number > 1)])

    assert fsm.run(workflow, memory, run_id="r").outputs == {"s": expected}
    (tmp_path / "r.jsonl").write_text("\n".join(memory.read("r")))
    assert fsm.testing.rerun(workflow, tmp_path / "r.jsonl").outputs == {"s": expected}


@pytest.mark.parametrize("mark", [fsm.step, fsm.effect])
@pytest.mark.parametrize("kind", ["permission", "resource", "tool_not_found", "unknown"])
def test_a_bare_retry_goes_on_from_the_last_wait(memory, clock, mark, kind):
    asked, errors, began = [], [fsm.StageError(kind, "mend it")], clock.now()

    @mark
    def answer(text):
        asked.append(text)
        if text == "c" and errors:
            raise errors.pop()
        return text.upper()

    def chat(attempt):
        fsm.sleep(DAY)
        return [answer(fsm.receive("t")) for _ in range(3)]

    assert run_with(flow(chat), memory, *"abc").status == "escalated"
    fsm.resolve(memory, "r", "retry")

    assert fsm.run(flow(chat), memory, run_id="r").outputs == {"s": [*"ABC"]}
    assert (asked, clock.now() - began) == ([*"abcc"], DAY)


@pytest.mark.parametrize(("kind", "note"), [("permission", "Ask nicely."), ("loop_detected", "")])
def test_a_retry_begins_afresh_with_a_note_or_if_the_steps_were_at_fault(memory, kind, note):
    asked = []
    answer = fsm.step(name="answer")(asked.append)

    def chat(attempt):
        answer(fsm.receive("t"))
        if attempt.number == 1:
            raise fsm.StageError(kind, "no")

    run_with(flow(chat), memory, "a")
    fsm.resolve(memory, "r", "retry", note=note)

    assert (fsm.run(flow(chat), memory, run_id="r").status, asked) == ("done", ["a", "a"])


def test_a_conversation_outlasts_more_failures_than_it_has_attempts(memory, clock):
    failed = set()

    def chat(attempt):
        while (n := fsm.receive("t")) < 5:
            if n not in failed:
                failed.add(n)
                raise TimeoutError
        return n

    assert run_with(flow(chat), memory, *range(6)).outputs == {"s": 5}


def test_a_wait_cannot_be_swallowed_and_its_step_is_finished_once(memory, clock):
    asked = []

    @fsm.step
    def ask():
        asked.append(answer := fsm.receive("t"))
        return answer

    def work(attempt):
        try:
            return [ask(), ask()]
        except Exception:
            return "swallowed"

    assert run_with(flow(work), memory, 1, 2).outputs == {"s": [1, 2]}
    assert asked == [1, 2]


@pytest.mark.parametrize("awaits", [False, True])
def test_an_async_handler_waits_after_its_other_calls_have_ended(memory, clock, awaits):
    paid = []

    @fsm.effect
    async def pay():
        await asyncio.sleep(0)
        paid.append(1)
        return "paid"

    async def receive():
        return await fsm.areceive("t") if awaits else fsm.receive("t")

    async def work(attempt):
        return await asyncio.gather(pay(), receive(), receive())

    assert run_with(flow(work), memory, 1, 2).outputs == {"s": ["paid", 1, 2]}
    assert paid == [1]


@pytest.mark.parametrize("in_a_child", [False, True])
def test_waiting_items_hold_no_slot_and_keep_no_person_waiting(memory, clock, in_a_child):
    @fsm.effect(approval=True)
    def pay():
        return "paid"

    def work(attempt):
        return pay() if attempt.item == 2 else fsm.receive("t")

    run = flow(work) if in_a_child else work
    workflow = flow(run, Policy(max_parallel=1), each=lambda a: [0, 1, 2])

    assert run_with(workflow, memory).escalation.signal == "APPROVAL_REQUIRED"
    fsm.send(memory, "r", "t", "x")
    fsm.resolve(memory, "r", "approve")
    fsm.send(memory, "r", "t", "y")

    outputs = fsm.run(workflow, memory, run_id="r").outputs["s"]
    assert [each["s"] if in_a_child else each for each in outputs] == ["x", "y", "paid"]


def test_branches_that_wait_with_no_await_each_get_a_message(memory, clock):
    async def receive():
        return fsm.receive("t")

    async def work(attempt):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(receive()) for _ in range(3)]
        return [task.result() for task in tasks]

    assert run_with(flow(work), memory, 1, 2, 3).outputs == {"s": [1, 2, 3]}


def test_a_step_that_waits_leaves_its_permit_to_the_other_branches(memory, clock):
    @fsm.step(uses=fsm.Service("one at a time", max_parallel=1))
    async def ask():
        return await fsm.areceive("t")

    async def work(attempt):
        return sorted(await asyncio.gather(ask(), ask()))

    assert run_with(flow(work, timeout=30), memory, 1, 2).outputs == {"s": [1, 2]}


def test_a_loop_that_catches_everything_still_waits_and_still_asks(memory, clock):
    refund = fsm.effect(approval=True)(lambda euros: euros)

    def chat(attempt):
        for _ in range(100):
            try:
                return refund(fsm.receive("t"))
            except Exception:
                fsm.emit("Sorry, please try again.")
        pytest.fail("the loop would never end")

    assert run_with(flow(chat), memory, 5).escalation.signal == "APPROVAL_REQUIRED"
    assert not [event for event in fsm.watch(memory, "r") if event.type == "emitted"]


class DeclinedError(Exception):
    status_code = 402

    def __init__(self, *, why):
        super().__init__(f"declined: {why}")
        self.why, self.password, self.client = why, "hunter2secret", object()


@pytest.mark.parametrize("error", [fsm.StageError("logic", "no funds"), DeclinedError(why="funds")])
def test_an_effect_that_failed_before_a_wait_is_not_made_when_that_turn_is_replayed(memory, error):
    errors, charged = [error], []

    @fsm.effect
    def charge():
        if errors:
            raise errors.pop()
        charged.append(1)
        return "charged"

    def chat(attempt):
        said = []
        while fsm.receive("t"):
            try:
                said.append(charge())
            except type(error) as caught:
                said.append([str(caught), getattr(caught, "why", None) or caught.kind.value])
        return said

    for message in 1, 1, 0:  # a host keeps no handler in place
        host = until_it_waits(flow(chat), memory)
        fsm.send(memory, "r", "t", message)
        host.perform(*host.actions())
    state = until_it_waits(flow(chat), memory).state()

    assert state.outputs == {"s": [[str(error), getattr(error, "why", "logic")], "charged"]}
    assert charged == [1]
    assert "hunter2secret" not in "".join(memory.read("r"))


def test_an_effect_whose_error_ends_the_work_after_a_wait_is_made_by_the_retry(memory, clock):
    errors = [ConnectionRefusedError()]

    @fsm.effect
    def charge():
        if errors:
            raise errors.pop()
        return "charged"

    def work(attempt):
        try:
            return charge()
        except ConnectionError as error:
            fsm.sleep(60)
            raise TimeoutError from error

    assert run_with(flow(work), memory).outputs == {"s": "charged"}


def test_a_finally_sends_nothing_when_its_handler_only_waits(memory, clock):
    receiver = flow(lambda a: [fsm.receive("t", timeout=1) for _ in range(2)])
    fsm.start(receiver, memory, run_id="to")

    def work(attempt):
        outcome = "failed"
        try:
            outcome = fsm.receive("t")
        finally:
            fsm.send(memory, "to", "t", outcome)

    run_with(flow(work), memory, "paid")

    assert fsm.run(receiver, memory, run_id="to").outputs == {"s": ["paid", None]}


@pytest.mark.parametrize("method", ["shared_records", "update_record"])
def test_messages_still_arrive_after_an_error_of_the_store_s_own(memory, monkeypatch, method):
    errors, real = [RuntimeError("the connection was reset")], getattr(memory, method)

    def failing_once(*args):
        if errors and threading.current_thread().name == "fsm-requests":
            raise errors.pop()
        return real(*args)

    def work(attempt):
        fsm.send(memory, "r", "t", 1)
        return fsm.receive("t")

    monkeypatch.setattr(memory, method, failing_once)

    assert run_with(flow(work), memory).outputs == {"s": 1}
    assert not errors


def test_a_host_sees_a_wait_with_no_end_until_the_message_comes(memory, clock):
    host = until_it_waits(flow(lambda a: fsm.receive("t")), memory)
    [wait] = host.actions()
    assert wait.until is None

    host.report(wait)  # too early, so it goes on waiting
    [wait] = host.actions()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(host.perform, wait)
        fsm.send(memory, "r", "t", 7)
        waiting.result(60)
    host.perform(*host.actions())

    assert host.state().outputs == {"s": 7}


def test_messages_reach_a_run_at_work_from_two_senders_in_each_one_s_order(any_store):
    at_work, sent = threading.Event(), threading.Event()

    def work(attempt):
        at_work.set()
        assert sent.wait(60)
        return [fsm.receive("t") for _ in range(6)]

    def send_three(name):
        for n in range(3):
            fsm.send(any_store, "r", "t", [name, n])

    with ThreadPoolExecutor() as pool:
        running = pool.submit(fsm.run, flow(work), any_store, run_id="r")
        assert at_work.wait(60)
        list(pool.map(send_three, "ab"))
        sent.set()
        got = running.result(60).outputs["s"]

    assert sorted(got, key=lambda message: message[0]) == [[s, n] for s in "ab" for n in range(3)]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_worker_keeps_a_live_conversation_in_place_and_holds_nothing(memory, is_async):
    entered, heard = [], queue.Queue()

    def chat(attempt):
        entered.append(1)
        while fsm.receive("t"):
            pass

    async def achat(attempt):
        entered.append(1)
        while await fsm.areceive("t"):
            pass

    async def talk():
        workflow = flow(achat if is_async else chat, timeout=60)
        other = Workflow("other", [Stage("s", lambda a: 1)])
        async with fsm.Worker(memory, [workflow, other], slots=1, on_transition=heard.put):
            await fsm.astart(workflow, memory, run_id="r")
            for n in range(1, 6):
                await asyncio.to_thread(hear, "call_awaited")
                await fsm.asend(memory, "r", "t", n)
            await asyncio.to_thread(hear, "call_awaited")
            await fsm.astart(other, memory, run_id="o")
            await asyncio.to_thread(hear, "passed")  # in the only slot
            [waiting] = await fsm.afind(memory, activity="waiting")
            assert (waiting.reason, waiting.wakes_at) == ("a message on 't'", None)
            await fsm.asend(memory, "r", "t", 0)
            await asyncio.to_thread(hear, "passed")

    def hear(rule):
        while heard.get(timeout=60).rule != rule:
            pass

    asyncio.run(talk())

    assert len(entered) == 2


def test_a_kept_handler_does_not_go_on_after_a_rollback(memory, clock):
    def work(attempt):
        got = fsm.receive("t"), fsm.receive("t", timeout=DAY)
        return [attempt.feedback, *got]

    workflow = flow(work)
    run_with(workflow, memory, 1)
    fsm.rollback(memory, "r", "s", note="again")
    fsm.send(memory, "r", "t", 2)

    assert fsm.run(workflow, memory, run_id="r").outputs == {"s": ["again", 1, 2]}


def test_a_stage_sends_its_message_once_however_often_it_is_called(memory, clock):
    receiver = flow(lambda a: [fsm.receive("t", timeout=1) for _ in range(3)])
    fsm.start(receiver, memory, run_id="to")

    def work(attempt):
        fsm.send(memory, "to", "t", "hello")
        fsm.step(lambda: fsm.send(memory, "to", "t", "hello"))()
        fsm.sleep(1)
        return attempt.number

    run_with(flow(work, verify=lambda a: a.output == 2), memory)

    assert fsm.run(receiver, memory, run_id="to").outputs == {"s": ["hello", "hello", None]}


def test_what_cannot_be_sent_gets_a_clear_error(memory, clock):
    workflow = flow(lambda a: 1)
    run_with(workflow, memory)
    fsm.start(workflow, memory, run_id="aborted")
    fsm.resolve(memory, "aborted", "abort")

    for run_id, data, error, words in [
        ("missing", 1, fsm.RunNotFoundError, "missing"),
        ("r", 1, RefusedError, "it is done"),
        ("aborted", 1, RefusedError, "aborted"),
        ("r", "é" * 600_000, DefinitionError, "1,200,000 bytes; the limit is 1,048,576"),
        ("r", object(), DefinitionError, "the message"),
    ]:
        with pytest.raises(error, match=words):
            fsm.send(memory, run_id, "t", data)


@pytest.mark.slow
def test_one_unread_message_too_many_is_refused_also_by_a_driver(memory):
    def work(attempt):
        with ThreadPoolExecutor() as pool:
            return str(pool.submit(fsm.send, memory, "r", "t", 0).exception())

    state = run_with(flow(work), memory, *range(1000))

    assert "1,000 unread messages" in state.outputs["s"]


def waits_inside():
    fsm.sleep(1)


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        (Stage("s", lambda a: fsm.sleep(1), idempotent=False), "idempotent=False"),
        (Stage("s", lambda a: 1, verify=lambda a: fsm.sleep(1)), "only work can wait"),
        (Stage("s", lambda a: fsm.effect(waits_inside)()), "would be made again"),
        (Stage("s", lambda a: fsm.sleep("soon")), "have a unit"),
    ],
)
def test_a_wait_is_refused_where_it_would_repeat_something(memory, clock, stage, words):
    assert words in fsm.run(Workflow("w", [stage]), memory).escalation.reason
