"""Runs a workflow file and a Python program to their end, under every disturbance.

In each trial a thread of the driver keeps copying the folder, two other processes use the store,
and the driver is killed at random and started again. No finished work may be lost or redone.
It tests the package that this Python has installed, in a temporary folder, and needs no other.
"""

import argparse
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SALES_REPORT = Path(__file__).resolve().with_name("sales_report")
sys.path[:0] = str(ROOT / "tests"), str(SALES_REPORT)

from shop import Shop  # noqa: E402

import fsm  # noqa: E402
from fsm.adapters import open_store  # noqa: E402
from support.disturbances import PATIENCE, Neighbours, forking  # noqa: E402
from support.ledger import Ledger  # noqa: E402
from support.watched_driver import check, note_log, with_handlers_noted  # noqa: E402

MOST_LIVES = 60
AT_REST = 0, 3, 4  # exit codes: done, escalated, blocked


class Trial:
    """One run of one program. A driver is killed within `span` entries of the ledger."""

    def __init__(self, folder, store, span, chance):
        self.folder, self.span, self.chance = folder, span, chance
        self.location, self.ledger = str(folder / store), Ledger(folder / "ledger")
        self.neighbours, self.counts = Neighbours(self.location, folder), Counter()

    def see_through(self, *program):
        for _ in range(MOST_LIVES):
            if self._killed(program):
                self.counts["kills"] += 1
                continue
            with open_store(self.location) as store:
                state = fsm.load(store, self._run_id(store))
                if state.status == "done":
                    return
                assert state.escalation, f"the driver ended, but its run is {state.status}"
                self._answer(store, state)
        raise AssertionError(f"the run is not done after {MOST_LIVES} starts")

    def check(self):
        with open_store(self.location) as store:
            state = fsm.load(store, run_id := self._run_id(store))
            check(self.ledger, store.read(run_id))
            assert state.status == "done", f"a run that was done is {state.status}"
            assert not fsm.replay(store, run_id).diverged
        self.counts["neighbours' runs"] += self.neighbours.check()

    def _killed(self, program):
        """Starts the driver, and kills it shortly after a random entry, if it gets that far."""
        entries = self.chance.randrange(self.span)
        delay = self.chance.uniform(0, 0.01 if entries else 0.5)  # with none, during start-up
        last = len(self.ledger.read()) + entries
        environment = {name: value for name, value in os.environ.items() if name != "FSM_STORE"}
        environment["PATH"] = f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
        environment["PYTHONPATH"] = str(ROOT / "tests")
        command = [sys.executable, "-m", "support.watched_driver", *program]
        self.ledger.add("started")
        with tempfile.TemporaryFile("w+") as shown:
            driver = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=shown, stderr=shown
            )
            try:
                deadline = time.monotonic() + PATIENCE
                while driver.poll() is None and len(self.ledger.read()) <= last:
                    assert time.monotonic() < deadline, "the driver hangs"
                    time.sleep(0.003)
                time.sleep(delay)
            finally:
                driver.kill()
                code = driver.wait()
            shown.seek(0)
            assert code in (*AT_REST, -signal.SIGKILL), f"exit code {code}:\n{shown.read()}"
        return code == -signal.SIGKILL

    def _run_id(self, store):
        ours = [run.run_id for run in store.list() if run.workflow != Neighbours.WORKFLOW]
        assert len(ours) == 1, f"the store has {len(ours)} runs of the program"
        return ours[0]

    def _answer(self, store, state):
        """As a person would, who approves, and otherwise only puts right what a kill did."""
        stop, options = state.escalation, {}
        if "approve" in stop.choices:
            choice = "approve"
        elif stop.signal == "OUTCOME_UNKNOWN" and self.ledger.read("published"):
            choice, options = "accept", {"output": "seen to be published"}
        else:
            by_kills = "OUTCOME_UNKNOWN", "ATTEMPTS_EXHAUSTED", "GATE_BROKEN"
            assert stop.signal in by_kills, f"no kill explains this:\n{stop}"
            choice = "retry"
        self.counts[choice] += 1
        self.ledger.add("answered", choice=choice, stage=stop.stage)
        fsm.resolve(store, state.run_id, choice, **options)
        note_log(self.ledger, 0, store.read(state.run_id))


def checked_draft(folder, chance):
    example = Path(__file__).with_name("checked_draft.py").read_text()
    (folder / "example.py").write_text(with_handlers_noted(example))
    trial = Trial(folder, "runs.db", 9, chance)
    with trial.neighbours.at_work():
        trial.see_through("example.py")
    trial.check()
    return trial.counts


def sales_report(folder, chance):
    shutil.copy(SALES_REPORT / "workflow.yaml", folder)
    (folder / "steps.py").write_text(with_handlers_noted((SALES_REPORT / "steps.py").read_text()))
    trial = Trial(folder, ".fsm/runs.db", 14, chance)

    # The last stage is the command `tee`. This one, first on the path, also notes that it ran.
    (tee := folder / "bin" / "tee").parent.mkdir()
    note = f"""printf '\\n{{"sort": "published"}}' >> {shlex.quote(str(trial.ledger.path))}"""
    tee.write_text(f'#!/bin/sh\n{note}\nexec {shutil.which("tee")} "$@"\n')
    tee.chmod(0o755)

    with trial.neighbours.at_work(), Shop() as shop:
        threading.Thread(target=shop.serve_forever, args=(0.05,), daemon=True).start()
        try:
            words = "run", "workflow.yaml", "--id", "sales", "--input", f"shop={shop.url}"
            trial.see_through(Path(sysconfig.get_path("scripts"), "fsm"), *words)
        finally:
            shop.shutdown()
    trial.check()
    published = len(trial.ledger.read("published"))
    assert published == 1, f"the report was published {published} times"
    return trial.counts


def one_trial(seed):
    """The counts, and what went wrong. The folder of a run that went wrong is kept."""
    counts, failures = Counter(), []
    for program in checked_draft, sales_report:
        folder = Path(tempfile.mkdtemp(prefix="fsm-trial-"))
        try:
            counts += program(folder, random.Random(f"{program.__name__} {seed}"))
        except Exception:
            failures.append(f"{program.__name__}, in {folder}: {traceback.format_exc(limit=-1)}")
        else:
            shutil.rmtree(folder)
    return counts, failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200, help="each runs both programs")
    parser.add_argument("--seed", type=int, default=0, help="of the first trial")
    parser.add_argument("--jobs", type=int, default=2, help="trials at once")
    options = parser.parse_args()
    print(f"Testing {Path(fsm.__file__).parent}", flush=True)
    seeds = range(options.seed, options.seed + options.trials)
    began, totals, failed = time.monotonic(), Counter(), 0
    with ProcessPoolExecutor(options.jobs, forking) as pool:
        for seed, (counts, failures) in zip(seeds, pool.map(one_trial, seeds), strict=True):
            totals += counts
            failed += bool(failures)
            print(f"seed {seed}:", "\n".join(failures) or dict(counts), flush=True)
    print(f"{failed} of {len(seeds)} trials failed, in {time.monotonic() - began:.0f} s.")
    print(f"In the runs that were sound: {dict(totals)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
