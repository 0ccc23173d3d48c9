"""Locks that stand in for SQLite's own, which a process can lose at any moment without knowing.

SQLite uses classic POSIX locks. When any thread closes any descriptor of the database or its
`-shm` file, they all vanish: another process may then write during our commit, overwrite the pages
that we are reading, or take itself for the last user and delete the WAL. A guard takes locks of a
kind that survives. The bytes are those of https://sqlite.org/walformat.html.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from operator import itemgetter
from pathlib import Path
from typing import Literal

from .._forks import Descriptor
from . import locks
from .disk import identity
from .locks import EXCLUSIVE, SHARED, TO_THE_END, Lock, find_lock, is_locked, probe

# SQLite's bytes. While we share them, no client of any kind can do what the comment says.
_DATABASE_IN_USE = 0x4000_0002, 510  # in the database: delete the WAL
_INDEX_IN_USE = 128  # in the -shm: reset it
_FIRST_READ_MARK = 123  # in the -shm: copy the WAL into the database
_LAST_READ_MARK = 127  # in the -shm: start the WAL over. Writers need the marks between these.

INDEX_SIZE = 32 * 1024  # of the -shm, for a WAL of ordinary length
_SAMPLE = 64 * 1024  # bytes at each end of the database

# In the header of the -shm: a mark that changes when the WAL starts over, and how much of the WAL
# a checkpoint has copied, and has tried to copy.
_SALT, _CHECKPOINTED, _ATTEMPTED = slice(32, 40), slice(96, 100), slice(128, 132)
_CHECKPOINTS = itemgetter(_SALT, _CHECKPOINTED)

# Our own bytes, far past SQLite's.
_OPENING = 1 << 60
_WRITING = _OPENING + 2
_PAIRINGS = 1 << 61  # from here on, the byte that is locked says which files go together


Purpose = Literal["open or close", "write", "read"]


class Guard:
    """For any system: one lock, on the folder, so that our processes do one thing at a time.

    It cannot keep the WAL from being deleted in between. The connection checks for that.
    """

    protects_wal = False

    def __init__(self, path: Path) -> None:
        self._folder, self._shm = os.open(path.parent, os.O_RDONLY), Path(f"{path}-shm")

    def take(self, purpose: Purpose, timeout: float) -> None:
        wait_for(lambda: fcntl.flock(self._folder, fcntl.LOCK_EX | fcntl.LOCK_NB), timeout)

    def release(self, purpose: Purpose) -> None:
        fcntl.flock(self._folder, fcntl.LOCK_UN)

    @contextmanager
    def locked(self, purpose: Purpose, timeout: float) -> Iterator[None]:
        try:
            self.take(purpose, timeout)
            yield
        finally:
            self.release(purpose)

    def check_files(self) -> bool:
        """Before SQLite opens the files: makes sure that they belong together.

        Returns whether the `-shm` file is in use. If not, SQLite needs room to fill it.
        """
        return self._shm.exists()

    def keep_still(self, timeout: float) -> AbstractContextManager[object]:
        """While we open files that others use: keeps them from overwriting what we read."""
        return nullcontext()

    def protect_wal(self, timeout: float) -> None:
        """Before SQLite opens the WAL: keeps everyone from deleting it."""

    def protect_index(self, timeout: float) -> None:
        """Once SQLite has made the `-shm` file: keeps everyone from resetting it."""

    def allow_cleanup(self) -> None:
        """Lets SQLite fold the WAL into the database on closing, if no one else has it open."""

    def remember_content(self) -> None:
        """After connecting and after each write: notes what the database file holds."""

    def has_lost_wal(self) -> bool:
        """Whether the WAL that it protects was moved, deleted or replaced."""
        return False

    def was_overwritten(self) -> bool:
        """Whether another file was copied over it since. Other processes' writes can hide that."""
        return False

    def close(self) -> None:
        os.close(self._folder)


