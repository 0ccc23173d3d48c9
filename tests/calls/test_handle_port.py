"""The handle port, as another package's adapter would use it."""

import asyncio
import json
import threading
from contextvars import ContextVar

import pytest

import fsm
from fsm.ports.handle import Recorder, Reply, blocking, part_of, procedure, wrap

inside = ContextVar("inside", default=False)


def entering(attempt, call):
    token = inside.set(True)
    try:
        return (yield from call)
    finally:
        inside.reset(token)
        yield from blocking(attempt.note, "left", call.handler.__name__)


def plain(attempt):
    return inside.get()


async def awaited(attempt):
    return inside.get()


@pytest.mark.parametrize("work", [plain, awaited, lambda attempt: awaited(attempt)])
def test_a_wrapper_is_round_every_sort_of_handler(go, work):
    def check(attempt):
        return inside.get() and attempt.notes("left")[-1] == work.__name__

    assert go(wrap(fsm.Stage("s", work, verify=[check]), entering)).outputs == {"s": True}


def test_wrapping_reaches_children_and_changes_nothing_in_the_plan(memory):
    child = fsm.Workflow("child", [fsm.Stage("inner", plain)])
    flow = fsm.Workflow("w", [fsm.Stage("a", plain, approval="after"), fsm.Stage("b", child)])
    fsm.run(flow, memory, run_id="r")
    fsm.resolve(memory, "r", "approve")

    state = fsm.run(wrap(flow, entering), memory, run_id="r")

    assert state.outputs == {"a": False, "b": {"inner": True}}


def test_one_procedure_serves_plain_and_async_callers():
    @procedure
    def thread():
        return (yield from blocking(threading.current_thread))

    async def main():
        return await thread()

    assert thread().run() is threading.current_thread() is not asyncio.run(main())


def test_a_clients_requests_are_recorded_and_paid_for_once(go):
    sent = []

    def request(attempt, text):
        def send():
            sent.append(text)
            return "" if text == "empty" else text.upper()

        def keep(answer):
            return answer.lower() or None

        how = text, send, lambda _: Reply("m", cost=1), keep, str.upper
        return Recorder.of().request(*how, uses="host/m").run()

    def work(attempt):
        answers = [request(attempt, text) for text in ("a", "empty", "a")]
        if len(sent) == 3:
            raise ConnectionError("reset")
        return answers

    state = go(work)

    assert (state.outputs, state.cost) == ({"s": ["A", "", "A"]}, 4)
    assert sent == ["a", "empty", "a", "empty"]


def test_outside_a_run_there_is_nothing_to_record_or_read():
    attempt = fsm.Attempt(stage="s", task="t")
    attempt.note("topic", 1)

    assert (Recorder.of(), Recorder.of(attempt), part_of(attempt)) == (None, None, None)
    assert (fsm.Attempt.current(), attempt.notes("topic"), attempt.cache) == (None, [], {})
    assert attempt.address == fsm.Address("s", "t")


@pytest.mark.parametrize("save", ["now", "later", "if_possible"])
def test_a_note_reaches_the_next_attempt(go, memory, save):
    def work(attempt):
        if attempt.number == 1:
            attempt.note("mine", "first words", save=save)
            assert ("first words" in "".join(memory.read("r"))) is (save != "later")
            raise ConnectionError("reset")
        return [attempt.history[-1].kind, attempt.notes("mine"), attempt.notes("other")]

    assert go(work).outputs == {"s": ["transient", ["first words"], []]}


def test_a_stop_holds_even_if_it_is_caught(go):
    made = []

    def work(attempt):
        assert attempt.stop("permission", "no entry", {"door": 7}) is attempt.stopped
        with pytest.raises(fsm.StageError, match="no entry"):
            fsm.effect(made.append, name="enter")(1)
        return "fine"

    stop = go(work).escalation

    assert (stop.kind, stop.evidence, made) == ("permission", {"door": 7}, [])


def test_an_attempt_says_where_it_is_and_what_is_asked(go):
    seen = []

    def note(attempt):
        assert part_of(attempt).address == attempt.address
        seen.append((str(attempt.address), attempt.role, attempt.idempotent, attempt.returns))
        return 1 if attempt.role == "work" else True

    inner = fsm.Stage("inner", note, verify=[note], idempotent=False, returns=int)
    go(fsm.Stage("outer", fsm.Workflow("child", [inner]), each=lambda attempt: ["x"]))

    assert seen == [
        ("outer/0/inner", "work", False, {"type": "integer"}),
        ("outer/0/inner", "check", True, None),
    ]


def test_the_outputs_of_a_long_run_are_still_a_dict(go):
    stages = [fsm.Stage(f"s{n}", lambda attempt: [0]) for n in range(101)]
    state = go(*stages, fsm.Stage("last", lambda attempt: json.dumps(attempt.outputs)))

    assert json.loads(state.outputs["last"]) == {stage.name: [0] for stage in stages}
