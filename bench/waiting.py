"""Runs that wait, with the worker in another process than the sender and the watcher.

`python -m bench.waiting` prints its rows of docs/performance.md, in about ten minutes.
"""

import multiprocessing
import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import fsm
from fsm.adapters import open_store

TURNS, IDLE_RUNS = 500, 10_000
PAUSE = 1.3  # seconds between two messages that are timed: not a multiple of any poll's


@fsm.step
def answer(text):
    return text


def chat(attempt):
    while text := fsm.receive("customer", timeout="1d"):
        fsm.emit([answer(text), time.time(), time.process_time()])


FLOW = fsm.Workflow("chat", [fsm.Stage("chat", chat)])


def work(location):
    with open_store(location) as store:
        fsm.Worker(store, FLOW, slots=1_000).run()


@contextmanager
def worker(location):
    process = multiprocessing.get_context("spawn").Process(target=work, args=[location])
    process.start()
    try:
        yield process.pid
    finally:
        process.terminate()
        process.join()


def cpu_seconds(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def conversation(store):
    """For each turn: the seconds to wake the run and to see its words, and the worker's CPU."""
    fsm.start(FLOW, store, run_id="live")
    emitted = (event.data for event in fsm.watch(store, "live") if event.type == "emitted")
    for turn in range(TURNS + 20):
        time.sleep(PAUSE * (turn >= TURNS))
        sent = time.time()
        fsm.send(store, "live", "customer", f"turn {turn}")
        _, woke, cpu = next(emitted)
        yield woke - sent, time.time() - woke, cpu
    fsm.send(store, "live", "customer", "")


def idle_share(store, location, runs):
    for n in range(runs):
        fsm.start(FLOW, store, run_id=f"idle {n}")
    with worker(location) as pid:
        while fsm.find(store, activity=("ready", "working"), limit=1):
            time.sleep(2)
        time.sleep(2)
        before = cpu_seconds(pid)
        time.sleep(20)
        return (cpu_seconds(pid) - before) / 20


def row(location):
    name = location.partition(":")[0]
    with open_store(location) as store:
        with worker(location):
            wakes, sights, cpu = zip(*conversation(store), strict=True)
        early, late = ((cpu[end] - cpu[end - 10]) / 10 for end in (14, TURNS - 1))
        idle = idle_share(store, location, IDLE_RUNS)
    paused = wakes[TURNS:]
    figures = median(paused), max(paused), median(sights), max(sights[1:]), early, late
    return f"| {name} | {' | '.join(f'{1000 * each:.0f}' for each in figures)} | {idle:.1%} |"


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.postgres import PostgresServer

    with PostgresServer() as server, TemporaryDirectory() as folder:
        for location in f"sqlite:{folder}/runs.db", f"yaml:{folder}/runs", server.new_database():
            print(row(location), flush=True)
