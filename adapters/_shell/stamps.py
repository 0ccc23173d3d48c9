"""Detects whether a file has been written, without reading it."""

import os
import time
from contextlib import suppress
from pathlib import Path

_COARSEST_CLOCK = 2 * 10**9  # nanoseconds between two times that a file system can tell apart


def stamp(path: Path) -> str:
    """Changes when the file is written, replaced, linked or given another mode. Empty if absent."""
    with suppress(OSError):
        s = path.stat()
        return f"{s.st_ino}-{s.st_mode}-{s.st_nlink}-{s.st_size}-{s.st_mtime_ns}-{s.st_ctime_ns}"
    return ""


def mark(path: Path) -> str:
    """A stamp that any write will change, however soon. For that, a new file is backdated."""
    with suppress(OSError):
        status, distinct = path.stat(), time.time_ns() - _COARSEST_CLOCK
        if status.st_mtime_ns > distinct:
            os.utime(path, ns=(status.st_atime_ns, distinct))
    return stamp(path)
