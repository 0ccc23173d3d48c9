"""A real kill -9 at every point of an agent with effects, and of their undoing."""

import itertools
import signal
import sys
from collections import Counter
from pathlib import Path
from types import ModuleType

import pytest

import fsm
from fsm.adapters import open_store
from support.crashes import usual
from support.stores import PATIENCE, forking

AGENT = """
import os
from pathlib import Path
import fsm
from fsm.adapters import open_store

def point():
    global points_left
    points_left -= 1
    if points_left == 0:
        os.kill(os.getpid(), 9)

def write(line):
    point()
    with open("ledger", "a") as ledger:
        print(line, file=ledger)
    point()

def standing(order):
    lines = Path("ledger").read_text().split()
    return "booked" if lines.count(f"+{order}") > lines.count(f"-{order}") else None

@fsm.step
def ask(question):
    return question

@fsm.effect(lookup=standing if safe else None, undo=lambda result, order: write(f"-{order}"))
def book(order):
    write(f"+{order}")
    return "booked"

def agent(attempt):
    return [book(ask(attempt.approach + part)) for part in "12"]

stage = fsm.Stage("plan", agent, verify=[lambda a: a.approach != "A"])
flow = fsm.Workflow("trip", [stage], fsm.Policy(wait=0))
with open_store("runs.db") as store:
    append = store.append
    store.append = lambda *a, **k: (append(*a, **k), point())[0]
    fsm.run(flow, store, run_id="r")
"""
WHOLE = ["+A1", "+A2", "-A2", "-A1", "+B1", "+B2"]


def agent(kill_at, sort):
    """In a fork, which starts far faster than a new Python."""

    def live():
        module = sys.modules["agent"] = ModuleType("agent")  # where an undo is looked for
        module.points_left, module.safe = kill_at, sort == "safe"
        exec(AGENT, vars(module))

    usual()  # imports the library once, and not in each child
    (child := forking.Process(target=live, daemon=True)).start()
    child.join(PATIENCE)
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode == 0


def ledger():
    return Path("ledger").read_text().split()


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    def folder(name):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        Path("ledger").touch()

    return folder


def test_with_a_lookup_each_effect_and_each_undo_happens_once_with_no_person(fresh):
    for point in itertools.count(1):
        fresh(str(point))
        if agent(point, "safe"):
            break
        assert agent(0, "safe")
        with open_store("runs.db") as store:
            assert (fsm.load(store, "r").status, ledger()) == ("done", WHOLE), point
    assert point > 25


@pytest.mark.parametrize(("point", "happened"), [(4, False), (5, True)])
def test_without_one_a_person_is_asked_about_that_one_call(fresh, point, happened):
    fresh("one")
    assert not agent(point, "unsafe")
    assert agent(0, "unsafe")
    with open_store("runs.db") as store:
        stop = fsm.load(store, "r").escalation
        assert (stop.signal, bool(ledger())) == ("OUTCOME_UNKNOWN", happened)
        assert "book(order='A1')" in stop.reason
        fsm.resolve(store, "r", "retry", **({"output": "booked"} if happened else {}))

    assert agent(0, "unsafe")
    assert Counter(ledger()) == Counter(WHOLE)
