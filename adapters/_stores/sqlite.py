"""The SQLite store: one file in WAL mode, and one synced commit for each append."""

import sqlite3
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from fsm import CorruptRunError, Repository, RunSummary, StoreError
from fsm.host import Query

from . import common, rows
from .disk import OWNER_ONLY, WORKING_ROOM, make_folder, require_space
from .holds import Holds
from .sqlite_connection import Connection, lacks_room, registering, result_code
from .sqlite_room import Room

_APPLICATION_ID = int.from_bytes(b"rFSM")  # in the file's header: marks the database as ours
_FORMAT = 1  # raise it with a migration after which earlier releases must keep out
_RUN_SPAN = 1 << 32  # an event's key is its run's key times this, plus its number
_ROOM_FOR_A_ROW = 512  # bytes, with its index entries, in the WAL and in the database

_IDENTIFY = """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
    FROM pragma_application_id, pragma_user_version"""
_FIND = "SELECT id, version FROM summaries WHERE run_id = ?"
_STATUS = "SELECT status FROM summaries WHERE run_id = ?"
_IS_UPGRADED = "SELECT 1 FROM sqlite_master WHERE name = 'records'"
_COLUMNS = *rows.FIELDS, *rows.DETAILS
_START = f"""INSERT INTO summaries ({", ".join(_COLUMNS)})
    VALUES ({", ".join(f":{name}" for name in _COLUMNS)}) ON CONFLICT (run_id) DO NOTHING"""
_ADVANCE = f"""UPDATE summaries SET {rows.setting(_COLUMNS[1:], ":{}")}
    WHERE run_id = :run_id AND version = :expected"""
# SQLite rewrites the index of each column that is set, even to the value that it had.
_GO_ON_WORKING = f"""UPDATE summaries
    SET {rows.setting(("version", "updated", "stage", "cost", "detailed"), ":{}")}
    WHERE run_id = :run_id AND version = :expected AND detailed = version
    AND settled = :settled AND workflow = :workflow AND started = :started"""
_SAVE_DETAILS = f"""UPDATE summaries SET {rows.setting(rows.DETAILS, ":{}")}
    WHERE run_id = :run_id AND version = :version AND started = :started"""
_ADD_EVENT = f"""INSERT INTO log
    VALUES ((SELECT id FROM summaries WHERE run_id = ?) * {_RUN_SPAN} + ?, ?)"""
# As bytes, so that text which damage has made invalid still reaches the check of the hash chain.
_READ = "SELECT id, CAST(event AS BLOB) FROM log WHERE id > ? AND id < ? ORDER BY id"
_LIST = f"SELECT {', '.join(rows.FIELDS)} FROM summaries"
_RECORD = "SELECT content FROM records WHERE name = ?"


class SqliteStore(Repository):
    def __init__(self, path: Path, *, create: bool) -> None:
        self._path, self._name = path, str(path)
        self.public_location = f"sqlite:{path}"
        self._holds = Holds(self._name, Path(f"{path}-holds"))
        self._has_deleted = False
        self._upgraded = False  # it has the details, their indexes and the records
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
            self._upgrade()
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
            found = db.execute(_READ, (base + after, base + _RUN_SPAN)).fetchall()
        if not isinstance(version, int):
            raise CorruptRunError(f"the summary of {run_id!r} in {self._name} is damaged")
        common.check_complete(self._name, run_id, [row[0] - base for row in found], after, version)
        return [(event or b"").decode("ascii", "replace") for _, event in found]

    def list(self) -> Sequence[RunSummary]:
        return self.select_runs()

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

    def is_held(self, run_id: str) -> bool:
        return self._holds.is_held(run_id)

    def shared_records(self) -> Mapping[str, str]:
        with self._reporting("read"), self._connection.reading() as db:
            found = db.execute("SELECT * FROM records").fetchall() if self._is_upgraded(db) else []
        return {common.as_text(name): common.as_text(content) for name, content in found}

    def update_record(self, name: str, change: Callable[[str | None], str | None]) -> None:
        key = common.as_bytes(name)
        with self._reporting("write to"):
            self._upgrade()
            with self._connection.writing_unsynced() as db:
                row = db.execute(_RECORD, (key,)).fetchone()
                old = common.as_text(row[0]) if row else None
                if (new := change(old)) is None:
                    db.execute("DELETE FROM records WHERE name = ?", (key,))
                elif new != old:
                    db.execute("REPLACE INTO records VALUES (?, ?)", (key, common.as_bytes(new)))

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

    def select_runs(self, **filters: Any) -> Sequence[RunSummary]:
        query = Query(**filters)
        with self._reporting("read"), self._connection.reading() as db:
            statement = rows.selecting(query, rows.SQLITE) if self._is_upgraded(db) else (_LIST, [])
            found = db.execute(*statement).fetchall()
        return query.pick(
            rows.summaries(
                self._name, found, partial(common.with_details, self), self._save_details
            )
        )

    def _save_details(self, derived: Sequence[dict[str, Any]]) -> None:
        """A store that cannot be written is still listed, by reading those logs each time."""
        with suppress(sqlite3.Error, OSError):
            self._connection.check(to_write=True)
            self._upgrade()
            self._room.require(len(derived) * _ROOM_FOR_A_ROW)
            with self._connection.writing_unsynced() as db:
                db.executemany(_SAVE_DETAILS, derived)

    def _insert(
        self, db: sqlite3.Connection, summary: RunSummary, events: Sequence[str], expected: int
    ) -> None:
        run_id, row = summary.run_id, rows.row_of(summary)
        row["expected"] = expected
        changed = (
            row["settled"] == rows.AT_WORK and expected and db.execute(_GO_ON_WORKING, row).rowcount
        ) or db.execute(_ADVANCE if expected else _START, row).rowcount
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
            self._is_upgraded(db)
        if not found:
            self._upgrade()
        if self._connection.writable:
            self._room.set_aside()

    def _is_upgraded(self, db: sqlite3.Connection) -> bool:
        self._upgraded = self._upgraded or bool(db.execute(_IS_UPGRADED).fetchone())
        return self._upgraded

    def _upgrade(self) -> None:
        """Makes or adds to the tables. Version 0.1.0 can still use them: see `rows.py`."""
        if self._upgraded:
            return
        from .sqlite_schema import migrate

        with self._connection.writing() as db:
            found = _identify(self._path, db, may_be_empty=True)
            if not self._is_upgraded(db):  # unless another was first
                if found:  # what would stay in the WAL for lack of room would block pruning
                    [(runs,)] = db.execute("SELECT count(*) FROM summaries")
                    require_space(self._path.parent, WORKING_ROOM + runs * _ROOM_FOR_A_ROW)
                migrate(db)
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {_FORMAT}")
        self._upgraded = True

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
