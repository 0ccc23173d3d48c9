"""Code that is written once, for callers that block and for those that await.

A procedure is a generator that yields what it needs done: a function to call, or something to wait
for. `run_calls` and `arun_calls` do that.
"""

import os
import sys
from collections.abc import Callable, Generator
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from inspect import isawaitable
from typing import Any, NamedTuple


class Do(NamedTuple):
    """Users' code, whose result is awaited if it can be."""

    function: Callable[[], Any]


class Block(NamedTuple):
    """Our own, which waits for the store and must be kept off an event loop."""

    function: Callable[[], Any]


class Nap(NamedTuple):
    """A wait of so many seconds, which `nudge` can end early."""

    seconds: float
    nudge: Future[None]

    def function(self) -> None:
        wait([self.nudge], self.seconds)


Procedure = Generator[Do | Block | Nap | Future[Any], Any, Any]


def is_on_a_loop() -> bool:
    """In a `Block`, this says whether the procedure's waits would hold up an event loop."""
    with suppress(KeyError, AttributeError, RuntimeError):  # asyncio may not be imported yet
        return bool(sys.modules["asyncio"].get_running_loop())
    return False


def run_calls(procedure: Procedure) -> Any:
    advance: Callable[[], Any] = partial(procedure.send, None)
    while True:
        try:
            need = advance()
        except StopIteration as end:
            return end.value
        try:
            result = need.result() if isinstance(need, Future) else need.function()
            if isinstance(need, Do) and isawaitable(result):
                result = _to_its_end(result)
            advance = partial(procedure.send, result)
        except BaseException as error:
            advance = partial(procedure.throw, error)


def _to_its_end(awaitable: Any) -> Any:
    """An `async` lookup of a plain effect, say. In a thread, since this one may have a loop."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def wait() -> Any:
        return await awaitable

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, wait()).result()


async def arun_calls(procedure: Procedure) -> Any:
    import asyncio

    advance: Callable[[], Any] = partial(procedure.send, None)
    while True:
        try:
            need = advance()
        except StopIteration as end:
            return end.value
        try:
            if isinstance(need, Future):
                result = await asyncio.shield(asyncio.wrap_future(need))
            elif isinstance(need, Nap):
                result = await asyncio.wait([asyncio.wrap_future(need.nudge)], timeout=need.seconds)
            elif isinstance(need, Block):
                result = await _uncancelled(need.function)
            elif isawaitable(result := need.function()):
                result = await result
            advance = partial(procedure.send, result)
        except BaseException as error:
            advance = partial(procedure.throw, error)


@cache
def _threads() -> Executor:
    """Not the loop's own, which users' steps can fill while they wait for what we do here."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(32, "fsm-calls")


if hasattr(os, "register_at_fork"):  # threads do not survive a fork
    os.register_at_fork(after_in_child=_threads.cache_clear)


async def _uncancelled(blocking: Callable[[], Any]) -> Any:
    """A finished call is saved even if the handler is cancelled meanwhile."""
    import asyncio

    saving = asyncio.get_running_loop().run_in_executor(_threads(), copy_context().run, blocking)
    try:
        return await asyncio.shield(saving)
    except asyncio.CancelledError:
        await asyncio.wait([saving])
        raise
