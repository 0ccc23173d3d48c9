"""The SQLite store: one file in WAL mode, and one synced commit for each append.

`sqlite-utils` makes the queries. Only an append is our own SQL, since every stage waits for one.
"""

import sqlite3
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from fsm import CorruptRunError, RunSummary

from .._forks import connections_lock
from . import common, sql
from .disk import OWNER_ONLY, WORKING_ROOM, make_folder
from .holds import DiskStore
from .migration import upgrade_sqlite
from .sqlite_connection import Connection, lacks_room, result_code
from .sqlite_room import Room
from .sqlite_schema import INDEXED, RUN_SPAN, STALE, is_ours, migrations


def _each(template: str, separator: str, columns: Iterable[str]) -> str:
    return separator.join(map(template.format, columns))


_START = f"""INSERT INTO summaries ({", ".join(sql.COLUMNS)})
    VALUES ({_each(":{}", ", ", sql.COLUMNS)}) ON CONFLICT DO NOTHING"""
_AS_EXPECTED = "run_id = :run_id AND version = :expected"
_UPDATE = f"UPDATE summaries SET {_each('{0} = :{0}', ', ', sql.COLUMNS[1:])} WHERE {_AS_EXPECTED}"
# SQLite rewrites the index of each column that is set, even to the value that it had.
_UPDATE_NO_INDEX = f"""UPDATE summaries
    SET {_each("{0} = :{0}", ", ", [name for name in sql.COLUMNS[1:] if name not in INDEXED])}
    WHERE {_AS_EXPECTED} AND {_each("{0} IS :{0}", " AND ", INDEXED)}"""
_ADD_EVENT = f"INSERT INTO log SELECT id * {RUN_SPAN} + ?, ? FROM summaries WHERE run_id = ?"
_SET_TEXT = "REPLACE INTO search SELECT id, ? FROM summaries WHERE run_id = ?"
_BETWEEN = "id > ? AND id < ?"
# As bytes, so that text which damage has made invalid still reaches the check of the hash chain.
_EVENT = "id, CAST(event AS BLOB) AS event"


