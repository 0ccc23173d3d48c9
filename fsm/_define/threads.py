"""Lets a thread that a handler starts, or gives work to, know the handler's attempt.

Python gives a new thread none of its starter's context variables, so a step in a thread pool
would silently go unrecorded. No hook exists for this: as tracing libraries do, we wrap the two
methods that hand work to a thread. Only our own variables are passed on.

A daemon thread, such as one of a pool, may outlive its starter and serve other runs. Nothing says
whose call it is making, so there a call is refused.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from .._errors import DefinitionError
from .._procedures import current_call, tool_calls
from .attempt import Attempt, running

_may_serve_any: ContextVar[bool] = ContextVar("fsm_daemon", default=False)


def attempt_for(name: str) -> Attempt | None:
    """The attempt that a call of this name belongs to, or `None` outside any."""
    if (attempt := running.get()) is None and _may_serve_any.get():
        raise DefinitionError(
            f"{name} is called in a daemon thread that a stage started, which may work for any "
            "run. Put `with attempt:` round the call, or use a ThreadPoolExecutor"
        )
    return attempt


def _carrying(function: Callable[..., Any], is_daemon: bool = False) -> Callable[..., Any]:
    attempt, call, tools = running.get(), current_call.get(), tool_calls.get()
    branch: AbstractContextManager[None] = nullcontext()
    if attempt and attempt._ledger:
        attempt._ledger.branches.has_threads = True
        branch = branch if is_daemon else attempt._ledger.branches.thread()
    is_unknown = is_daemon or (attempt is None and _may_serve_any.get())

    def carried(*args: Any, **kwargs: Any) -> Any:
        own = running.set(None if is_unknown else attempt)
        within, unknown = current_call.set(call), _may_serve_any.set(is_unknown)
        turn = tool_calls.set(tools)
        try:
            with branch:
                return function(*args, **kwargs)
        finally:
            running.reset(own)
            current_call.reset(within)
            _may_serve_any.reset(unknown)
            tool_calls.reset(turn)

    return carried


@cache
def inherit_attempts() -> None:
    """Takes effect when the first step or effect is defined."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    @wraps(start)
    def start_with_attempt(thread: threading.Thread) -> None:
        if running.get() is not None:
            thread.run = _carrying(thread.run, thread.daemon)  # type: ignore[method-assign]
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
