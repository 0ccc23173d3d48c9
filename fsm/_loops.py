"""What procedures need of asyncio: a shield against cancellation, and a loop to borrow."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

_T = TypeVar("_T")


async def outlast(future: "asyncio.Future[Any]", seconds: float | None = None) -> None:
    """Waits for `future`, for `seconds` at most, and only then lets a cancellation take effect."""
    loop = asyncio.get_running_loop()
    deadline, cancelled = None if seconds is None else loop.time() + seconds, None
    while not future.done() and (deadline is None or loop.time() < deadline):
        try:
            await asyncio.wait([future], timeout=deadline and deadline - loop.time())
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled


async def in_thread(pool: Executor, function: Callable[[], _T]) -> _T:
    """Calls it in the caller's context. A cancellation waits until it has returned."""
    future = asyncio.get_running_loop().run_in_executor(pool, copy_context().run, function)
    await outlast(future)
    return future.result()


async def nap(seconds: float | None, alarm: Future[Any]) -> None:
    await asyncio.wait([asyncio.wrap_future(alarm)], timeout=seconds)


def block_on(awaitable: Awaitable[_T]) -> _T:
    """Awaits it on a loop in another thread."""

    async def awaiting() -> _T:
        return await awaitable

    future = asyncio.run_coroutine_threadsafe(awaiting(), _shared_loop())
    try:
        # In slices, since a signal that comes just before an endless wait would be missed.
        while not wait([future], timeout=1).done:
            pass
        return future.result()
    finally:
        future.cancel()  # if Ctrl-C has cut the wait short


class _LoopThread(threading.Thread):
    def __init__(self, depth: int) -> None:
        super().__init__(name="fsm-loop", daemon=True)
        self.depth, self.loop = depth, asyncio.new_event_loop()

    def run(self) -> None:
        asyncio.set_event_loop(self.loop)
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # from a task that a handler started
                self.loop.run_forever()


_threads: dict[tuple[int, int], _LoopThread] = {}  # by process and depth


def _shared_loop() -> asyncio.AbstractEventLoop:
    """One loop for the process, since an async client's connections die with their loop.

    An async handler that itself calls `run` holds its loop up, so that run gets the next one.
    """
    caller = threading.current_thread()
    depth = caller.depth + 1 if isinstance(caller, _LoopThread) else 0
    if (key := (os.getpid(), depth)) not in _threads:
        new = _LoopThread(depth)
        if _threads.setdefault(key, new) is new:  # unless another thread was quicker
            new.start()
    return _threads[key].loop