class SqliteStore(DiskStore, sql.SqlStore):
    _placeholder, _stale = "?", STALE
    _unsearchable = "id NOT IN (SELECT id FROM search WHERE length(text))"
    _containing = "id IN (SELECT id FROM search WHERE instr(text, ?))"

    def __init__(self, path: Path, *, create: bool) -> None:
        super().__init__(str(path), Path(f"{path}-holds"))
        self.public_location = f"sqlite:{path}"
        self._has_deleted = False
        with self._reporting("open"), ExitStack() as on_failure:
            _find_or_make(path, create)
            self._connection = Connection(path, partial(is_ours, path, may_be_empty=create))
            on_failure.callback(self._connection.close)
            self._room = Room(self._connection)
            self._prepare(path, may_be_empty=create and self._connection.writable)
            on_failure.pop_all()
        # A store that is never closed still ends as one whole file.
        weakref.finalize(self, self._connection.close_if_idle)

    def __repr__(self) -> str:
        return f"<store {self.public_location}>"

    def append(self, summary: RunSummary, events: Sequence[str], *, expected: int) -> None:
        common.check_batch(summary, events, expected)
        self._upgrade()
        text = self._search_text(summary.run_id, events, expected)
        with self._reporting("write to"):
            try:
                # What fits in the WAL but not in the database would stay there, and block pruning.
                if (size := sum(map(len, events)) + len(text or b"")) > WORKING_ROOM:
                    self._room.require(size)
                # With no events, only details are saved, and those can be read from the log again.
                with self._connection.writing(synced=bool(events)) as db:
                    self._check_hold(summary.run_id)
                    self._insert(db.conn, summary, events, expected)
                    if text is not None:
                        db.execute(_SET_TEXT, (text, summary.run_id))
            except (sqlite3.Error, OSError) as error:
                if lacks_room(error):
                    self._room.make_for_small_appends()
                raise

    def read(self, run_id: str, *, after: int = 0) -> Sequence[str]:
        with self._reporting("read"), self._connection.reading() as db:
            if (run := _find(db, run_id)) is None:
                raise common.not_found(self.name, run_id)
            base = run["id"] * RUN_SPAN
            found = db.table("log").rows_where(
                _BETWEEN, (base + after, base + RUN_SPAN), order_by="id", select=_EVENT
            )
            events = {row["id"] - base: row["event"] or b"" for row in found}
        if not isinstance(run["version"], int):
            raise CorruptRunError(f"the summary of {run_id!r} in {self.name} is damaged")
        common.check_complete(self.name, run_id, [*events], after, run["version"])
        return [event.decode("ascii", "replace") for event in events.values()]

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
        self._drop_requests(run_id)
        if self.erases_on_closing:
            self._room.empty_wal("TRUNCATE")
        else:
            self._room.erase()

    def shared_records(self) -> Mapping[str, str]:
        with self._reporting("read"), self._connection.reading() as db:
            found = db.table("records").rows  # none, if the store is too old to have the table
            return {common.as_text(row["name"]): common.as_text(row["content"]) for row in found}

    def update_record(self, name: str, change: Callable[[str | None], str | None]) -> None:
        key = common.as_bytes(name)
        self._upgrade()
        with self._reporting("write to"), self._connection.writing(synced=False) as db:
            records = db.table("records")
            row = next(records.rows_where("name = ?", [key]), None)
            old = common.as_text(row["content"]) if row else None
            if (new := change(old)) is None:
                records.delete_where("name = ?", [key])
            elif new != old:
                records.upsert({"name": key, "content": common.as_bytes(new)}, pk="name")

    def close(self) -> None:
        try:
            if self._has_deleted:
                self._has_deleted = False
                if self.erases_on_closing:
                    self._room.erase()
                self._room.shrink()
        finally:
            self._connection.close()

    def _prepare(self, path: Path, *, may_be_empty: bool) -> None:
        with self._connection.reading() as db:
            is_empty = not is_ours(path, db, may_be_empty=may_be_empty)
            tables = db.table_names()
        self._is_old = not is_empty and "search" not in tables
        if not is_empty and "summaries" not in tables:  # sqlite-utils would find no rows in it
            raise CorruptRunError(f"the store {self.name} is damaged: its runs' table is missing")
        if is_empty:
            with self._connection.writing() as db:
                is_ours(path, db, may_be_empty=True)  # another process may have been first
                migrations.apply(db)
        if self._connection.writable:
            self._room.set_aside()

    def _upgrade(self) -> None:
        if self._is_old:
            with self._reporting("write to"), self._connection.writing() as db:
                upgrade_sqlite(db, self._connection.path.parent, migrations)
            self._is_old = False

    def _has_detail_columns(self) -> bool:
        self._upgrade()
        return True

    def _select(self, selection: sql.Selection) -> Iterable[Iterable[Any]]:
        with self._reporting("read"), self._connection.reading() as db:
            found = db.table("summaries").rows_where(**selection._asdict())
            return [(*row.values(),) for row in found]

    def _insert(
        self, db: sqlite3.Connection, summary: RunSummary, events: Sequence[str], expected: int
    ) -> None:
        row = sql.row_of(summary) | {"expected": expected}
        for statement in (_UPDATE_NO_INDEX, _UPDATE) if expected else (_START,):
            if db.execute(statement, row).rowcount:
                break
        else:
            raise common.conflict(self.name, summary.run_id, expected)
        for number, event in enumerate(events, expected + 1):
            db.execute(_ADD_EVENT, (number, event, summary.run_id))

    def _delete(self, run_id: str) -> None:
        with self._connection.writing() as db:
            if (run := _find(db, run_id)) is None:
                raise common.not_found(self.name, run_id)
            base = run["id"] * RUN_SPAN
            db.table("log").delete_where(_BETWEEN, (base, base + RUN_SPAN))
            db.table("search").delete_where("id = ?", [run["id"]])  # if the store has the table
            db.table("summaries").delete(run["id"])

    @contextmanager
    def _reporting(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if result_code(error) == sqlite3.SQLITE_CORRUPT and doing != "open":
                raise CorruptRunError(f"the store {self.name} is damaged: {error}") from error
            hint = " (is the disk full?)" if result_code(error) == sqlite3.SQLITE_IOERR else ""
            raise common.trouble(self.name, doing, f"{error}{hint}") from error

    def _require_room(self, size: int) -> None:
        self._connection.check_writable()
        self._room.require(size)

    def _status(self, run_id: str) -> str | None:
        with self._connection.reading() as db:
            run = _find(db, run_id)
        return run["status"] if run else None


def _find(db: Database, run_id: str) -> dict[str, Any] | None:
    return next(db.query("SELECT * FROM summaries WHERE run_id = ?", [run_id]), None)


def _find_or_make(path: Path, create: bool) -> None:
    if create:
        make_folder(path.parent)
        # Closing the new file would drop the locks of a thread that had connected meanwhile.
        with connections_lock, suppress(FileExistsError):
            path.touch(OWNER_ONLY, exist_ok=False)
    elif not path.exists():
        raise common.no_store(str(path))
    if not path.is_file():
        raise OSError("it is not a file")
