"""For tests of runs that wait for a service."""

import time
from itertools import count

import fsm

LLM = fsm.Service("llm")


def down_for(clock, seconds):
    """A handler that fails until then, each time with another request id."""
    back, requests = clock.now() + seconds, count()

    def call(attempt):
        if clock.now() < back:
            call.failures += 1
            raise RuntimeError(f"HTTP 503 Service Unavailable (request r{next(requests)})")
        return True

    call.failures = 0
    return call


def hold_clock(clock, *, after, until):
    """Lets the fake clock jump less than `after` seconds in all, until `until()` is true.

    It would else jump over one task's waits while another's thread is merely slow. If that other
    task is really held up, the clock goes on after a real minute, and the test sees it late.
    """
    time_to, limit, deadline = clock.time_to, clock.now() + after, time.monotonic() + 60

    def held(moment, since):
        is_held = moment >= limit and time.monotonic() < deadline and not until()
        return 0.01 if is_held else time_to(moment, since)

    clock.time_to = held
