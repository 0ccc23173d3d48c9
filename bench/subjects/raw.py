"""The disk's limit: one row and one synced commit for each stage, and no library."""

from contextlib import closing, contextmanager
from functools import partial

from . import connect


@contextmanager
def opened(folder, setting):
    with closing(connect(folder / "raw.db", tuned=True)) as db:
        if setting == "default":
            db.execute("PRAGMA wal_autocheckpoint = 1000")  # as SQLite comes
        db.execute("CREATE TABLE outputs (output TEXT)")
        yield lambda work: partial(_run, db, work)


def _run(db, work):
    for stage in range(work.stages):
        last = db.execute("INSERT INTO outputs VALUES (?)", (work.do(stage),)).lastrowid
        db.commit()
    rows = db.execute("SELECT output FROM outputs WHERE rowid > ?", (last - work.stages,))
    return [output for (output,) in rows]
