"""Equal calls at the same time share one run."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest

import fsm
from fsm import stage
from fsm.adapters import open_store

pytestmark = pytest.mark.usefixtures("clock")


@dataclass
class Order:
    number: int


def refusals_of(store, monkeypatch):
    """A semaphore that counts the times that a call has found its run busy."""
    refusals, hold = threading.Semaphore(0), store.hold

    @contextmanager
    def counting(run_id):
        try:
            with hold(run_id) as lost:
                yield lost
        except fsm.RunBusyError:
            refusals.release()
            raise

    monkeypatch.setattr(store, "hold", counting)
    return refusals


@pytest.mark.parametrize("order", [7, Order(7)])
def test_threads_all_get_the_one_result(any_store, monkeypatch, order):
    refusals, made = refusals_of(any_store, monkeypatch), []

    @stage(any_store, name="refund", idempotent=False)
    def refund(order):
        made.append(all(refusals.acquire(timeout=30) for _ in range(7)))
        return "refunded"

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(refund, [order] * 8)) == ["refunded"] * 8
    assert (made, len(any_store.list())) == ([True], 1)


def test_tasks_all_get_the_one_escalation_and_then_the_one_result(any_store):
    made, told = [], []

    @stage(any_store, name="refund", approval="before", notify=told.append)
    async def refund(order):
        made.append(order)
        return "refunded"

    async def crowd():
        return await asyncio.gather(*(refund(7) for _ in range(50)), return_exceptions=True)

    [run_id] = {error.escalation.run_id for error in asyncio.run(crowd())}
    fsm.resolve(any_store, run_id, "approve")
    assert (asyncio.run(crowd()), made, len(told)) == (["refunded"] * 50, [7], 1)


@pytest.mark.parametrize("cancelled", [0, 1])
def test_either_call_can_be_cancelled_and_the_other_finishes(memory, monkeypatch, cancelled):
    refusals, begun, go_on = refusals_of(memory, monkeypatch), asyncio.Event(), asyncio.Event()

    @stage(memory, name="ask")
    async def ask():
        begun.set()
        await go_on.wait()
        return fsm.current_attempt().number

    async def main():
        tasks = [asyncio.create_task(ask())]
        await begun.wait()
        tasks.append(asyncio.create_task(ask()))
        assert await asyncio.to_thread(refusals.acquire, timeout=30)
        (task := tasks.pop(cancelled)).cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        go_on.set()
        return await tasks[0]

    assert asyncio.run(main()) == 1


def test_a_call_with_other_arguments_does_not_get_the_result_of_a_busy_run(memory):
    ask = stage(memory, name="ask", run_id="one")(lambda who: who)
    ask("ann")
    with memory.hold("one"):
        assert ask("ann") == "ann"
        with pytest.raises(fsm.RefusedError, match="other inputs"):
            ask("bob")


FIRST_CALLER = """
import fsm
from fsm.adapters import open_store

@fsm.stage(open_store("runs.db"), name="ask")
def ask(question):
    print("begun", flush=True)
    return input()

ask("who")
"""


@pytest.mark.parametrize(("dies", "answer"), [(False, "first"), (True, "second")])
def test_a_call_waits_for_another_process_and_takes_over_if_it_dies(
    tmp_path, monkeypatch, dies, answer
):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        store = stack.enter_context(open_store(tmp_path / "runs.db"))
        pool = stack.enter_context(ThreadPoolExecutor(1))
        first = subprocess.Popen([sys.executable, "-c", FIRST_CALLER], cwd=tmp_path, **pipes)
        stack.callback(stack.enter_context(first).kill)
        assert first.stdout.readline() == "begun\n"
        refusals = refusals_of(store, monkeypatch)
        second = pool.submit(stage(store, name="ask")(lambda question: "second"), "who")
        assert refusals.acquire(timeout=30)

        first.kill() if dies else first.communicate("first\n")

        assert second.result(30) == answer


def in_a_thread(store, call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def in_a_stage(store, call):
    return stage(store, name="between")(lambda: in_a_thread(store, call))()


def in_a_workflow(store, call):
    state = fsm.run(fsm.Workflow("between", [fsm.Stage("call", lambda attempt: call())]), store)
    raise fsm.StageError("invalid_input", state.escalation.reason)


@pytest.mark.parametrize("way", [lambda _, call: call(), in_a_thread, in_a_stage, in_a_workflow])
@pytest.mark.parametrize("order", [7, Order(7)])
def test_a_function_that_calls_itself_with_equal_arguments_is_told(memory, way, order):
    @stage(memory, name="again")
    def again(order):
        return way(memory, lambda: again(order))

    with pytest.raises(fsm.EscalationError, match="again calls itself with equal arguments"):
        again(order)


def test_an_async_function_that_calls_itself_is_told(memory):
    @stage(memory, name="again")
    async def again():
        return await asyncio.create_task(again())

    with pytest.raises(fsm.EscalationError, match="again calls itself with equal arguments"):
        asyncio.run(again())


def test_two_calls_that_wait_for_each_other_are_told(memory):
    both, begun = threading.Barrier(2), set()

    @stage(memory, name="other")
    def other(side):
        if side not in begun:
            begun.add(side)
            both.wait(30)
        return other(not side)

    with ThreadPoolExecutor(2) as pool:
        errors = [call.exception(30) for call in [pool.submit(other, s) for s in (True, False)]]
    assert all("calls itself with equal arguments" in str(error) for error in errors)


def test_branches_of_a_recursion_share_their_equal_calls(memory):
    made = []

    @stage(memory, name="fibonacci")
    async def fibonacci(n):
        made.append(n)
        return n if n < 2 else sum(await asyncio.gather(fibonacci(n - 1), fibonacci(n - 2)))

    assert (asyncio.run(fibonacci(7)), sorted(made)) == (13, [*range(8)])
