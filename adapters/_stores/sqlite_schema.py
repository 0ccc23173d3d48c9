"""The SQLite store's tables and views, as `sqlite-utils` migrations.

This is imported only to create or upgrade a database: `sqlite_utils` is slow to import, and most
opens find the schema in place.
"""

import sqlite3

from sqlite_utils import Database
from sqlite_utils.migrations import Migrations

from . import rows

_migrations = Migrations("recovery-fsm")

_FIRST_SCHEMA = (
    """CREATE TABLE summaries (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        run_id TEXT NOT NULL UNIQUE,
        workflow TEXT NOT NULL,
        status TEXT NOT NULL,
        version INTEGER NOT NULL,
        started REAL NOT NULL,
        updated REAL NOT NULL
    )""",
    # One integer key keeps a run's events together and in order, with no index to write.
    """CREATE TABLE log (
        id INTEGER PRIMARY KEY, -- (summaries.id << 32) + the event's number
        event TEXT NOT NULL
    )""",
    """CREATE VIEW runs AS
    SELECT run_id, workflow, status, version AS events,
        datetime(started, 'unixepoch') AS started, datetime(updated, 'unixepoch') AS updated
    FROM summaries""",
    """CREATE VIEW events AS
    SELECT run_id, log.id - (summaries.id << 32) AS seq,
        strftime('%Y-%m-%d %H:%M:%f', json_extract(event, '$.at'), 'unixepoch') AS at,
        json_extract(event, '$.input.type') AS type, event
    FROM summaries
    JOIN log ON log.id > (summaries.id << 32) AND log.id < ((summaries.id + 1) << 32)""",
    """CREATE VIEW transitions AS
    SELECT run_id, seq, step.key + 1 AS step, at,
        json_extract(step.value, '$.stage') AS stage, json_extract(step.value, '$.task') AS task,
        json_extract(step.value, '$.rule') AS rule, json_extract(step.value, '$.to') AS state
    FROM events, json_each(event, '$.steps') AS step""",
)


@_migrations()
def create_tables_and_views(db: Database) -> None:
    for statement in _FIRST_SCHEMA:
        db.execute(statement)


@_migrations()
def add_details_and_records(db: Database) -> None:
    for statement in (
        *rows.adding_columns(rows.SQLITE.table),
        *rows.adding_indexes(rows.SQLITE.table, rows.SQLITE.stale),
        "CREATE TABLE records (name BLOB PRIMARY KEY, content BLOB NOT NULL) WITHOUT ROWID",
    ):
        db.execute(statement)


def migrate(connection: sqlite3.Connection) -> None:
    """Call this inside `BEGIN IMMEDIATE`: outside it, two processes can apply one migration."""
    _migrations.apply(Database(connection, execute_plugins=False))
