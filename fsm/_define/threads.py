"""Lets a thread that a handler starts, or gives work to, know the handler's attempt.

Python gives a new thread none of its starter's context variables, so a step in a thread pool
would silently go unrecorded. No hook exists for this: as tracing libraries do, we wrap the two
methods that hand work to a thread. Only our own variables are passed on.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from typing import Any

from .attempt import running
from .ledger import current_call


def _carrying(function: Callable[..., Any]) -> Callable[..., Any]:
    attempt, call = running.get(), current_call.get()

    def carried(*args: Any, **kwargs: Any) -> Any:
        tokens = running.set(attempt), current_call.set(call)
        try:
            return function(*args, **kwargs)
        finally:
            running.reset(tokens[0])
            current_call.reset(tokens[1])

    return carried


@cache
def inherit_attempts() -> None:
    """Takes effect when the first step or effect is defined."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    @wraps(start)
    def start_with_attempt(thread: threading.Thread) -> None:
        if running.get() is not None:
            thread.run = _carrying(thread.run)  # type: ignore[method-assign]
        start(thread)

    def submit_with_attempt(
        pool: ThreadPoolExecutor, function: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        if type(pool).__name__ == "InterpreterPoolExecutor":  # its work must be picklable
            return submit(pool, function, *args, **kwargs)
        work, token = _carrying(function), running.set(None)  # the pool's threads belong to nobody
        try:
            return submit(pool, work, *args, **kwargs)
        finally:
            running.reset(token)

    threading.Thread.start = start_with_attempt  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_with_attempt  # type: ignore[method-assign,assignment]
