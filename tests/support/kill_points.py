"""Kills a run with -9 at each point in turn: before a commit, and round what a tool does."""

import multiprocessing
import os
import signal
from contextlib import chdir
from itertools import count
from pathlib import Path

import fsm
from fsm.adapters import open_store

from . import shop


def is_killed(drive, point):
    """Drives the run in a process that dies at that point, if it has so many."""

    def child():
        shop.fuse = iter([*range(point - 1), "kill"])
        with open_store("runs.db") as store:
            append = store.append

            def after_a_point(*events, **options):
                shop.point()
                append(*events, **options)

            store.append = after_a_point
            drive(store)
        os._exit(0)

    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def folder(name):
    Path(name).mkdir()
    return chdir(name)


def recoveries(provider, drive, *, every=1):
    """For each point: the output, the calls asked about, and the requests kept or sent since."""
    with folder("whole"), open_store("runs.db") as store:
        drive(store)  # what this loads is then in each forked process
    for point in count(2, every):  # before the first, there is no run
        with folder(str(point)):
            if not is_killed(drive, point):
                assert point > 6
                return
            with open_store("runs.db") as store:
                [run_id], asked = [each.run_id for each in store.list()], []
                recorded = sum('"name":"model"' in line for line in store.read(run_id))
                before = len(provider.requests)
                drive(store)
                while (state := fsm.load(store, run_id)).status != "done" and len(asked) < 9:
                    asked.append(shop.answer(store, state))
                    drive(store)
                yield state.outputs["s"], asked, recorded + len(provider.requests) - before


def running(handler, **options):
    flow = fsm.Workflow("w", [fsm.Stage("s", handler, **options)])
    return lambda store: fsm.run(flow, store, run_id="r")
