"""The SQLite store: one file in WAL mode, and one synced commit for each append."""

import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from fsm import CorruptRunError, Repository, RunSummary, StoreError

from . import common
from .disk import OWNER_ONLY, WORKING_ROOM, make_folder
from .holds import Holds
from .sqlite_connection import Connection, lacks_room, registering, result_code
from .sqlite_room import Room

_APPLICATION_ID = int.from_bytes(b"rFSM")  # in the file's header: marks the database as ours
_FORMAT = 1  # raise it with each new migration
_RUN_SPAN = 1 << 32  # an event's key is its run's key times this, plus its number

_IDENTIFY = """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
    FROM pragma_application_id, pragma_user_version"""
_FIND = "SELECT id, version FROM summaries WHERE run_id = ?"
_STATUS = "SELECT status FROM summaries WHERE run_id = ?"
_START = """INSERT INTO summaries (workflow, status, version, started, updated, run_id)
    VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (run_id) DO NOTHING"""
_ADVANCE = """UPDATE summaries SET workflow = ?, status = ?, version = ?, started = ?, updated = ?
    WHERE run_id = ? AND version = ?"""
_ADD_EVENT = f"""INSERT INTO log
    VALUES ((SELECT id FROM summaries WHERE run_id = ?) * {_RUN_SPAN} + ?, ?)"""
# As bytes, so that text which damage has made invalid still reaches the check of the hash chain.
_READ = "SELECT id, CAST(event AS BLOB) FROM log WHERE id > ? AND id < ? ORDER BY id"
_LIST = """SELECT run_id, workflow, status, version, started, updated FROM summaries
    ORDER BY started, run_id"""


