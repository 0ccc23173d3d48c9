"""The SQLite store's tables, indexes and views, as `sqlite-utils` migrations."""

from contextlib import suppress
from pathlib import Path

from sqlite_utils import Database
from sqlite_utils.migrations import Migrations

from fsm import StoreError

from . import common
from .disk import OWNER_ONLY

RUN_SPAN = 1 << 32  # an event's key is its run's key times this, plus its number
STALE = "detailed IS NOT version"

_APPLICATION_ID = int.from_bytes(b"rFSM")  # in the file's header: marks the database as ours
_FORMAT = 1  # raise it with a migration after which earlier releases must keep out
# One statement, since another process may make the store between two.
_HEADER = """SELECT *, (SELECT count(*) FROM sqlite_master)
    FROM pragma_application_id, pragma_user_version"""

_INDEXES = {  # by the filter that each serves
    "status": ("status", "started"),
    "workflow": ("workflow", "started"),
    "activity": ("activity", "started"),
    "kind": ("kind", "started"),
    "signal": ("signal", "started"),
    "since": ("settled",),
    "due": ("wakes_at",),
    "service": ("service", "settled"),
}
INDEXED = sorted({column for columns in _INDEXES.values() for column in columns})
_VIEWS = {
    "runs": """SELECT run_id, workflow, status, version AS events,
        datetime(started, 'unixepoch') AS started, datetime(updated, 'unixepoch') AS updated
    FROM summaries""",
    "events": """SELECT run_id, log.id - (summaries.id << 32) AS seq,
        strftime('%Y-%m-%d %H:%M:%f', json_extract(event, '$.at'), 'unixepoch') AS at,
        json_extract(event, '$.input.type') AS type, event
    FROM summaries
    JOIN log ON log.id > (summaries.id << 32) AND log.id < ((summaries.id + 1) << 32)""",
    "transitions": """SELECT run_id, seq, step.key + 1 AS step, at,
        json_extract(step.value, '$.stage') AS stage, json_extract(step.value, '$.task') AS task,
        json_extract(step.value, '$.rule') AS rule, json_extract(step.value, '$.to') AS state
    FROM events, json_each(event, '$.steps') AS step""",
}

# Apply them inside `BEGIN IMMEDIATE`: outside it, two processes can apply one migration.
migrations = Migrations("recovery-fsm")


@migrations()
def create_tables_and_views(db: Database) -> None:
    db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {_FORMAT}")
    names = {"run_id": str, "workflow": str, "status": str}
    columns = names | {"version": int, "started": float, "updated": float}
    summaries = db.create_table("summaries", columns, pk="id", not_null=columns)
    summaries.create_index(["run_id"], unique=True)
    # One integer key keeps a run's events together and in order, with no index to write.
    db.create_table("log", {"id": int, "event": str}, pk="id", not_null=["event"])
    for name, select in _VIEWS.items():
        db.create_view(name, select)


@migrations()
def add_details_and_records(db: Database) -> None:
    summaries = db.table("summaries")
    for name in "stage", "kind", "signal", "reason", "activity", "service":
        summaries.add_column(name, str)
    for name in "cost", "wakes_at", "settled":
        summaries.add_column(name, float)
    summaries.add_column("detailed", int)
    for name, columns in _INDEXES.items():
        summaries.create_index(columns, f"summaries_by_{name}")
    # sqlite-utils makes no partial index, and a whole one would be written at each commit.
    db.execute(f"CREATE INDEX summaries_by_stale ON summaries (id) WHERE {STALE}")
    db.create_table("records", {"name": bytes, "content": bytes}, pk="name", not_null=["content"])


@migrations()
def add_tallies_and_search(db: Database) -> None:
    summaries = db.table("summaries")
    for name, kind in ("degraded", int), ("unpriced", str), ("stopped", int), ("tally", str):
        summaries.add_column(name, kind)
    db.execute("UPDATE summaries SET detailed = NULL")
    db.create_table("search", {"id": int, "text": bytes}, pk="id", not_null=["text"])


def is_ours(path: Path, db: Database, *, may_be_empty: bool) -> bool:
    """False if the database is empty. Raises `StoreError` for one that we must not touch."""
    owner, version, tables = db.execute(_HEADER).fetchone()
    if owner == _APPLICATION_ID:
        common.check_format(str(path), version, _FORMAT)
        return True
    # SQLite takes any file of one byte for an empty database.
    if owner or version or tables or path.stat().st_size == 1:
        raise StoreError(f"{path} is not a store of runs: it holds someone else's data")
    if not may_be_empty:
        raise common.no_store(str(path))
    with suppress(OSError):  # an empty file that someone else made for us
        path.chmod(OWNER_ONLY)
    return False
