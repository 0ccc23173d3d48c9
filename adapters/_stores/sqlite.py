"""The SQLite store: one file in WAL mode, and one synced commit for each append."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from fsm._errors import CorruptRunError, StoreError
from fsm._log.repository import Repository, RunSummary

from . import common, holds
from .disk import OWNER_ONLY, make_folder

_APPLICATION_ID = int.from_bytes(b"rFSM")  # in the file's header: marks the database as ours
_FORMAT = 1  # raise it with each new migration
_PATIENCE = 60.0  # seconds to wait for another writer
_RUN_SPAN = 1 << 32  # an event's key is its run's key times this, plus its number

_IDENTIFY = """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
    FROM pragma_application_id, pragma_user_version"""
_FIND = "SELECT id, version FROM summaries WHERE run_id = ?"
_START = """INSERT INTO summaries (workflow, status, version, started, updated, run_id)
    VALUES (?, ?, ?, ?, ?, ?)"""
_ADVANCE = """UPDATE summaries SET workflow = ?, status = ?, version = ?, started = ?, updated = ?
    WHERE id = ?"""
# As bytes, so that text which damage has made invalid still reaches the check of the hash chain.
_READ = "SELECT id, CAST(event AS BLOB) FROM log WHERE id > ? AND id < ? ORDER BY id"
_LIST = """SELECT run_id, workflow, status, version, started, updated FROM summaries
    ORDER BY started, run_id"""

# Closing any descriptor of a file drops the process's locks on it, SQLite's among them. So no
# thread may connect while another still has the new file open.
_creating = threading.Lock()


class SqliteStore(Repository):
    def __init__(self, path: Path, *, create: bool) -> None:
        self._path = path
        self._name = str(path)
        self._mutex = threading.Lock()  # threads share the connection, a transaction at a time
        self._writer: sqlite3.Connection | None = None  # stays None if the store is read-only
        try:
            self._open(create)
        except (sqlite3.Error, OSError) as error:
            raise common.trouble(self._name, "open", error) from error

    def __repr__(self) -> str:
        return f"<store sqlite:{self._name}>"

    def append(self, summary: RunSummary, events: Sequence[str], *, expected: int) -> None:
        common.check_batch(summary, events, expected)
        fields = (
            summary.workflow,
            str(summary.status),
            summary.version,
            summary.started,
            summary.updated,
        )
        with self._transaction(write=True) as db:
            key, version = db.execute(_FIND, (summary.run_id,)).fetchone() or (None, 0)
            if version != expected:
                raise common.conflict(self._name, summary.run_id, expected)
            if key is None:
                key = db.execute(_START, (*fields, summary.run_id)).lastrowid
            else:
                db.execute(_ADVANCE, (*fields, key))
            assert key is not None
            rows = enumerate(events, key * _RUN_SPAN + expected + 1)
            db.executemany("INSERT INTO log VALUES (?, ?)", rows)

    def read(self, run_id: str, *, after: int = 0) -> Sequence[str]:
        with self._transaction(write=False) as db:
            key, version = self._find(db, run_id)
            base = key * _RUN_SPAN
            rows = db.execute(_READ, (base + after, base + _RUN_SPAN)).fetchall()
        if not isinstance(version, int):
            raise CorruptRunError(f"the summary of {run_id!r} in {self._name} is damaged")
        common.check_complete(self._name, run_id, [row[0] - base for row in rows], after, version)
        return [(event or b"").decode("ascii", "replace") for _, event in rows]

    def list(self) -> Sequence[RunSummary]:
        with self._transaction(write=False) as db:
            return [common.summary_from(self._name, row) for row in db.execute(_LIST)]

    def delete(self, run_id: str) -> None:
        with self._transaction(write=True) as db:
            key, _ = self._find(db, run_id)
            base = key * _RUN_SPAN
            db.execute("DELETE FROM log WHERE id > ? AND id < ?", (base, base + _RUN_SPAN))
            db.execute("DELETE FROM summaries WHERE id = ?", (key,))

    def hold(self, run_id: str) -> AbstractContextManager[None]:
        self._require_writer()
        return holds.hold(self._name, Path(f"{self._path}-holds"), run_id)

    def close(self) -> None:
        with self._mutex:
            if self._writer is not None:
                self._writer.close()

    def _find(self, db: sqlite3.Connection, run_id: str) -> tuple[int, object]:
        row = db.execute(_FIND, (run_id,)).fetchone()
        if row is None:
            raise common.not_found(self._name, run_id)
        return row[0], row[1]

    def _require_writer(self) -> sqlite3.Connection:
        if self._writer is None:
            raise common.trouble(self._name, "write to", "it or its folder is read-only")
        return self._writer

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        try:
            with self._mutex:
                db = self._require_writer() if write else self._writer or self._reader()
                try:
                    # A deferred transaction that turns to writing fails at once if it has to wait.
                    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield db
                    db.execute("COMMIT")
                finally:
                    if db is not self._writer:
                        db.close()
                    elif db.in_transaction:
                        db.rollback()
        except (sqlite3.Error, OSError) as error:
            if _code(error) == sqlite3.SQLITE_CORRUPT:
                raise CorruptRunError(f"the store {self._name} is damaged: {error}") from error
            raise common.trouble(self._name, "write to" if write else "read", error) from error

    def _open(self, create: bool) -> None:
        if create:
            make_folder(self._path.parent)
            with _creating, suppress(FileExistsError):
                self._path.touch(OWNER_ONLY, exist_ok=False)
        elif not self._path.exists():
            raise common.no_store(self._name)
        if not self._path.is_file():
            raise common.trouble(self._name, "open", "it is not a file")
        writable = os.access(self._path, os.W_OK) and os.access(self._path.parent, os.W_OK)
        if not writable or self._has_wal():
            # A writer would fold the WAL into the file on closing, even of a database we refuse.
            with closing(self._reader() if not writable else self._connect("mode=ro")) as reader:
                self._identify(reader, may_be_empty=create and writable)
        if writable:
            db = self._connect("mode=rw")
            try:
                self._prepare(db, create)
            except BaseException:
                db.close()
                raise
            self._writer = db

    def _prepare(self, db: sqlite3.Connection, create: bool) -> None:
        found = self._identify(db, may_be_empty=create)
        db.execute("PRAGMA synchronous = FULL")
        # A short WAL is soon written over in place, which syncs faster than a file that grows.
        db.execute("PRAGMA wal_autocheckpoint = 100")
        if found == _FORMAT:
            return
        from .sqlite_schema import migrate

        if not found:
            with suppress(PermissionError):  # an empty file that someone else made for us
                self._path.chmod(OWNER_ONLY)
        _enable_wal(db)
        db.execute("BEGIN IMMEDIATE")
        if self._identify(db, may_be_empty=True) < _FORMAT:  # another process may have been first
            migrate(db)
            db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {_FORMAT}")
        db.execute("COMMIT")

    def _identify(self, db: sqlite3.Connection, *, may_be_empty: bool) -> int:
        """The database's format, or 0 if it is empty. Refuses one that we must not touch."""
        owner, found, objects = db.execute(_IDENTIFY).fetchone()
        if owner == _APPLICATION_ID:
            common.check_format(self._name, found, _FORMAT)
            return int(found)
        # SQLite takes any file of one byte for an empty database.
        if owner or found or objects or self._path.stat().st_size == 1:
            raise StoreError(f"{self._name} is not a store of runs: it holds someone else's data")
        if not may_be_empty:
            raise common.no_store(self._name)
        return 0

    def _has_wal(self) -> bool:
        return Path(f"{self._path}-wal").exists()

    def _reader(self) -> sqlite3.Connection:
        """A short-lived connection to a read-only store, which makes no files beside it."""
        return self._connect("mode=ro" if self._has_wal() else "immutable=1")

    def _connect(self, options: str) -> sqlite3.Connection:
        with _creating:
            return sqlite3.connect(
                f"{self._path.as_uri()}?{options}",
                uri=True,
                timeout=_PATIENCE,
                isolation_level=None,
                check_same_thread=False,
            )


def _enable_wal(db: sqlite3.Connection) -> None:
    """SQLite does not wait for the lock that this takes, so we do."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)


def _code(error: Exception) -> int:
    """SQLite's primary result code, which is the low byte of the extended one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
