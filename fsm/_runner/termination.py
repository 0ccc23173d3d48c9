"""SIGTERM as an exception, so that it is recorded as an interruption and not taken for a crash."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_runs = 0  # in the main thread; under `arun` they overlap without nesting


def _exit(number: int, _: FrameType | None) -> None:
    raise SystemExit(128 + number)


@contextmanager
def sigterm_exits() -> Iterator[None]:
    """Leaves a program's own handler alone."""
    global _runs
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _exit)
    _runs += 1
    try:
        yield
    finally:
        _runs -= 1
        if not _runs and signal.getsignal(signal.SIGTERM) is _exit:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
