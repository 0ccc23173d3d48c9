"""A live conversation on Temporal, with the worker in another process than the sender and watcher.

`python -m bench.temporal [TURNS]` starts a server of its own, and needs `temporal` on the PATH.
"""

import asyncio
import multiprocessing
import sys
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

from temporalio.client import Client

import fsm
from fsm.adapters.temporal import Runs, worker

from .waiting import PAUSE, TURNS


@fsm.step
def answer(text):
    """A step, so that a handler which goes on from its record emits the same again."""
    return time.time(), time.process_time()


def chat(attempt):
    while text := fsm.receive("customer", timeout="1d"):
        fsm.emit(answer(text))


FLOW = fsm.Workflow("chat", [fsm.Stage("chat", chat)])


def work(address):
    async def serve():
        await worker(FLOW, await Client.connect(address)).run()

    asyncio.run(serve())


async def conversation(address, turns):
    """For each turn: the seconds to wake the run and to see its words, and the worker's CPU."""
    runs, measured = Runs(await Client.connect(address)), []
    emitted = watching(runs, await runs.start(FLOW, run_id="live"))
    for turn in range(turns + 20):
        seeing = asyncio.ensure_future(seen(emitted))
        await asyncio.sleep(PAUSE * (turn >= turns))
        sent = time.time()
        await send(runs, f"turn {turn}")
        (woke, cpu), at = await seeing
        measured.append((woke - sent, at - woke, cpu))
    return measured


# On a busy machine, the replay of an execution that has continued as new can outlast these calls.


async def send(runs, text):
    while True:
        with suppress(fsm.StoreError):
            return await runs.send("live", "customer", text, id=text)


async def watching(runs, run_id, after=0):
    while True:
        with suppress(fsm.StoreError):
            async for event in runs.watch(run_id, after=after):
                after = event.seq
                if event.type == "emitted":
                    yield event.data


async def seen(emitted):
    return await anext(emitted), time.time()


def report(measured, turns):
    wakes, sights, cpu = zip(*measured, strict=True)
    costs = [after - before for before, after in pairwise(cpu[:turns])]
    rows = {
        "To wake the run, after a pause": wakes[turns:],
        "To wake the run, in every turn": wakes[1:],
        "To see its words, after a pause": sights[turns:],
        "To see its words, in every turn": sights,
        "The worker's CPU, turns 5 to 14": costs[4:14],
        "The worker's CPU, the last 10 turns": costs[-10:],
        "The worker's CPU, every turn": costs,
    }
    print("| ms | Median | Mean | Most |\n|---|---|---|---|")
    for name, values in rows.items():
        figures = (f"{1000 * figure(values):.0f}" for figure in (median, mean, max))
        print(f"| {name} | {' | '.join(figures)} |")


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.temporal import TemporalServer

    turns = int(sys.argv[1]) if sys.argv[1:] else TURNS
    with TemporalServer() as server:
        process = multiprocessing.get_context("spawn").Process(target=work, args=[server.address])
        process.start()
        try:
            report(asyncio.run(conversation(server.address, turns)), turns)
        finally:
            process.terminate()
            process.join()
