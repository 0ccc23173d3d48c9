"""Runs that wait for a service, for the views to show."""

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
