"""For your own tests: exported runs, a clock with no waits, and the contract for stores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from . import _clock as clock
from ._drivers.rerun import rerun
from ._log.contract import RepositoryContract
from ._views.replay import assert_replays

__all__ = ["FakeClock", "RepositoryContract", "assert_replays", "fake_clock", "rerun"]


class FakeClock(clock.Clock):
    """Stands still, and jumps over each wait. `waits` lists their lengths in seconds."""

    def __init__(self, start: float) -> None:
        self.waits: list[float] = []
        self._now = start
        self._lock = threading.Lock()

    def now(self) -> float:
        return self._now

    def advance(self, seconds: float) -> None:
        with self._lock:
            self._now += seconds

    def time_to(self, until: float, since: float) -> float:
        with self._lock:
            self.waits.append(max(0.0, until - self._now))
            self._now = max(self._now, until)
        return 0.0

    def is_near(self, until: float, seconds: float) -> bool:
        return True


@contextmanager
def fake_clock(*, start: float | None = None) -> Iterator[FakeClock]:
    """Within the block, no run in this process waits. Handlers' timeouts stay real."""
    before = clock.current
    fake = clock.current = FakeClock(before.now() if start is None else start)
    try:
        yield fake
    finally:
        clock.current = before
