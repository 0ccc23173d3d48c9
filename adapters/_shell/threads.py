"""Blocking calls from the event loop.

Each gets a new thread: the loop's own pool is small, and a team's commands all run at once.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any, TypeVar

_T = TypeVar("_T")


def in_thread(function: Callable[..., _T], *arguments: Any) -> Future[_T]:
    """The thread does not keep the process alive, and the future cannot be cancelled."""
    outcome: Future[_T] = Future()
    outcome.set_running_or_notify_cancel()

    def call() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=[call], name="fsm-shell", daemon=True).start()
    return outcome


async def uninterrupted(function: Callable[..., _T], *arguments: Any) -> _T:
    """Calls `function` in a thread. A cancellation takes effect only once it has returned."""
    outcome = asyncio.wrap_future(in_thread(function, *arguments))
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        await asyncio.gather(outcome, return_exceptions=True)
        raise
