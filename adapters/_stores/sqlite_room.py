"""Room on the disk for a SQLite store: asking for it, keeping some back, and giving it back.

SQLite must write in order to delete, so on a disk with no byte free nothing could be pruned. The
file `NAME-spare` keeps room back for that, and for the small append that records a failure.

The spare file is made when the store is opened with over 2 MB free. Without it, pruning needs about
128 kB free. The database shrinks at the end of `fsm prune`, or when a store that deleted runs is
closed.
"""

import logging
import os
import sqlite3
import struct
from contextlib import suppress
from pathlib import Path

from .disk import WORKING_ROOM, free_space, require_space, stat, write_whole
from .migration import rewrite_sqlite
from .sqlite_connection import Connection, checkpoint
from .sqlite_gaps import clear_gaps
from .sqlite_guard import opened, wait_for

_SPARE = 1024 * 1024
_KEPT_FOR_DELETING = 768 * 1024  # enough to empty a WAL of ordinary length into the database
_PATIENCE = 5.0  # seconds
_PAGES = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"

_logger = logging.getLogger("fsm.store")


class Room:
    def __init__(self, connection: Connection) -> None:
        self._path, self._spare = connection.path, Path(f"{connection.path}-spare")
        self._connection = connection

    def require(self, size: int) -> None:
        """Raises `OSError` unless an append of `size` bytes fits, with the spare room restored."""
        try:
            self._require(size)
        except OSError:
            self.empty_wal("TRUNCATE")  # a failed append may have left it long
            self._require(size)
        self.set_aside()

    def set_aside(self) -> None:
        """Fills the spare file, if the disk has plenty of room."""
        with suppress(OSError):
            spare = stat(self._spare)
            if (not spare or spare.st_size < _SPARE) and free_space(self._path.parent) > 2 * _SPARE:
                write_whole(self._spare, os.urandom(_SPARE))  # a disk may compress zeros

    def make_for_small_appends(self) -> None:
        self._cut_spare_to(_KEPT_FOR_DELETING)
        self.empty_wal("RESTART")

    def make_for_deleting(self) -> None:
        self._cut_spare_to(0)
        with self._connection.writing(transaction=False) as db:
            # To overwrite each deleted page through the WAL takes as much room as the run did.
            db.execute("PRAGMA secure_delete = FAST")
            checkpoint(db, "RESTART")

    def empty_wal(self, mode: str) -> None:
        with suppress(sqlite3.Error, OSError), self._connection.writing(transaction=False) as db:
            checkpoint(db, mode)

    def erase(self) -> None:
        """Removes the last copies of deleted rows. Readers of the WAL are given a moment to end."""
        try:
            wait_for(self._erase, _PATIENCE)
        except (sqlite3.Error, OSError, struct.error) as error:  # the last, in a damaged file
            _logger.warning("%s still has deleted data for now: %s", self._path, error)

    def _erase(self) -> None:
        with self._connection.writing(transaction=False) as db:
            checkpoint(db, "TRUNCATE")
            db.execute("BEGIN IMMEDIATE")
            if Path(f"{self._path}-wal").stat().st_size:
                raise BlockingIOError
            with opened(self._path) as descriptor:
                clear_gaps(descriptor, db.execute("PRAGMA page_size").fetchone()[0])
            # A cached page would bring its old bytes back. Any commit empties the others' caches.
            [version] = db.execute("PRAGMA user_version").fetchone()
            db.execute(f"PRAGMA user_version = {version}")
            db.execute("COMMIT")
            db.execute("PRAGMA shrink_memory")

    def shrink(self) -> None:
        """Gives the pages of deleted runs back to the disk. Failing that, new runs reuse them."""
        try:
            while self._shrink_a_little():
                pass
        except (sqlite3.Error, OSError) as error:
            _logger.warning("%s keeps its size, and will reuse the room: %s", self._path, error)
            self.empty_wal("TRUNCATE")
        self.set_aside()

    def _shrink_a_little(self) -> bool:
        """A little at a time, so that other writers go on. True if there is more to do."""
        with self._connection.writing(transaction=False) as db:
            checkpoint(db, "TRUNCATE")
            pages, unused, page_size = db.execute(_PAGES).fetchone()
            if not unused:
                return False
            if free_space(self._path.parent) < _SPARE:
                self._cut_spare_to(0)
            if db.execute("PRAGMA auto_vacuum").fetchone() != (0,):
                # Moving a page also rewrites those that point to it, all through the WAL.
                affordable = free_space(self._path.parent) // (8 * page_size)
                db.executescript(f"PRAGMA incremental_vacuum({min(max(affordable, 1), 2000)})")
            else:
                rewrite_sqlite(db, self._path.parent, pages * page_size, unused * page_size)
            return bool(db.execute(_PAGES).fetchone()[1] < unused)

    def _require(self, size: int) -> None:
        # An append is written twice: to the WAL, and from there to the database.
        stored = size + size // 50  # with the headers of its pages
        spent = max(_SPARE - spare.st_size, 0) if (spare := stat(self._spare)) else 0
        require_space(self._path.parent, 2 * stored + WORKING_ROOM + spent)

    def _cut_spare_to(self, size: int) -> None:
        with suppress(OSError):
            if self._spare.stat().st_size > size:
                os.truncate(self._spare, size)
