"""Brings a database that an earlier release made up to date. No run's log is changed.

An old store is read as it is. Its tables are upgraded when it is first written to, and a listing
saves the details that runs lack, which it reads from their logs. Until that has worked, as in a
read-only store, a listing uses no index. The earlier release must have stopped using the store.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fsm import ConflictError, RunSummary

from . import postgres_schema
from .common import Store
from .disk import WORKING_ROOM, require_space

if TYPE_CHECKING:
    from sqlite_utils import Database, Migrations

    from .postgres_connection import Connection

_ROOM_FOR_A_ROW = 512  # bytes, with its index entries, in SQLite's WAL and in the database

# Whoever could write the runs before an upgrade can write the tables that it adds.
_GRANTS = """SELECT format('GRANT %s ON fsm_records, fsm_search TO %s', privilege_type,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM pg_class, aclexplode(relacl) WHERE oid = 'fsm_summaries'::regclass"""


def upgrade_sqlite(db: "Database", folder: Path, migrations: "Migrations") -> None:
    if migrations.pending(db):  # unless another process was first
        # What fits in the WAL but not in the database would stay there, and block pruning.
        require_space(folder, WORKING_ROOM + db.table("summaries").count * _ROOM_FOR_A_ROW)
        migrations.apply(db)


def upgrade_postgres(db: "Connection") -> None:
    with postgres_schema.changing(db):
        for statements in postgres_schema.FORMATS[postgres_schema.format_of(db) :]:
            db.execute(statements)
        for (grant,) in db.execute(_GRANTS).fetchall():
            db.execute(grant)


def add_details(store: Store, runs: Iterable[RunSummary]) -> None:
    """An append of no events saves a run's summary and search text, unless the run has moved on."""
    for run in store.with_details(runs):
        if run.tally:  # a damaged run has none
            store.require_room(_ROOM_FOR_A_ROW)
            with suppress(ConflictError):
                store.append(run, [], expected=run.version)
