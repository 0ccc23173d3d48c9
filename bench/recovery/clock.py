"""A simulated clock, which every subject gets in the same way and none knows of.

It stands still while the process computes or talks to the server or a database. When all its tasks
only wait, it jumps to the next timer. So every wait has its true length on this clock, an outage
takes moments, and a busy machine can change only the order of what happens at one instant.

Polling through an outage would cost most of a run, so once no request has been made for `_IDLE`
seconds, a jump is at least that long.

A wait in another thread is a real one. DBOS has one when it starts, so until a process makes its
first request the clock only runs fast, and does not jump.
"""

import asyncio
import ctypes
import math
import selectors
import sys
import time
from contextlib import ExitStack, contextmanager
from multiprocessing.sharedctypes import RawValue
from unittest.mock import patch

_FAST = 10  # times the real speed
_IDLE = 10  # seconds


class Clock:
    """Its reading is shared with forked processes, and outlives them."""

    def __init__(self):
        self._milliseconds, self._epoch = RawValue(ctypes.c_int64), int(time.time())
        self.busy, self.last_request = 0, None

    @property
    def now(self):
        return self._milliseconds.value / 1000

    def advance(self, seconds):
        self._milliseconds.value += math.ceil(seconds * 1000)

    @contextmanager
    def stopped(self):
        self.busy += 1
        try:
            yield
        finally:
            self.busy -= 1

    def run(self, main):
        """Runs the coroutine with the whole process on this clock."""
        with ExitStack() as patches:
            readings = {"time": self._since_epoch, "monotonic": lambda: self.now}
            patches.enter_context(patch.multiple(time, **readings))
            if aiosqlite := sys.modules.get("aiosqlite"):  # it has a thread of its own
                execute = self._in_no_time(aiosqlite.Connection._execute)
                patches.enter_context(patch.object(aiosqlite.Connection, "_execute", execute))
            with asyncio.Runner(loop_factory=lambda: _Loop(self)) as runner:
                runner.run(main)

    def _since_epoch(self):
        return round(self._epoch + self.now, 3)

    def _in_no_time(self, function):
        async def wrapped(*args, **kwargs):
            with self.stopped():
                return await function(*args, **kwargs)

        return wrapped


class _Selector(selectors.DefaultSelector):
    def __init__(self, clock):
        super().__init__()
        self._clock = clock

    def select(self, timeout=None):
        if timeout is None or (timeout and self._clock.busy):
            return super().select(None)
        last = self._clock.last_request
        events = super().select(timeout / _FAST if last is None else 0)
        if timeout and not events:
            is_idle = last is not None and self._clock.now - last >= _IDLE
            self._clock.advance(max(timeout, _IDLE) if is_idle else timeout)
        return events


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self, clock):
        super().__init__(_Selector(clock))
        self._simulated = clock

    def run_in_executor(self, executor, func, *args):
        def ended(_):
            self._simulated.busy -= 1

        future = super().run_in_executor(executor, func, *args)
        self._simulated.busy += 1
        future.add_done_callback(ended)
        return future
