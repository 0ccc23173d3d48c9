"""Ends a handler's timeout when the test says so. In real time, a busy machine would race it."""

import asyncio
import os
import threading
import time

TIMEOUT = 100  # seconds, for the stage. Only a failing test waits this long.


def _jump(loop, moment):
    """Sets the loop's clock forward, for good: it must never go back."""
    ahead = max(moment, loop.time()) - time.monotonic()
    loop.time = lambda: time.monotonic() + ahead


class Timeouts:
    """Notes the timers that event loops set for `TIMEOUT`, or for a retry's double of it."""

    def __init__(self, monkeypatch, folder):
        self._timers, self._fifo = [], folder / "timeout"
        call_at = asyncio.BaseEventLoop.call_at

        def noting(loop, when, callback, *arguments, **options):
            timer = call_at(loop, when, callback, *arguments, **options)
            if 0.9 * TIMEOUT < when - loop.time() <= 2 * TIMEOUT:
                self._timers.append((loop, timer))
            return timer

        monkeypatch.setattr(asyncio.BaseEventLoop, "call_at", noting)

    def expire(self):
        """The time is up for each handler that is at work. Any thread may call this."""
        running = [(loop, timer) for loop, timer in self._timers if not timer.cancelled()]
        assert running, "no handler has a timeout"
        self._timers.clear()
        for loop, timer in running:
            loop.call_soon_threadsafe(_jump, loop, timer.when())

    def command(self):
        """A shell command that does the same, once."""
        os.mkfifo(self._fifo)
        threading.Thread(target=self._expire_when_written, daemon=True).start()
        return f": > {self._fifo}"

    def _expire_when_written(self):
        self._fifo.read_bytes()
        self.expire()
