"""A connection to a SQLite file that stays safe whatever else its process does.

* Opening, closing and each transaction take a lock from a `Guard`, which cannot be lost.
* No connection crosses a `fork`: SQLite would believe that the child has its parent's locks. All
  are closed just before, and parent and child each open their own when they next need one.
* Each transaction checks that the files are still in place. If not, all later use fails.
"""

import errno
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from sqlite_utils import Database

from .._forks import ForkAware
from . import common
from .disk import identity, require_space
from .sqlite_guard import INDEX_SIZE, Guard, guard_for, wait_for

TIMEOUT = 60.0  # seconds to wait for another writer; `fsm hook` lowers it for its process
_TIMEOUT_TO_CLOSE = 2.0
_FIRST_READ = "PRAGMA schema_version"  # SQLite opens the WAL only when it reads
_SETTINGS = """
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON; -- on macOS, a plain fsync leaves the commit in the drive's cache
    PRAGMA wal_autocheckpoint = 100; -- a short WAL is written over in place, which syncs faster
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY; -- or the savepoints of sqlite-utils would need room on a disk
"""


class Connection(ForkAware):
    """`vet` raises for a database that must be left untouched. One thread uses it at a time."""

    def __init__(self, path: Path, vet: Callable[[Database], object]) -> None:
        self.writable = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
        self.path, self._wal, self._vet = path, Path(f"{path}-wal"), vet
        self._mutex = threading.RLock()
        self._open: tuple[Database, Guard] | None = None
        self._files = {path: identity(path)}  # that must stay in place
        self._ended: str | None = None  # why it can be used no more
        self.watch_forks()

    @contextmanager
    def reading(self) -> Iterator[Database]:
        """One read transaction. It needs neither permission to write nor room on the disk."""
        with self._mutex, ExitStack() as stack:
            stack.callback(self._disconnect_if_ended)
            db = self._reader(stack)
            self._check_files()
            db.begin()
            stack.callback(db.rollback)
            yield db

    @contextmanager
    def writing(self, *, transaction: bool = True, synced: bool = True) -> Iterator[Database]:
        """The lock to write, and one transaction, unless the statements cannot run inside one.

        A power cut may undo a commit that is not `synced`, until a later one is. It harms no other.
        """
        with self._mutex:
            db, guard = self._open or self._connect()
            execute = db.conn.execute
            try:
                guard.take("write", TIMEOUT)
                if not synced:
                    execute("PRAGMA synchronous = NORMAL")
                try:
                    if transaction:
                        execute("BEGIN IMMEDIATE")  # a deferred one could not wait to write
                finally:  # after any wait; and lost files are the cause of any error above
                    self._check_files(guard)
                yield db
                if transaction:
                    execute("COMMIT")
                guard.remember_content()
            finally:
                try:
                    db.conn.rollback()  # does nothing after a commit
                    if not synced:
                        execute("PRAGMA synchronous = FULL")
                finally:
                    guard.release("write")
                    self._disconnect_if_ended()

    def check_writable(self) -> None:
        """Raises `OSError` if the store is read-only or closed, or its files are not in place."""
        if not self.writable:
            raise OSError("it or its folder is read-only")
        with self._mutex, ExitStack() as stack:
            stack.callback(self._disconnect_if_ended)
            self._check_files()

    def close(self) -> None:
        with self._mutex:
            self._disconnect()
            self._ended = "it is closed"

    def close_if_idle(self) -> None:
        """For the garbage collector and for exit, which must not wait. Later use opens it again."""
        if self._mutex.acquire(blocking=False):
            try:
                self._disconnect()
            finally:
                self._mutex.release()

    def before_fork(self) -> None:
        self._mutex.acquire()  # waits for a transaction in another thread to end
        self._disconnect()

    def after_fork(self, *, in_child: bool) -> None:
        self._mutex.release()

    def _disconnect_if_ended(self) -> None:
        if self._ended:
            self._disconnect()

    def _check_files(self, guard: Guard | None = None) -> None:
        """A file that is copied over keeps its identity, so only a `guard` notices that."""
        lost = [file for file, expected in self._files.items() if identity(file) != expected]
        if (own := self._open[1] if self._open else guard) and own.has_lost_wal():
            lost.append(self._wal)
        if guard and guard.was_overwritten():
            lost.append(self.path)
        if lost and not self._ended:
            self._ended = str(common.gone(lost[0]))
        if self._ended:
            raise OSError(self._ended)

    def _reader(self, stack: ExitStack) -> Database:
        if not self.writable:
            # These options make no file beside the database.
            options = "mode=ro" if identity(self._wal) else "immutable=1"
            return stack.enter_context(closing(self._sqlite(options)))
        try:
            db, guard = self._open or self._connect()
        except (sqlite3.Error, OSError) as error:
            if not lacks_room(error):
                raise
            guard = stack.enter_context(closing(guard_for(self.path)))
            stack.enter_context(guard.locked("open or close", TIMEOUT))
            db = stack.enter_context(closing(self._sqlite("mode=rw")))
            # In this mode SQLite keeps its index in memory, and needs no -shm file.
            db.executescript(f"PRAGMA locking_mode = EXCLUSIVE; {_SETTINGS}")
        else:
            stack.enter_context(guard.locked("read", TIMEOUT))
        return db

    def _connect(self) -> tuple[Database, Guard]:
        self.check_writable()
        with ExitStack() as on_failure:
            guard = on_failure.enter_context(closing(guard_for(self.path)))
            with guard.locked("open or close", TIMEOUT), ExitStack() as opening:
                if guard.check_files():
                    opening.enter_context(guard.keep_still(TIMEOUT))
                else:
                    require_space(self.path.parent, INDEX_SIZE)
                self._vet_and_enable_wal()
                guard.protect_wal(TIMEOUT)
                db = on_failure.enter_context(closing(self._sqlite("mode=rw")))
                db.executescript(_SETTINGS + _FIRST_READ)
                guard.protect_index(TIMEOUT)
                guard.remember_content()
                self._check_files()
                if not guard.protects_wal:  # one that does also keeps out users of another -shm
                    beside = self._wal, Path(f"{self.path}-shm")
                    self._files |= {file: identity(file) for file in beside}
            on_failure.pop_all()
        self._open = db, guard
        return self._open

    def _vet_and_enable_wal(self) -> None:
        if identity(self._wal):
            # A writer would fold the WAL into the file on closing, even of a database we refuse.
            with closing(self._sqlite("mode=ro")) as db:
                self._vet(db)
                if db.journal_mode == "wal":
                    return
        with closing(self._sqlite("mode=rw")) as db:
            self._vet(db)
            db.executescript(_SETTINGS)
            wait_for(lambda: _enable_wal(db), TIMEOUT)

    def _disconnect(self) -> None:
        if self._open is None:
            return
        (db, guard), self._open = self._open, None
        with closing(guard), closing(db), suppress(OSError, sqlite3.Error):
            try:
                with guard.locked("open or close", _TIMEOUT_TO_CLOSE):
                    self._check_files(guard)
                    guard.allow_cleanup()
                    db.close()
            except OSError:
                self._close_leaving_files(db, guard)
        self._files = {self.path: self._files[self.path]}

    def _close_leaving_files(self, db: Database, guard: Guard) -> None:
        """SQLite deletes the -wal and -shm files by name, and they may be another's by now."""
        if not guard.protects_wal:
            # It does not while a second connection is open, and a read-only one cannot.
            with closing(self._sqlite("mode=ro")) as reader, closing(db):
                reader.execute(_FIRST_READ)
        elif not guard.was_overwritten():
            # The last commits are only in the WAL. Give them to the file, wherever it is now.
            with guard.locked("write", _TIMEOUT_TO_CLOSE):
                checkpoint(db, "TRUNCATE")

    def _sqlite(self, options: str) -> Database:
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?{options}",
            uri=True,
            timeout=TIMEOUT,
            isolation_level=None,
            check_same_thread=False,
        )
        return Database(connection, recursive_triggers=False, execute_plugins=False)


def result_code(error: Exception) -> int:
    """SQLite's primary result code, which is the low byte of the extended one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def lacks_room(error: Exception) -> bool:
    """SQLite reports a full disk as an I/O error too, depending on the file that met it."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EFBIG)
    return result_code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def checkpoint(db: Database, mode: str) -> None:
    """Copies the WAL into the database, as far as readers and the disk allow without waiting."""
    db.execute("PRAGMA busy_timeout = 0")
    with suppress(sqlite3.OperationalError):
        db.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()
    db.execute(f"PRAGMA busy_timeout = {TIMEOUT * 1000:.0f}")


def _enable_wal(db: Database) -> None:
    """SQLite does not wait for the lock that this takes, so it raises `BlockingIOError`."""
    try:
        if db.execute("PRAGMA page_count").fetchone() == (0,):
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")  # only an empty file takes this
        db.enable_wal()
    except sqlite3.OperationalError as error:
        if result_code(error) == sqlite3.SQLITE_BUSY:
            raise BlockingIOError from error
        raise
