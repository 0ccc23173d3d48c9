"""Holds for the stores on disk: a lock on one byte of one empty file, the byte picked by run id.

The kernel frees the lock when its process dies. Any number of holds share one descriptor, and
no file is left behind for each run. The kernel does not tell one thread from another, so the
bytes that this process has locked are also kept here.
"""

import errno
import fcntl
import hashlib
import os
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .common import busy, trouble
from .disk import OWNER_ONLY


class _LockFile:
    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, OWNER_ONLY)
        self.locked: set[int] = set()


_mutex = threading.RLock()  # re-entrant, as the garbage collector may end an abandoned hold
_open: dict[Path, _LockFile] = {}


@contextmanager
def hold(store: str, path: Path, run_id: str) -> Iterator[None]:
    """Reserves `run_id` against everyone who uses the lock file at `path`."""
    byte = int.from_bytes(hashlib.sha256(run_id.encode()).digest()[:7])
    try:
        file = _take(path, byte)
    except OSError as error:
        raise trouble(store, "write to", error) from error
    if file is None:
        raise busy(store, run_id)
    try:
        yield
    finally:
        with _mutex:
            if _open.get(path) is file:  # not so in a forked child, which holds nothing
                _set_lock(file.descriptor, byte, taken=False)
                file.locked.remove(byte)
                _close_if_idle(path)


def _take(path: Path, byte: int) -> _LockFile | None:
    with _mutex:
        if path not in _open:
            _open[path] = _LockFile(path)
        file = _open[path]
        if byte in file.locked:
            return None
        try:
            _set_lock(file.descriptor, byte, taken=True)
        except OSError as error:
            _close_if_idle(path)
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return None
            raise
        file.locked.add(byte)
        return file


def _close_if_idle(path: Path) -> None:
    if not _open[path].locked:
        os.close(_open.pop(path).descriptor)


def _set_lock(descriptor: int, byte: int, *, taken: bool) -> None:
    if sys.platform == "linux":
        # Unlike a classic lock, this kind survives a stage that opens and closes the same file,
        # as one does that searches or copies the project's folder.
        kind = fcntl.F_WRLCK if taken else fcntl.F_UNLCK
        request = struct.pack("hhqqi0q", kind, os.SEEK_SET, byte, 1, 0)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, request)
    else:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if taken else fcntl.LOCK_UN, 1, byte)


def _disown() -> None:
    """In a forked child: its copies of the descriptors would keep a dead parent's holds alive."""
    global _mutex
    _mutex = threading.RLock()
    while _open:
        os.close(_open.popitem()[1].descriptor)


os.register_at_fork(after_in_child=_disown)
