"""Kills the process that drives a run, and holds its log against a separate ledger."""

import json
import os
import signal
import tempfile
from collections import Counter
from contextlib import nullcontext
from functools import cache
from itertools import count
from multiprocessing.connection import wait
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
from fsm.testing import fake_clock
from support.disturbances import Neighbours, copying
from support.every_feature import RUN, lines_of, see_through
from support.ledger import Ledger
from support.stores import PATIENCE, forking

STORES = "sqlite", "yaml"
# For a test of the driver that takes a while: `make test` has it on the default store only.
STORES_WITH_YAML_SLOW = "sqlite", pytest.param("yaml", marks=pytest.mark.slow)
MAX_ATTEMPTS = 3


class Trial:
    """One run of the workflow that uses every feature, in a new store.

    If `disturbed`, a driver that is killed from outside also copies the folder and forks workers.
    """

    def __init__(self, scheme, folder, *, awaited=False, disturbed=False):
        Path(folder).mkdir(exist_ok=True)
        self.location, self.awaited = f"{scheme}:{folder}/runs", awaited
        self.folder, self.disturbed = folder, disturbed
        self.ledger = Ledger(Path(folder, "ledger"))
        self.neighbours = Neighbours(self.location, folder)

    def drive(self, at_boundary=lambda store, boundary: None):
        """Boundary 0 is just before the first append, 1 just after it, 2 before the second..."""
        with fake_clock(), open_store(self.location) as store:
            append, appends = store.append, count()

            def acknowledge(version, lines):
                self.ledger.add("acknowledged", version=version, seal=lines[-1][-34:-2])

            def watched(summary, events, *, expected):
                before = 2 * next(appends)
                at_boundary(store, before)
                append(summary, events, expected=expected)
                acknowledge(summary.version, events)
                at_boundary(store, before + 1)

            if found := lines_of(store):  # what has once been read must stay, too
                acknowledge(len(found), found)
            store.append = watched
            see_through(store, self.ledger, awaited=self.awaited)

    def killed_at(self, boundary):
        """Drives in a child, and says whether that met its kill before the run's end."""

        def die(_, reached):
            if reached == boundary:
                os.kill(os.getpid(), signal.SIGKILL)

        child = _start(lambda: self.drive(die))
        child.join(PATIENCE)
        hung = child.is_alive()
        killed = _kill(child)
        assert not hung
        return killed

    def killed_from_outside(self, boundary, seconds):
        """The same, `seconds` after the child has passed `boundary`; for -1, after its birth."""
        ours, theirs = forking.Pipe()

        def life():
            self.drive(lambda _, at: at == boundary and theirs.send(at))

        def disturbed_life():
            with copying(self.folder), self.neighbours.forked_from_here():
                life()

        with ours, theirs:
            child = _start(disturbed_life if self.disturbed else life)
            news = boundary < 0 or wait([ours, child.sentinel], PATIENCE)
            child.join(seconds)
            killed = _kill(child)
        assert news
        return killed

    def books(self):
        with open_store(self.location) as store:
            assert fsm.load(store, RUN).status == "done"
            assert not fsm.replay(store, RUN).diverged
            lines = store.read(RUN)
            assert [run.version for run in store.list() if run.run_id == RUN] == [len(lines)]
        return Books(lines)

    def check(self):
        books, version = self.books(), 0
        executed, charged = Counter(), Counter()
        for entry in self.ledger.read():
            if entry["sort"] == "acknowledged":
                version = entry["version"]
                assert books.seals.get(version) == entry["seal"], "an acknowledged write is lost"
                continue
            name = tuple(entry["name"])
            executed[name] += 1
            charged[name] += entry["charged"]
            recorded = sum(seq <= version for seq in books.handed_out.get(name, ()))
            assert executed[name] <= recorded, f"{name} ran with no action recorded for it"
        redone = books.finished - usual().finished
        assert not redone, f"finished work was redone: {redone}"
        for name, attempts in charged.items():
            budget = MAX_ATTEMPTS * (1 + usual().new_rounds[name[:2]]) + books.paused[name]
            assert attempts <= budget, f"{name} exceeded its budget"
        assert executed["pay", None, "work", None] <= 1, "work that is not idempotent ran twice"
        return books


def _start(life):
    usual()  # also imports everything once, and not in each child
    child = forking.Process(target=life)
    child.start()
    return child


def _kill(child):
    child.kill()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


class Books:
    """A log as plain JSON, counted by (stage, task, role, gate)."""

    def __init__(self, lines):
        self.seals, self.handed_out, self.rules, names = {}, {}, Counter(), {}
        self.finished, self.paused, self.new_rounds = Counter(), Counter(), Counter()
        self.lost = 0
        for event in map(json.loads, lines):
            self.seals[event["seq"]] = event["hash"]
            received = event["input"]
            self.lost += received.get("failure", {}).get("rule") == "crash"
            if received["type"] in ("produced", "checked", "rated", "reviewed"):
                self.finished[names[received["action"]]] += 1
            elif received["type"] in ("interrupted", "asked"):
                self.paused[names[received["action"]]] += 1
            for step in event["steps"]:
                unit, changes = (step["stage"], step.get("task")), step.get("set", {})
                self.rules[step["rule"]] += 1
                self.new_rounds[unit] += "round" in changes
                if action := changes.get("action"):
                    name = names[action["id"]] = (*unit, action["role"], action.get("gate"))
                    self.handed_out.setdefault(name, []).append(event["seq"])


@cache
def usual():
    """The books of a run that nothing disturbs, with how many boundaries it has."""
    with tempfile.TemporaryDirectory() as folder:
        # Imports both stores: Python hangs in a child that was forked in the middle of an import.
        open_store(f"sqlite:{folder}/unused").close()
        trial = Trial("yaml", folder)
        trial.drive()
        books = trial.books()
        books.boundaries = 2 * len(trial.ledger.read("acknowledged"))
    return books


def kill_at(scheme, folder, boundaries, *, awaited=False):
    """One life for each of `boundaries`, then one to the end. Returns the number of kills."""
    trial = Trial(scheme, folder, awaited=awaited)
    kills = sum(trial.killed_at(boundary) for boundary in boundaries)
    trial.drive()
    trial.check()
    return kills


def kill_at_random(scheme, kills, chance, *, disturbed=False):
    """Yields the books of one run after another, each with its kills, until those are made."""

    def moment():
        # Counted from an append, so that on a slow machine the kills do not all fall in start-up.
        boundary = -1 if chance.random() < 0.1 else chance.randrange(24)
        return boundary, chance.uniform(0, 0.03 if boundary < 0 else 0.005)

    while kills:
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(scheme, folder, awaited=chance.random() < 0.5, disturbed=disturbed)
            with trial.neighbours.at_work() if disturbed else nullcontext():
                made = 0
                while made < kills and trial.killed_from_outside(*moment()):
                    made += 1
                trial.drive()
            books = trial.check()
            books.neighbours = trial.neighbours.check()
            yield books, made
        kills -= made
