"""Descriptors that a forked child must not keep.

A lock, or the writing end of a pipe, lasts until its last copy is closed. A pool's worker that had
a copy would keep it alive after the driver's death.
"""

import os
import threading

# Held while a private descriptor is opened or closed and while a process is started, so that a
# fork from another thread comes before or after, and never finds either half done.
no_fork = threading.RLock()

_open: set["Private"] = set()


class Private:
    """Open `descriptor` and wrap it within one `with no_fork`."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        _open.add(self)

    @property
    def closed(self) -> bool:
        return self not in _open

    def close(self) -> None:
        with no_fork:
            if not self.closed:
                _open.remove(self)
                os.close(self.descriptor)


def _close_in_child() -> None:
    for private in list(_open):
        private.close()
    no_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=_close_in_child
    )
