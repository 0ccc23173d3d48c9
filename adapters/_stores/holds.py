"""Holds for the stores on disk: a lock on one byte of one empty file, the byte picked by run id.

The kernel frees the lock when its process dies. Any number of holds share their descriptors, and
no file is left behind for each run. The kernel does not tell one thread from another, so the
bytes that this process has locked are also kept here.
"""

import fcntl
import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import common, locks
from .disk import OWNER_ONLY, identity
from .locks import EXCLUSIVE, SHARED, Lock, find_lock, has_classic_lock


class _LockFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.locked: set[int] = set()
        self._folder = os.open(path.parent, os.O_RDONLY)
        try:
            self._file = os.open(path, os.O_RDWR | os.O_CREAT, OWNER_ONLY)
        except OSError:
            os.close(self._folder)
            raise
        self.identity = identity(self._file)

    def lock(self, byte: int) -> bool:
        """False if another process has the byte."""
        try:
            if not locks.AVAILABLE:
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
                return True
            Lock(self._file, EXCLUSIVE, byte).take()
        except (BlockingIOError, PermissionError):
            return False
        # A second lock, on the folder, keeps the run ours if the file is deleted and made anew.
        # A folder takes only shared locks, so we look for another's after taking our own.
        Lock(self._folder, SHARED, _in_folder(self.path, byte)).take()
        if find_lock(self._folder, _in_folder(self.path, byte)) is not None:
            self.unlock(byte)
            return False
        return True

    def is_locked(self, byte: int) -> bool:
        return byte in self.locked or has_classic_lock(self._file, byte)

    def unlock(self, byte: int) -> None:
        if locks.AVAILABLE:
            Lock(self._folder, SHARED, _in_folder(self.path, byte)).release()
            Lock(self._file, EXCLUSIVE, byte).release()
        else:
            fcntl.lockf(self._file, fcntl.LOCK_UN, 1, byte)

    def close(self) -> None:
        os.close(self._folder)
        os.close(self._file)


_mutex = threading.RLock()  # re-entrant, as the garbage collector may end an abandoned hold
_open: set[_LockFile] = set()


class Holds:
    """The holds of one open store, against everyone who uses the lock file at `path`."""

    def __init__(self, store: str, path: Path) -> None:
        self._store = store
        self._path = path
        self._held: dict[str, _LockFile] = {}

    @contextmanager
    def hold(self, run_id: str) -> Iterator[None]:
        byte = _byte_for(run_id)
        try:
            file = _take(self._path, byte)
        except OSError as error:
            raise common.trouble(self._store, "write to", error) from error
        if file is None:
            raise common.busy(self._store, run_id)
        self._held[run_id] = file
        try:
            yield
        finally:
            with _mutex:
                if file in _open:  # not so in a forked child, which holds nothing
                    self._held.pop(run_id, None)
                    file.unlock(byte)
                    file.locked.remove(byte)
                    _close_if_idle(file)

    def is_held(self, run_id: str) -> bool:
        """Takes no lock, and needs no permission to write."""
        try:
            with _mutex:
                return _is_locked(self._path, _byte_for(run_id))
        except OSError as error:
            raise common.trouble(self._store, "read", error) from error

    def runs(self) -> list[str]:
        return list(self._held)

    def check(self, run_id: str) -> None:
        """Raises `OSError` if the run was held here, and someone else may have it now."""
        if locks.AVAILABLE:  # these cannot be lost
            return
        with _mutex:
            file = self._held.get(run_id)
            if file is None or file not in _open:
                return
            if identity(self._path) != file.identity:
                raise common.gone(self._path)
            if not file.lock(_byte_for(run_id)):  # in case it was dropped
                raise OSError(f"another driver has taken run {run_id!r}")


def _byte_for(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:7])


def _in_folder(path: Path, byte: int) -> int:
    """Several stores may share a folder, and each may have a run of the same id."""
    return byte ^ _byte_for(path.name)


def _opened(path: Path) -> _LockFile | None:
    current = identity(path)
    return next((file for file in list(_open) if file.identity == current), None)


def _is_locked(path: Path, byte: int) -> bool:
    if locks.AVAILABLE:
        places = (path, byte), (path.parent, _in_folder(path, byte))
        return any(
            _look(place, at, lambda *where: find_lock(*where) is not None) for place, at in places
        )
    if file := _opened(path):  # to close another descriptor of it would drop our locks
        return file.is_locked(byte)
    return _look(path, byte, has_classic_lock)


def _look(path: Path, byte: int, is_locked: Callable[[int, int], bool]) -> bool:
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return is_locked(descriptor, byte)
        finally:
            os.close(descriptor)
    return False


def _take(path: Path, byte: int) -> _LockFile | None:
    with _mutex:
        file = _opened(path)
        if file is None or file not in _open:
            _open.add(file := _LockFile(path))
        if byte in file.locked:
            return None
        file.locked.add(byte)
        taken = False
        try:
            taken = file.lock(byte)
        finally:
            if not taken:
                file.locked.remove(byte)
                _close_if_idle(file)
        return file if taken else None


def _close_if_idle(file: _LockFile) -> None:
    if not file.locked:
        _open.remove(file)
        file.close()


def _disown() -> None:
    """In a forked child: its copies of the descriptors would keep a dead parent's holds alive."""
    while _open:
        _open.pop().close()
    _mutex.release()


os.register_at_fork(before=_mutex.acquire, after_in_parent=_mutex.release, after_in_child=_disown)