class SqliteStore(Repository):
    def __init__(self, path: Path, *, create: bool) -> None:
        self._name = str(path)
        self._holds = Holds(self._name, Path(f"{path}-holds"))
        self._has_deleted = False
        with self._reporting("open"):
            _find_or_make(path, create)
            self._connection = Connection(path, partial(_identify, path, may_be_empty=create))
            self._room = Room(path, self._connection)
            # A store that is never closed still ends as one whole file.
            weakref.finalize(self, self._connection.close_if_idle)
            try:
                self._prepare(path, may_be_empty=create and self._connection.writable)
            except BaseException:
                self._connection.close()
                raise

    def __repr__(self) -> str:
        return f"<store sqlite:{self._name}>"

    def append(self, summary: RunSummary, events: Sequence[str], *, expected: int) -> None:
        common.check_batch(summary, events, expected)
        try:
            # What fits in the WAL but not in the database would stay there, and block pruning.
            if (size := sum(map(len, events))) > WORKING_ROOM:
                self._room.require(size)
            with self._connection.writing() as db:
                self._holds.check(summary.run_id)
                self._insert(db, summary, events, expected)
        except (sqlite3.Error, OSError) as error:
            failure = self._failure("write to", error)
            if lacks_room(error):
                self._room.make_for_small_appends()
            raise failure from error

    def read(self, run_id: str, *, after: int = 0) -> Sequence[str]:
        with self._reporting("read"), self._connection.reading() as db:
            key, version = self._find(db, run_id)
            base = key * _RUN_SPAN
            rows = db.execute(_READ, (base + after, base + _RUN_SPAN)).fetchall()
        if not isinstance(version, int):
            raise CorruptRunError(f"the summary of {run_id!r} in {self._name} is damaged")
        common.check_complete(self._name, run_id, [row[0] - base for row in rows], after, version)
        return [(event or b"").decode("ascii", "replace") for _, event in rows]

    def list(self) -> Sequence[RunSummary]:
        with self._reporting("read"), self._connection.reading() as db:
            rows = db.execute(_LIST).fetchall()
        return [common.summary_from(self._name, row) for row in rows]

    def delete(self, run_id: str) -> None:
        with self._reporting("write to"):
            try:
                self._delete(run_id)
            except (sqlite3.Error, OSError) as error:
                if not lacks_room(error):
                    raise
                self._room.make_for_deleting()
                self._delete(run_id)
        self._has_deleted = True

    @contextmanager
    def hold(self, run_id: str) -> Iterator[None]:
        with self._reporting("write to"):
            self._connection.check(to_write=True)
            try:
                self._room.require(0)
            except OSError:
                with self._connection.reading() as db:
                    (status,) = db.execute(_STATUS, (run_id,)).fetchone() or (None,)
                if status not in common.PRUNABLE:
                    raise
        with self._holds.hold(run_id):
            yield

    def require_room(self, size: int) -> None:
        with self._reporting("write to"):
            self._connection.check(to_write=True)
            self._room.require(size)

    def close(self) -> None:
        try:
            if self._has_deleted:
                self._has_deleted = False
                self._room.shrink()
        finally:
            self._connection.close()

    def _insert(
        self, db: sqlite3.Connection, summary: RunSummary, events: Sequence[str], expected: int
    ) -> None:
        run_id, status = summary.run_id, str(summary.status)
        fields = summary.workflow, status, summary.version, summary.started, summary.updated, run_id
        if expected:
            changed = db.execute(_ADVANCE, (*fields, expected)).rowcount
        else:
            changed = db.execute(_START, fields).rowcount
        if not changed:
            raise common.conflict(self._name, run_id, expected)
        for number, event in enumerate(events, expected + 1):
            db.execute(_ADD_EVENT, (run_id, number, event))

    def _delete(self, run_id: str) -> None:
        with self._connection.writing() as db:
            key, _ = self._find(db, run_id)
            base = key * _RUN_SPAN
            db.execute("DELETE FROM log WHERE id > ? AND id < ?", (base, base + _RUN_SPAN))
            db.execute("DELETE FROM summaries WHERE id = ?", (key,))

    def _find(self, db: sqlite3.Connection, run_id: str) -> tuple[int, object]:
        row = db.execute(_FIND, (run_id,)).fetchone()
        if row is None:
            raise common.not_found(self._name, run_id)
        return row[0], row[1]

    def _prepare(self, path: Path, *, may_be_empty: bool) -> None:
        with self._connection.reading() as db:
            found = _identify(path, db, may_be_empty=may_be_empty)
        if found < _FORMAT:
            from .sqlite_schema import migrate

            with self._connection.writing() as db:
                if _identify(path, db, may_be_empty=True) < _FORMAT:  # unless another was first
                    migrate(db)
                    db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                    db.execute(f"PRAGMA user_version = {_FORMAT}")
        if self._connection.writable:
            self._room.set_aside()

    @contextmanager
    def _reporting(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._failure(doing, error) from error

    def _failure(self, doing: str, error: Exception) -> StoreError:
        if result_code(error) == sqlite3.SQLITE_CORRUPT and doing != "open":
            return CorruptRunError(f"the store {self._name} is damaged: {error}")
        if result_code(error) == sqlite3.SQLITE_IOERR:
            return common.trouble(self._name, doing, f"{error} (is the disk full?)")
        return common.trouble(self._name, doing, error)


def _find_or_make(path: Path, create: bool) -> None:
    if create:
        make_folder(path.parent)
        # Closing the new file would drop the locks of a thread that had connected meanwhile.
        with registering, suppress(FileExistsError):
            path.touch(OWNER_ONLY, exist_ok=False)
    elif not path.exists():
        raise common.no_store(str(path))
    if not path.is_file():
        raise OSError("it is not a file")


def _identify(path: Path, db: sqlite3.Connection, *, may_be_empty: bool) -> int:
    """The database's format, or 0 if it is empty. Refuses one that we must not touch."""
    owner, found, objects = db.execute(_IDENTIFY).fetchone()
    if owner == _APPLICATION_ID:
        common.check_format(str(path), found, _FORMAT)
        return int(found)
    # SQLite takes any file of one byte for an empty database.
    if owner or found or objects or path.stat().st_size == 1:
        raise StoreError(f"{path} is not a store of runs: it holds someone else's data")
    if not may_be_empty:
        raise common.no_store(str(path))
    with suppress(OSError):  # an empty file that someone else made for us
        path.chmod(OWNER_ONLY)
    return 0
