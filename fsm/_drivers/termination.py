"""SIGTERM as an exception, so that it is recorded as an interruption and not taken for a crash."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from .._define.attempt import running

Schedule = Callable[..., object]

_runs: list[Schedule | None] = []  # in the main thread; under `arun` they overlap without nesting


def _exit(number: int, _: FrameType | None) -> None:
    # Raised inside one of an event loop's own callbacks, it would leave a future unset for ever.
    # A handler, which may be holding the loop up, can take it at once.
    if _runs and (schedule := _runs[-1]) and running.get() is None:
        schedule(sys.exit, 128 + number)
    else:
        sys.exit(128 + number)


@contextmanager
def sigterm_exits(schedule: Schedule | None = None) -> Iterator[None]:
    """Leaves a program's own handler alone. `schedule` has the event loop call a function."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _exit)
    _runs.append(schedule)
    try:
        yield
    finally:
        _runs.remove(schedule)
        if not _runs and signal.getsignal(signal.SIGTERM) is _exit:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
