"""Which runs wait for which `@fsm.stage` calls in this process, so that none waits for itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .._define.attempt import running

_innermost: ContextVar[str | None] = ContextVar("fsm_stage_call", default=None)
_calls: dict[object, tuple[set[str], str]] = {}  # the calling runs, and the run that they call


def _callers() -> set[str]:
    """A thread inherits only the attempt, and a workflow in between hides the decorated call."""
    attempt = running.get()
    return {id for id in (_innermost.get(), attempt and attempt.run_id) if id}


@contextmanager
def calling(run_id: str) -> Iterator[set[str]]:
    """Notes the call while it works or waits. Yields the runs that make it."""
    _calls[key := object()] = (callers := _callers()), run_id
    token = _innermost.set(run_id)
    try:
        yield callers
    finally:
        del _calls[key]
        _innermost.reset(token)


def waits_for(run_id: str, callers: set[str]) -> bool:
    """Whether the run is one of these, or cannot end before one of them does."""
    calls, reached = list(_calls.values()) if callers else [], {run_id}
    while further := {called for by, called in calls if by & reached} - reached:
        reached |= further
    return bool(reached & callers)
