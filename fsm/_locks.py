"""A lock for state that a forked child goes on using."""

import os
import threading
from weakref import WeakSet


class ForkSafeLock:
    """Re-entrant. A child finds it free if another thread held it, since that thread is gone."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _free_if_orphaned(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()


_locks: WeakSet[ForkSafeLock] = WeakSet()


def _after_fork() -> None:
    for lock in list(_locks):
        lock._free_if_orphaned()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
