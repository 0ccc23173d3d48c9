"""Tells whether an open database's files are still the ones that its name leads to.

Writing over the open database counts as replacing it. That is noticed only on Linux, and can be
missed while several processes write.
"""

import time
from pathlib import Path

from .disk import Identity, identity, stat

_SECOND = 1_000_000_000  # in nanoseconds
_CLOCK_TICK = _SECOND // 50  # two changes within this may get the same timestamp


class Files:
    def __init__(self, path: Path) -> None:
        # As text, which is faster than a `Path`: they are looked up in every commit.
        self.database, self.wal, self.shm = str(path), f"{path}-wal", f"{path}-shm"
        self.written = 0  # the database's modification time, as of the last check
        self._folder = str(path.parent)
        self._identity = identity(path)
        self._companions: dict[str, Identity | None] = {}
        self._folder_checked_at: int | None = None

    def watch(self, *companions: str) -> None:
        """From now on checks these files beside the database, and no others."""
        self._companions = {name: identity(name) for name in companions}

    def displaced(self) -> str | None:
        """The name of a file that was moved, deleted or replaced, if there is one."""
        found, folder = stat(self.database), stat(self._folder)
        if not (found and folder) or (found.st_dev, found.st_ino) != self._identity:
            return self.database
        self.written, changed = found.st_mtime_ns, folder.st_mtime_ns
        # To look at the WAL slows the next write to it, so we do only if the folder has changed.
        if changed != self._folder_checked_at:
            is_settled = changed % _SECOND and time.time_ns() - changed > _CLOCK_TICK
            for name, expected in self._companions.items():
                if identity(name) != expected:
                    return name
            self._folder_checked_at = changed if is_settled else None
        return None
