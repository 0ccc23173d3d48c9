"""A wait in one branch of a handler, while another has work of its own between its calls."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context

import pytest

import fsm

LATENCY = 0.15  # of a request that is no step


def run(work, store, **options):
    return fsm.run(fsm.Workflow("w", [fsm.Stage("s", work, **options)]), store, run_id="r")


@pytest.mark.slow
@pytest.mark.parametrize("sort", ["threads", "a thread", "tasks", "a task", "a task and a thread"])
def test_the_other_branch_makes_the_call_that_brings_the_message(memory, clock, sort):
    @fsm.step
    def order():
        fsm.send(memory, "r", "t", "confirmed")

    def listen():
        return fsm.receive("t", timeout="1d")

    def ask_blocking():
        time.sleep(LATENCY)
        order()

    def in_threads(attempt):
        with ThreadPoolExecutor() as pool:
            heard = pool.submit(listen)
            pool.submit(ask_blocking).result() if sort == "threads" else ask_blocking()
            return heard.result()

    async def ask():
        await asyncio.sleep(LATENCY)
        order()

    async def in_tasks(attempt):
        heard = asyncio.to_thread(listen) if "thread" in sort else fsm.areceive("t", timeout="1d")
        heard = asyncio.ensure_future(heard)
        await (ask() if sort == "a task" else asyncio.gather(heard, ask()))
        return await heard

    assert run(in_tasks if "task" in sort else in_threads, memory).outputs == {"s": "confirmed"}


@pytest.mark.slow
def test_a_task_that_is_being_woken_on_a_busy_loop_is_not_taken_for_idle(memory, clock):
    order = fsm.step(lambda: fsm.send(memory, "r", "t", "confirmed"))

    async def hog():
        while True:
            time.sleep(0.025)
            await asyncio.sleep(0)

    async def ask():
        for _ in range(5):
            await asyncio.to_thread(int)
        order()

    async def work(attempt):
        other = asyncio.get_running_loop().create_task(hog(), context=Context())
        try:
            return (await asyncio.gather(fsm.areceive("t", timeout="1d"), ask()))[0]
        finally:
            other.cancel()

    assert run(work, memory).outputs == {"s": "confirmed"}


@pytest.mark.slow
def test_a_branch_that_never_ends_does_not_spend_the_timeout(memory, clock):
    async def work(attempt):
        heartbeat = asyncio.ensure_future(asyncio.Event().wait())
        try:
            return await fsm.areceive("t", timeout="1d") or "nothing"
        finally:
            heartbeat.cancel()

    assert run(work, memory, timeout=3, max_attempts=1).outputs == {"s": "nothing"}
