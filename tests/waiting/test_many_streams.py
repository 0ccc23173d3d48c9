"""Many handlers that emit at once."""

import asyncio
import threading

import fsm


def test_they_need_no_thread_each(memory):
    runs, threads = [f"r{number}" for number in range(60)], []
    together = asyncio.Barrier(len(runs))

    async def work(attempt):
        await together.wait()
        threads.append(threading.active_count())
        fsm.emit("word")
        threads.append(threading.active_count())
        await together.wait()

    flow = fsm.Workflow("w", [fsm.Stage("s", work)])
    for run_id in runs:
        fsm.start(flow, memory, run_id=run_id)
    fsm.Worker(memory, [flow], slots=len(runs)).run(until_idle=True)

    assert threads[-1] - threads[0] < 20
    for run_id in runs:
        assert [e.data for e in fsm.watch(memory, run_id) if e.type == "emitted"] == ["word"]
