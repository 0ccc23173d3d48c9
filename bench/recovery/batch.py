"""Runs a subject's batches, each against a new server, in a process that may be killed.

`python -m bench.recovery.batch SUBJECT PLAN` prints a line of counts for each seed. It loads the
subject once and forks, since loading takes longer than most batches.
"""

import asyncio
import gc
import json
import logging
import os
import random
import signal
import sys
import threading
import time
import traceback
from importlib import import_module
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from .clock import Clock
from .faults import JOBS, SLOTS, TROUBLES, Faults, applies
from .judge import STOPS, judge
from .server import Server
from .world import World

_RESTART = 5  # seconds from a kill to the next process
_HUNG = 900  # real seconds
# Nothing is timed, and kill -9 loses no unsynced write, so the stores may as well be in memory.
_SCRATCH = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def batch(opened, job, count, faults, seed=1):
    """`opened(world)` is an async context, which gives by job a function of an order's number."""
    clock = Clock()
    with Server(job, count, faults, seed, clock) as server, TemporaryDirectory(dir=_SCRATCH) as at:
        endings, kills = Path(at, "endings"), 0
        endings.touch()
        while left := [order for order in server.orders if order not in _read(endings)]:
            if not (child := os.fork()):
                random.seed(repr((seed, kills)))  # for the subjects' jitter
                world = World(server.url, at, clock, server.is_deployed)
                _work(opened, job, left, world, clock, endings)
            status = _serve(server, child)
            if status != (-signal.SIGKILL if server.is_killing else 0):
                raise SystemExit(f"the subject's process ended with {status}")
            if server.is_killing:
                kills += 1
                server.killed()
                clock.advance(_RESTART)
        ended = _read(endings)
    if os.environ.get("RECOVERY_REASONS"):
        for order in (order for order in ended if "stopped" in ended[order]):
            print(order, repr(ended[order]["stopped"]), file=sys.stderr)
    return judge(server, ended) | {"kills": kills, "seconds": round(clock.now)}


def _read(endings):
    return dict(map(json.loads, endings.read_text().splitlines()))


def _serve(server, child):
    deadline = time.monotonic() + _HUNG
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        server.handle_request()
        if time.monotonic() > deadline:
            os.kill(child, signal.SIGKILL)
            raise SystemExit("the subject's process hangs")
    return os.waitstatus_to_exitcode(ended[1])


def _work(opened, job, orders, world, clock, endings):
    """As under a queue: a job that a kill cut short is handed out again, but not one that ended."""
    waiting = iter(orders)
    gc.disable()  # the process is short-lived

    async def slot(do):
        for order in waiting:
            try:
                ending = {"result": await do(order)}
            except Exception as error:
                ending = {"stopped": f"{type(error).__name__}: {error}"}
            with endings.open("a") as file:
                print(json.dumps([order, ending], default=dict), file=file)

    async def main():
        async with opened(world) as jobs:
            await asyncio.gather(*(slot(jobs[job]) for _ in range(SLOTS)))
            os._exit(0)

    try:
        clock.run(main())
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _warm_up(opened, job):
    """Does one job here, so that no fork has to import modules and build schemas again."""
    clock = Clock()

    async def main():
        async with opened(World(server.url, at, clock)) as jobs:
            await jobs[job](server.orders[0])

    with Server(job, 1, Faults(), 1, clock) as server, TemporaryDirectory(dir=_SCRATCH) as at:
        (serving := threading.Thread(target=server.serve_forever, args=[0.02])).start()
        try:
            clock.run(main())
        finally:
            server.shutdown()
            serving.join()
    gc.collect()
    gc.freeze()


def _counts(opened, job, trouble, seed):
    """With no zeros."""
    began = sum(os.times()[:4])
    found = batch(opened, job, JOBS, TROUBLES[trouble], seed)
    found["cpu_seconds"] = round(sum(os.times()[:4]) - began, 1)
    return {name: number for name, number in found.items() if number}


def main(subject, settings, jobs, troubles, seeds):
    module = import_module(f"{__package__}.subjects.{subject}")
    logging.disable()
    for job in jobs:
        _warm_up(module.advised, job)
    for seed in seeds:
        counts = {setting: {job: {} for job in jobs} for setting in settings}
        for job, trouble, setting in product(jobs, troubles, settings):
            if not applies(trouble, job):
                continue
            # `raised` only avoids stops, so a batch that had none is not run again.
            if setting == "raised" and not counts["advised"][job][trouble].keys() & STOPS:
                found = counts["advised"][job][trouble] | {"cpu_seconds": 0}
            else:
                found = _counts(getattr(module, setting), job, trouble, seed)
                print(f"{subject}, seed {seed}, {setting}, {job}, {trouble}", file=sys.stderr)
            counts[setting][job][trouble] = found
        print(json.dumps([str(seed), counts]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], **json.loads(sys.argv[2]))
