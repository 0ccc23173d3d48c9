"""Ordinary things that happen beside a run: a backup, other users of its store, forked workers.

Needs only the installed package, so that tests/faults/trials.py can use it without pytest.
"""

import faulthandler
import multiprocessing
import os
import shutil
import signal
import threading
import traceback
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import fsm
from fsm.adapters import open_store
from support.ledger import Ledger

PATIENCE = 120  # seconds before a process counts as hung
forking = multiprocessing.get_context("fork")


@contextmanager
def _repeating(work, pause):
    """Calls `work` in a thread of this process, over and over, until the block ends."""
    stop = threading.Event()

    def repeat():
        work()
        while not stop.wait(pause):
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def copying(folder):
    """Keeps opening, reading and closing every file in `folder`, the store's among them."""

    def copy():
        with suppress(shutil.Error):  # it copies the rest when a file vanishes
            skip = shutil.ignore_patterns("backup")
            shutil.copytree(folder, Path(folder, "backup"), ignore=skip, dirs_exist_ok=True)

    return _repeating(copy, pause=0.002)


class Neighbours:
    """Other processes that open the store, do a short run of their own, and close it."""

    WORKFLOW, STAGES = "neighbour", ("a", "b")

    def __init__(self, location, folder):
        self.location, self.ledger = location, Ledger(Path(folder, "neighbours"))

    @contextmanager
    def at_work(self, count=2):
        """Keeps `count` busy. At the end it waits for them, and for all forked in the block."""
        stop, parent = forking.Event(), os.getpid()

        def work():
            self._one_run()
            while not stop.wait(0.06) and os.getppid() == parent:
                self._one_run()

        all_ended, inherited = forking.Pipe(duplex=False)
        processes = [forking.Process(target=work, daemon=True) for _ in range(count)]
        for process in processes:
            process.start()
        try:
            yield
        finally:
            stop.set()
            inherited.close()
            with all_ended:
                in_time = all_ended.poll(PATIENCE)  # ready once the last copy of its end is closed
            for process in processes:
                process.kill()
                process.join()
        assert in_time, "a neighbour hangs"

    def forked_from_here(self):
        """Keeps forking one off this process, even in a commit. It outlives a kill of ours."""

        def fork():
            if child := os.fork():
                os.waitpid(child, 0)
                return
            try:
                faulthandler.register(signal.SIGALRM, file=2, chain=True)  # shows where it hangs
                signal.alarm(PATIENCE // 2)
                self._one_run()
            finally:
                os._exit(0)

        return _repeating(fork, pause=0.01)

    def _one_run(self):
        run_id = uuid.uuid4().hex

        def work(attempt):
            self.ledger.add("executed", run=run_id)
            return run_id * 100

        flow = fsm.Workflow(self.WORKFLOW, [fsm.Stage(name, work) for name in self.STAGES])
        self.ledger.add("began", run=run_id)
        try:
            with open_store(self.location) as store:
                status = fsm.run(flow, store, run_id=run_id).status
            self.ledger.add("ended", run=run_id, how=str(status))
        except Exception:
            self.ledger.add("ended", run=run_id, how=traceback.format_exc())

    def check(self):
        """Each run ended well, executed each stage once, and is in the store. Counts them."""
        runs = [entry["run"] for entry in self.ledger.read("began")]
        endings = {entry["run"]: entry["how"] for entry in self.ledger.read("ended")}
        executions = Counter(entry["run"] for entry in self.ledger.read("executed"))
        with open_store(self.location) as store:
            stored = {run.run_id for run in store.list()}
            for run in runs:
                assert endings.get(run) == "done", f"a neighbour failed: {endings.get(run, 'hung')}"
                assert run in stored, "a neighbour's finished run is lost"
                outputs = fsm.load(store, run).outputs
                assert outputs == dict.fromkeys(self.STAGES, run * 100), "its stages are lost"
                assert executions[run] == len(self.STAGES), "a neighbour's work was redone"
        return len(runs)
