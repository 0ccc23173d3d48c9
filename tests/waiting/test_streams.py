"""`emit` and `watch`."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

import fsm
from fsm import Stage, Workflow


def said(store, handler, **more):
    """What a watcher is told, with | for a restart."""
    assert fsm.run(Workflow("w", [Stage("s", handler, **more)]), store, run_id="r").status == "done"
    told = {"emitted": lambda event: event.data, "restart": lambda event: "|"}
    return "".join(told[e.type](e) for e in fsm.watch(store, "r") if e.type in told)


def test_a_watcher_sees_words_while_the_handler_is_at_work_and_can_reconnect(any_store):
    seen = threading.Event()

    def work(attempt):
        fsm.emit("first")
        assert seen.wait(60)
        fsm.emit({"then": 2})

    workflow = Workflow("w", [Stage("s", work)])
    fsm.start(workflow, any_store, run_id="r")
    with ThreadPoolExecutor() as pool:
        pool.submit(fsm.run, workflow, any_store, run_id="r")
        first = next(event for event in fsm.watch(any_store, "r") if event.type == "emitted")
        seen.set()
        rest = list(fsm.watch(any_store, "r", after=first.seq))

    whole = list(fsm.watch(any_store, "r"))
    assert [event.seq for event in whole] == list(range(1, len(whole) + 1))
    assert whole[first.seq - 1 :] == [first, *rest]
    assert [event.data for event in whole if event.type == "emitted"] == ["first", {"then": 2}]
    assert json.loads(json.dumps(whole[-1].data))["status"] == "done"


def test_awatch_follows_a_run_until_it_rests(memory):
    workflow = Workflow("w", [Stage("s", lambda a: fsm.emit("a"), approval="after")])

    async def follow():
        await fsm.astart(workflow, memory, run_id="r")
        async with fsm.Worker(memory, workflow):
            return [event async for event in fsm.awatch(memory, "r")]

    assert asyncio.run(follow())[-1].data["status"] == "escalated"


def test_a_missing_run_cannot_be_watched(memory):
    with pytest.raises(fsm.RunNotFoundError):
        fsm.watch(memory, "missing")


def test_a_flood_costs_few_commits(memory):
    assert len(said(memory, lambda a: [fsm.emit("x") for _ in range(2000)] and None)) == 2000
    assert len(memory.read("r")) < 200


def test_a_wait_repeats_no_word(memory, clock):
    @fsm.step
    def ask():
        fsm.emit("b")

    def work(attempt):
        fsm.emit("a")
        ask()
        fsm.sleep("1d")
        fsm.emit("c")
        fsm.sleep("1d")
        fsm.emit("d")

    assert said(memory, work) == "abcd"


@pytest.mark.parametrize(("words", "expected"), [(["ab", "ac"], "ab|ac"), (["ab", "a"], "ab|a")])
def test_words_that_differ_after_a_wait_replace_the_earlier_ones(memory, clock, words, expected):
    def work(attempt):
        for letter in words.pop(0):
            fsm.emit(letter)
        fsm.sleep(1)

    assert said(memory, work) == expected


def test_a_failed_try_is_taken_back_and_its_finished_calls_emit_again(memory, clock):
    step, effect = fsm.step(lambda: fsm.emit("s")), fsm.effect(name="e")(lambda: fsm.emit("e"))
    tries = count()

    def work(attempt):
        step()
        effect()
        fsm.emit(str(number := next(tries)))
        if number == 0:
            raise TimeoutError

    assert said(memory, work) == "se0|se1"


def test_a_rejected_output_is_taken_back(memory):
    def work(attempt):
        fsm.emit(str(attempt.number))
        return attempt.number

    assert said(memory, work, verify=lambda a: a.output == 2) == "1|2"


def test_the_words_of_a_step_that_fails_are_taken_back_if_the_handler_goes_on(memory):
    @fsm.step
    def ask(word):
        fsm.emit(word)
        if word == "x":
            raise TimeoutError

    def work(attempt):
        ask("a")
        with pytest.raises(TimeoutError):
            ask("x")
        ask("b")

    assert said(memory, work).endswith("|ab")
