"""Locks on bytes of a file that belong to a descriptor: Linux's open file description locks.

A classic POSIX lock belongs to the process, which loses it on closing any descriptor of the file,
as a stage does that searches or copies the project's folder. These locks survive that, and the
two kinds exclude each other. The bytes need not exist.
"""

import fcntl
import os
import struct
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

AVAILABLE = sys.platform == "linux"

SHARED, EXCLUSIVE, _UNLOCKED = fcntl.F_RDLCK, fcntl.F_WRLCK, fcntl.F_UNLCK
TO_THE_END = 0  # as a length

_GET, _SET = 36, 37  # F_OFD_GETLK and F_OFD_SETLK, which `fcntl` has only on some systems
_FLOCK = struct.Struct("hhqqi0q")  # kind, whence, start, length, pid
_BSD_FLOCK = struct.Struct("qqihh8x")  # start, length, pid, kind, whence


class Lock:
    """`take()` raises `BlockingIOError` if another's lock is in the way."""

    def __init__(self, descriptor: int, kind: int, start: int, length: int = 1) -> None:
        self.take = partial(fcntl.fcntl, descriptor, _SET, _request(kind, start, length))
        self.release = partial(fcntl.fcntl, descriptor, _SET, _request(_UNLOCKED, start, length))


def find_lock(descriptor: int, start: int, length: int = 1) -> int | None:
    """The first byte of a lock that someone else has in the range, if anyone has."""
    command = _GET if AVAILABLE else fcntl.F_GETLK
    answer = fcntl.fcntl(descriptor, command, _request(EXCLUSIVE, start, length))
    kind, _, found, _, _ = _FLOCK.unpack(answer)
    return None if kind == _UNLOCKED else int(found)


def is_locked(descriptor: int, byte: int) -> bool:
    """Whether another descriptor has the byte or, with classic locks, another process."""
    if sys.platform == "darwin" or "bsd" in sys.platform:
        answer = fcntl.fcntl(descriptor, fcntl.F_GETLK, _BSD_FLOCK.pack(byte, 1, 0, EXCLUSIVE, 0))
        return bool(_BSD_FLOCK.unpack(answer)[3] != _UNLOCKED)
    return find_lock(descriptor, byte) is not None


def probe(path: Path, byte: int) -> bool:
    """As `is_locked`, for whichever file has this path now."""
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return is_locked(descriptor, byte)
        finally:
            os.close(descriptor)
    return False


def _request(kind: int, start: int, length: int) -> bytes:
    return _FLOCK.pack(kind, os.SEEK_SET, start, length, 0)
