"""What the stores do at a `fork`, so that parent and child can each go on using them.

A child's copy of a descriptor would keep its parent's locks alive after the parent died, so the
child closes every `Descriptor`. Each database connection does what its own kind needs.
"""

import os
import threading
from pathlib import Path
from weakref import WeakSet

from .disk import OWNER_ONLY, identity

# A fork waits for both. They are re-entrant, because the garbage collector may close a store.
connections_lock = threading.RLock()  # while it is held, no connection is made
descriptors_lock = threading.RLock()  # take no other lock while holding this one


class Descriptor:
    """An open file or folder that is closed in a forked child."""

    def __init__(self, path: Path, flags: int) -> None:
        with descriptors_lock:
            self.fd = os.open(path, flags, OWNER_ONLY)
            _descriptors.add(self)
        self.identity = identity(self.fd)

    @property
    def is_open(self) -> bool:
        return self in _descriptors

    def close(self) -> None:
        with descriptors_lock:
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
    connections_lock.release()
    descriptors_lock.release()


os.register_at_fork(
    before=_before,
    after_in_parent=lambda: _after(in_child=False),
    after_in_child=lambda: _after(in_child=True),
)