class LinuxGuard(Guard):
    """Keeps the WAL safe, and lets readers and a writer work at the same time."""

    protects_wal = True

    def __init__(self, path: Path) -> None:
        self._path, self._wal, self._shm = path, Path(f"{path}-wal"), Path(f"{path}-shm")
        self._borrowed = [_borrow(path)]
        self._database, self._index = self._borrowed[0].fd, -1
        self._marked: tuple[Descriptor, int] | None = None  # the WAL, and the byte that we lock
        self._state: bytes | None = None  # of the WAL, after our last write
        self._sampled: tuple[object, object] = None, None  # the file's stamp and sample by then
        self._in_use = Lock(self._database, SHARED, *_DATABASE_IN_USE)
        self._locks: dict[Purpose, list[Lock]] = {
            "open or close": [Lock(self._database, EXCLUSIVE, _OPENING)],
            "write": [Lock(self._database, EXCLUSIVE, _WRITING)],
        }

    def take(self, purpose: Purpose, timeout: float) -> None:
        for lock in self._locks[purpose]:
            wait_for(lock.take, timeout)

    def release(self, purpose: Purpose) -> None:
        for lock in self._locks[purpose]:
            lock.release()

    def check_files(self) -> bool:
        if _is_paired_otherwise(self._database, self._wal, self._shm):
            raise OSError("it was parted from its -wal or -shm file, and is still open elsewhere")
        with suppress(FileNotFoundError):
            index = _borrow(self._shm)
            try:
                if not _is_paired_otherwise(index.fd, self._path):
                    return is_locked(index.fd, _INDEX_IN_USE)
                # These serve a database that used to have this name, and would ruin this one.
                # Whoever has that database open can still reach them.
                self._wal.unlink(missing_ok=True)
                self._shm.unlink()
            finally:
                _put_back(index, self._wal)
        return False

    @contextmanager
    def keep_still(self, timeout: float) -> Iterator[None]:
        with ExitStack() as borrowed:
            with suppress(FileNotFoundError):  # they have just left
                borrowed.callback(_put_back, index := _borrow(self._shm), self._wal)
                for lock in _read_marks(index.fd):
                    wait_for(lock.take, timeout)
            yield

    def protect_wal(self, timeout: float) -> None:
        wait_for(self._in_use.take, timeout)

    def protect_index(self, timeout: float) -> None:
        self._borrowed.append(index := _borrow(self._shm))
        self._index = index.fd
        wait_for(Lock(self._index, SHARED, _INDEX_IN_USE).take, timeout)
        Lock(self._index, SHARED, _pairing(self._path)).take()
        Lock(self._database, SHARED, _pairing(self._wal, self._shm)).take()
        byte, wal = _pairing(self._wal), Descriptor(self._wal, os.O_RDONLY)
        self._marked = wal, byte
        Lock(wal.fd, SHARED, byte).take()
        self._locks["read"] = _read_marks(self._index)
        # SQLite may leave holes in it, and to touch one on a full disk kills the process.
        os.posix_fallocate(self._index, 0, INDEX_SIZE)

    def allow_cleanup(self) -> None:
        self._in_use.release()
        Lock(self._index, SHARED, _INDEX_IN_USE).release()  # SQLite 3.54 looks at this one too
        Lock(self._database, SHARED, _PAIRINGS, TO_THE_END).release()

    def remember_content(self) -> None:
        old, new = self._state, self._wal_state()
        if not (old and new and _CHECKPOINTS(old) == _CHECKPOINTS(new)):
            self._sampled = self._stamp(), self._sample()
        self._state = new

    def has_lost_wal(self) -> bool:
        # After a `stat`, Linux gives the next write a new time, and its sync has that to save too.
        return self._marked is not None and not probe(self._wal, self._marked[1])

    def was_overwritten(self) -> bool:
        stamp, sample = self._sampled
        # A backup tool may change the stamp alone. Only a checkpoint may change the content.
        has_changed = stamp != self._stamp() and sample != self._sample()
        return has_changed and self._state is not None and self._state == self._wal_state()

    def close(self) -> None:
        if self._marked:
            self._marked[0].close()
        while self._borrowed:
            _put_back(self._borrowed.pop(), self._wal)

    def _wal_state(self) -> bytes | None:
        """Differs after each commit and each checkpoint. None if it cannot be told."""
        header = os.pread(self._index, 132, 0)
        # A checkpoint that failed may be tried again, which writes to the file and shows nothing.
        return header[:100] if header[_CHECKPOINTED] == header[_ATTEMPTED] else None

    def _stamp(self) -> object:
        found = os.fstat(self._database)
        return found.st_size, found.st_ctime_ns

    def _sample(self) -> object:
        """The roots of the tables are at the file's start, and the newest pages at its end."""
        size = os.fstat(self._database).st_size
        return size, [os.pread(self._database, _SAMPLE, at) for at in (0, max(size - _SAMPLE, 0))]


def guard_for(path: Path) -> Guard:
    return LinuxGuard(path) if locks.AVAILABLE else Guard(path)


def wait_for(lock: Callable[[], object], timeout: float) -> None:
    """Retries while it raises `BlockingIOError`: a lock that blocks has no time limit."""
    deadline, pause = time.monotonic() + timeout, 0.0003  # a commit holds it for about 1 ms
    while True:
        try:
            lock()
            return
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise TimeoutError(f"it has been locked for {timeout:g} seconds") from None
        time.sleep(pause := min(pause * 1.5, 0.02))


def _read_marks(index: int) -> list[Lock]:
    return [Lock(index, SHARED, mark) for mark in (_FIRST_READ_MARK, _LAST_READ_MARK)]


def _pairing(*files: Path) -> int:
    return _PAIRINGS + hash(tuple(identity(file) or 0 for file in files)) % _PAIRINGS


def _is_paired_otherwise(descriptor: int, *files: Path) -> bool:
    return find_lock(descriptor, _PAIRINGS, TO_THE_END) not in (None, _pairing(*files))


# Closing a descriptor would drop the locks of the program's own connections to the database. So it
# is kept here for the next guard, until the WAL is gone, which shows that there are none.
_idle: dict[Descriptor, Path] = {}  # with the path of the WAL


def _borrow(path: Path) -> Descriptor:
    wanted = identity(path)
    for file in list(_idle):
        # Another thread may have been first, and a forked child has closed them all.
        if file.identity == wanted and _idle.pop(file, False) and file.is_open:
            return file
    return Descriptor(path, os.O_RDWR)


def _put_back(file: Descriptor, wal: Path) -> None:
    Lock(file.fd, SHARED, 0, TO_THE_END).release()
    _idle[file] = wal
    for idle, its_wal in _idle.copy().items():
        if identity(its_wal) is None and _idle.pop(idle, False) and idle.is_open:
            idle.close()
