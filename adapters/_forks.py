"""What the adapters do at a `fork`, so that parent and child can each go on.

A lock, or the writing end of a pipe, lasts until its last copy is closed. A child's copy would keep
it alive after the parent died, so the child closes every `Descriptor`. Each database connection
does what its own kind needs.
"""

import os
import threading
from pathlib import Path
from weakref import WeakSet

# A fork waits for all three, and so finds nothing half done. Take them only in this order. They are
# re-entrant, because the garbage collector may close a store.
no_fork = threading.RLock()  # while a process is started
connections_lock = threading.RLock()  # while it is held, no connection is made
descriptors_lock = threading.RLock()


class Descriptor:
    """An open file, folder or pipe that is closed in a forked child.

    It is given a path to open, or a descriptor that was made under `no_fork`.
    """

    def __init__(self, file: Path | int, flags: int = 0, mode: int = 0o600) -> None:
        with descriptors_lock:
            self.fd = file if isinstance(file, int) else os.open(file, flags, mode)
            _descriptors.add(self)
        status = os.fstat(self.fd)
        self.identity = status.st_dev, status.st_ino

    @property
    def is_open(self) -> bool:
        return self in _descriptors

    def close(self) -> None:
        with descriptors_lock:
            if self.is_open:
                _descriptors.remove(self)
                os.close(self.fd)


class ForkAware:
    """A connection, or what depends on one, that is notified of each fork."""

    def watch_forks(self) -> None:
        with connections_lock:
            _watchers.add(self)

    def before_fork(self) -> None:
        """In the parent. It may wait for other threads."""

    def after_fork(self, *, in_child: bool) -> None:
        """In both processes."""


_descriptors: set[Descriptor] = set()
_watchers: WeakSet[ForkAware] = WeakSet()
_notified: list[ForkAware] = []


def _before() -> None:
    no_fork.acquire()
    connections_lock.acquire()
    for watcher in list(_watchers):
        _notified.append(watcher)
        watcher.before_fork()
    descriptors_lock.acquire()


def _after(*, in_child: bool) -> None:
    while in_child and _descriptors:
        os.close(_descriptors.pop().fd)
    while _notified:
        _notified.pop().after_fork(in_child=in_child)
    for lock in descriptors_lock, connections_lock, no_fork:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before,
        after_in_parent=lambda: _after(in_child=False),
        after_in_child=lambda: _after(in_child=True),
    )
