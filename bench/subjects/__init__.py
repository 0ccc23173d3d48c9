"""The same work, written for each library as its own documentation would have it.

Each module has `opened(folder, setting)`, a context manager that opens a store in `folder` and
gives `prepare(work)`. That builds the workflow and returns a function, the only part that is
timed, which runs it to its end and returns the outputs in order.
"""

import sqlite3


def connect(path, *, tuned):
    """`tuned` gives a peer the settings of our SQLite store, which keep every commit synced."""
    db = sqlite3.connect(path, check_same_thread=False)
    if tuned:
        tune(db)
    return db


def tune(db):
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA wal_autocheckpoint = 100")
