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
from contextlib import suppress
from pathlib import Path

from sqlite_utils import Database

from .disk import WORKING_ROOM, free_space, require_space, stat, write_whole
from .sqlite_connection import Connection, checkpoint
from .sqlite_guard import wait_for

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
        """Removes the last copies of deleted rows. Readers of the WAL are given a moment to end.

        `secure_delete` overwrites a row where it lies, but not the copies that SQLite left behind
        when it moved rows between pages. Only rewriting the file gets rid of those.
        """
        try:
            wait_for(self._empty_wal_whole, _PATIENCE)
            with self._connection.writing(transaction=False) as db:
                self._rewrite(db, copies=2)
            wait_for(self._empty_wal_whole, _PATIENCE)
        except (sqlite3.Error, OSError) as error:
            _logger.warning("%s may still have parts of deleted runs: %s", self._path, error)

    def _empty_wal_whole(self) -> None:
        with self._connection.writing(transaction=False) as db:
            checkpoint(db, "TRUNCATE")
            if Path(f"{self._path}-wal").stat().st_size:
                raise BlockingIOError

    def _rewrite(self, db: Database, copies: int) -> None:
        """One copy goes through the WAL, and one into a temporary file, perhaps on this disk."""
        pages, unused, page_size = db.execute(_PAGES).fetchone()
        require_space(self._path.parent, copies * (pages - unused) * page_size)
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA temp_store = FILE")
        try:
            db.vacuum()
        finally:
            db.execute("PRAGMA temp_store = MEMORY")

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
            elif unused * 10 >= pages:  # such a file shrinks only if it is rewritten, once
                self._rewrite(db, copies=1)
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
