"""SIGTERM as an exception, so that it is recorded as an interruption and not taken for a crash."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING

from .._define.attempt import running

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# The loop of each run in the main thread, if it has one. Under `arun` they overlap without nesting.
_runs: "list[AbstractEventLoop | None]" = []


async def running_loop() -> "AbstractEventLoop":
    from asyncio import get_running_loop

    return get_running_loop()


def _exit(number: int, _: FrameType | None) -> None:
    # Raised inside one of an event loop's own callbacks, it would leave a future unset for ever.
    # A handler, which may be holding the loop up, can take it at once.
    if _runs and (loop := _runs[-1]) and running.get() is None:
        loop.call_soon_threadsafe(sys.exit, 128 + number)
    else:
        sys.exit(128 + number)


@contextmanager
def sigterm_exits(loop: "AbstractEventLoop | None" = None) -> Iterator[None]:
    """Leaves a program's own handler alone."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _exit)
    _runs.append(loop)
    try:
        yield
    finally:
        _runs.remove(loop)
        if not _runs and signal.getsignal(signal.SIGTERM) is _exit:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
