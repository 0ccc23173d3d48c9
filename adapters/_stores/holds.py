"""Holds for the stores on disk: a lock on one byte of one empty file, the byte picked by run id.

The kernel frees the lock when its process dies. Any number of holds share their descriptors, and
no file is left behind for each run. The kernel does not tell one thread from another, so the
bytes that this process has locked are also kept here.
"""

import errno
import fcntl
import hashlib
import os
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from fsm import Status

from .._forks import Descriptor, descriptors_lock
from . import common, locks
from .disk import Identity, identity
from .locks import EXCLUSIVE, SHARED, Lock, is_locked, probe

# A full disk refuses a hold, so that no work starts. It lets these be held, for `prune` to delete.
_PRUNABLE = Status.DONE, Status.ABORTED


class DiskStore(common.Store):
    """A store whose holds exclude everyone who uses the same lock file."""

    def __init__(self, name: str, lock_file: Path) -> None:
        self.name, self._lock_file = name, lock_file
        self._held: dict[str, _LockFile] = {}  # by run id

    @abstractmethod
    def _reporting(self, doing: str) -> AbstractContextManager[None]:
        """Raises the medium's errors as `StoreError`."""

    @abstractmethod
    def _require_room(self, size: int) -> None:
        """Raises `OSError` if an append of `size` bytes would fail."""

    @abstractmethod
    def _status(self, run_id: str) -> str | None:
        """None if there is no such run."""

    def require_room(self, size: int) -> None:
        with self._reporting("write to"):
            self._require_room(size)

    @contextmanager
    def hold(self, run_id: str) -> Iterator[None]:
        byte = _byte_for(run_id)
        with self._reporting("write to"):
            try:
                self._require_room(0)
            except OSError as error:
                if error.errno != errno.ENOSPC or self._status(run_id) not in _PRUNABLE:
                    raise
            with descriptors_lock:
                file = _opened(self._lock_file) or _LockFile(self._lock_file)
                if not file.take(byte):
                    raise common.busy(self.name, run_id)
        self._held[run_id] = file
        try:
            yield
        finally:
            with descriptors_lock:
                if file.descriptor.is_open:  # not so in a forked child, which holds nothing
                    self._held.pop(run_id, None)
                    file.release(byte)

    def is_held(self, run_id: str) -> bool:
        """Takes no lock, and needs no permission to write."""
        path, byte = self._lock_file, _byte_for(run_id)
        with self._reporting("read"), descriptors_lock:
            if locks.AVAILABLE:
                return probe(path, byte) or probe(path.parent, _in_folder(path, byte))
            if file := _opened(path):  # to close another descriptor of it would drop our locks
                return byte in file.locked or is_locked(file.descriptor.fd, byte)
            return probe(path, byte)

    def _check_hold(self, run_id: str) -> None:
        """Raises `OSError` if the run was held here, and someone else may have it now."""
        if locks.AVAILABLE:  # these locks cannot be lost
            return
        with descriptors_lock:
            if (file := self._held.get(run_id)) and file.descriptor.is_open:
                if identity(self._lock_file) != file.descriptor.identity:
                    raise common.gone(self._lock_file)
                if not file.lock(_byte_for(run_id)):  # in case it was dropped
                    raise OSError(f"another driver has taken run {run_id!r}")


class _LockFile:
    """Open while this process has a byte of it locked. Use it under `descriptors_lock`."""

    def __init__(self, path: Path) -> None:
        self.locked: set[int] = set()
        self._path, self._folder = path, Descriptor(path.parent, os.O_RDONLY)
        try:
            self.descriptor = Descriptor(path, os.O_RDWR | os.O_CREAT)
        except OSError:
            self._folder.close()
            raise
        _files[self.descriptor.identity] = self

    def take(self, byte: int) -> bool:
        """False if anyone has the byte, even this process."""
        if byte in self.locked:
            return False
        self.locked.add(byte)
        taken = False
        try:
            taken = self.lock(byte)
        finally:
            if not taken:
                self.release(byte)
        return taken

    def lock(self, byte: int) -> bool:
        """False if another process has the byte."""
        try:
            if not locks.AVAILABLE:
                fcntl.lockf(self.descriptor.fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
                return True
            Lock(self.descriptor.fd, EXCLUSIVE, byte).take()
        except (BlockingIOError, PermissionError):
            return False
        # A second lock, on the folder, keeps the run ours if the file is deleted and made anew.
        # A folder takes only shared locks, so we look for another's after taking our own.
        Lock(self._folder.fd, SHARED, _in_folder(self._path, byte)).take()
        return not is_locked(self._folder.fd, _in_folder(self._path, byte))

    def release(self, byte: int) -> None:
        if locks.AVAILABLE:
            Lock(self._folder.fd, SHARED, _in_folder(self._path, byte)).release()
            Lock(self.descriptor.fd, EXCLUSIVE, byte).release()
        else:
            fcntl.lockf(self.descriptor.fd, fcntl.LOCK_UN, 1, byte)
        self.locked.remove(byte)
        if not self.locked:
            _files.pop(self.descriptor.identity, None)
            self._folder.close()
            self.descriptor.close()


_files: dict[Identity | None, _LockFile] = {}


def _opened(path: Path) -> _LockFile | None:
    file = _files.get(identity(path))
    return file if file and file.descriptor.is_open else None


def _byte_for(name: str) -> int:
    return int.from_bytes(hashlib.sha256(common.as_bytes(name)).digest()[:7])


def _in_folder(path: Path, byte: int) -> int:
    """Several stores may share a folder, and each may have a run of the same id."""
    return byte ^ _byte_for(path.name)
