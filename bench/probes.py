"""Ways to look at a process from outside the library that is being measured."""

import resource
import sqlite3
import statistics
import sys
import time
from contextlib import contextmanager, suppress

ENOUGH_SECONDS = 0.4


def timed(function):
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def typical(once):
    """The median of the seconds that `once` returns, repeated until enough has been timed."""
    times = [once()]
    while sum(times) < ENOUGH_SECONDS and len(times) < 15:
        times.append(once())
    return statistics.median(times)


def seconds_of(function, check):
    def once():
        seconds, result = timed(function)
        check(result)
        return seconds

    return typical(once)


def peak_bytes():
    """The most memory that this process has had resident."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def disk_bytes(folder):
    """Without the room that our SQLite store sets aside, which does not grow with the runs."""
    files = (path for path in folder.rglob("*") if not path.name.endswith("-spare"))
    return sum(path.stat().st_size for path in files if path.is_file())


@contextmanager
def on_connecting(notice):
    """Passes `notice` every SQLite connection that is made within the block."""
    connect = sqlite3.connect

    def noticing(*args, **options):
        notice(db := connect(*args, **options))
        return db

    sqlite3.connect = sqlite3.dbapi2.connect = noticing
    try:
        yield
    finally:
        sqlite3.connect = sqlite3.dbapi2.connect = connect


class Commits:
    """Counts the transactions that changed a row, from SQLite's own trace of statements."""

    def __init__(self):
        self._count, self._changes, self._stopped = 0, {}, False

    def watch(self, db):
        def trace(statement):
            if statement.startswith("COMMIT") and db.total_changes > self._changes[db]:
                self._changes[db] = db.total_changes
                self._count += 1

        if not self._stopped:
            self._changes[db] = 0
            db.set_trace_callback(trace)

    def during(self, function):
        before = self._count
        function()
        return self._count - before

    def stop(self):
        self._stopped = True
        for db in list(self._changes):
            with suppress(sqlite3.ProgrammingError):  # it has been closed
                db.set_trace_callback(None)
