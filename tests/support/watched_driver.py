"""`python -m support.watched_driver SCRIPT WORDS...` runs a program that drives a sequential run.

Meanwhile a thread keeps copying the current folder, and `./ledger` gets each call of a handler and
each append that the SQLite store has acknowledged. `check` holds the run's log against that ledger.
"""

import re
import runpy
import sys
import tempfile
from functools import wraps
from hashlib import sha256
from pathlib import Path

import fsm
from fsm.adapters import open_store
from support.disturbances import copying
from support.ledger import Ledger


def with_handlers_noted(source):
    """The same program, with `noted` on each public function that takes only an attempt."""
    noting, handlers = re.subn(r"(?m)^def [a-z]\w*\(attempt\)", r"@noted\n\g<0>", source)
    assert handlers
    return f"from support.watched_driver import noted\n{noting}"


def noted(handler):
    ledger = Ledger(Path("ledger").resolve())

    @wraps(handler)
    def call(attempt):
        name = [attempt.stage, handler.__name__]
        ledger.add("called", name=name)
        result = handler(attempt)
        rejects = isinstance(result, fsm.Verdict) and not result.passed
        ledger.add("returned", name=name, rejects=rejects)
        return result

    return call


def note_log(ledger, after, lines):
    ledger.add("acknowledged", after=after, digests=_digests(lines))


def _digests(lines):
    return [sha256(line.encode()).hexdigest()[:12] for line in lines]


def check(ledger, lines):
    """A call is finished once its driver has stored something after it: that is its result."""
    log, finished, returned = _digests(lines), set(), None
    assert ledger.read("acknowledged"), "no append was watched"
    assert ledger.read("returned"), "no handler was watched"
    for entry in ledger.read():
        match entry:
            case {"sort": "started"}:
                returned = None
            case {"sort": "called", "name": [stage, handler]}:
                assert (stage, handler) not in finished, f"finished work was redone: {handler}"
            case {"sort": "returned", "name": [stage, handler], "rejects": False}:
                returned = stage, handler
            case {"rejects": True, "name": [stage, _]} | {"choice": "retry", "stage": stage}:
                finished = {name for name in finished if name[0] != stage}  # rightly done again
            case {"sort": "acknowledged", "after": after, "digests": digests}:
                assert log[after : after + len(digests)] == digests, "an acknowledged write is lost"
                if returned:
                    finished.add(returned)
                returned = None


def _watch_appends(ledger):
    with tempfile.TemporaryDirectory(dir=".") as folder, open_store(f"{folder}/a.db") as store:
        sqlite_store = type(store)
    append = sqlite_store.append

    def watched(self, summary, events, *, expected, **more):
        append(self, summary, events, expected=expected, **more)
        note_log(ledger, expected, events)

    sqlite_store.append = watched


if __name__ == "__main__":
    del sys.argv[0]
    _watch_appends(Ledger(Path("ledger").resolve()))
    with copying(Path.cwd()):
        runpy.run_path(sys.argv[0], run_name="__main__")
