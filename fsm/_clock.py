"""The one place where time comes from."""

import time


class Clock:
    def now(self) -> float:
        return round(time.time() * 1000) / 1000

    def time_to(self, until: float, since: float) -> float:
        """Seconds left of a wait. A clock that was set back never makes it longer than it was."""
        return max(0.0, until - max(time.time(), since))

    def is_near(self, until: float, seconds: float) -> bool:
        """Whether a wait would be over within so many real seconds."""
        return until - time.time() <= seconds


current = Clock()  # `fsm.testing.fake_clock` swaps this


def now() -> float:
    return current.now()
