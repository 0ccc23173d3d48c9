"""Code that is written once, for callers that block and for those that await.

A procedure is a generator that yields a *need* wherever it has to wait, and gets the need's result
back, or its exception. Each need can be met in two ways: `run_calls` blocks, and `arun_calls`
awaits. Nothing else in the package knows which sort of caller it has.
"""

import math
import os
import sys
import time
from collections.abc import Awaitable, Callable, Generator, Iterator
from concurrent.futures import Executor, Future, InvalidStateError, wait
from contextlib import suppress
from functools import cache
from inspect import GEN_CLOSED, getgeneratorstate, isawaitable
from types import ModuleType
from typing import Any, NamedTuple, Protocol


class Need(Protocol):
    def blocking(self) -> Any: ...

    def awaiting(self) -> Awaitable[Any]: ...


Procedure = Generator[Need | Future[Any], Any, Any]


def run_calls(procedure: Procedure) -> Any:
    resume: Callable[[Any], Any] = procedure.send
    value: Any = None
    while True:
        try:
            while True:  # inside the `try`, so that Ctrl-C between two needs reaches the procedure
                value, resume = _need(resume(value)).blocking(), procedure.send
        except BaseException as error:
            if getgeneratorstate(procedure) != GEN_CLOSED:
                value, resume = error, procedure.throw
            elif isinstance(error, StopIteration):
                return error.value
            else:
                raise


async def arun_calls(procedure: Procedure) -> Any:
    resume: Callable[[Any], Any] = procedure.send
    value: Any = None
    while True:
        try:
            while True:
                value, resume = await _need(resume(value)).awaiting(), procedure.send
        except BaseException as error:
            if getgeneratorstate(procedure) != GEN_CLOSED:
                value, resume = error, procedure.throw
            elif isinstance(error, StopIteration):
                return error.value
            else:
                raise


def _need(yielded: Need | Future[Any]) -> Need:
    return Nap(None, yielded) if isinstance(yielded, Future) else yielded


# --- Needs


class Either(NamedTuple):
    """A need with its two ways spelt out."""

    blocking: Callable[[], Any]
    awaiting: Callable[[], Awaitable[Any]]


class Do(NamedTuple):
    """Calls a function, and awaits its result if it can be. A blocking caller borrows a loop."""

    function: Callable[[], Any]

    def blocking(self) -> Any:
        return _loops().block_on(result) if isawaitable(result := self.function()) else result

    async def awaiting(self) -> Any:
        return await result if isawaitable(result := self.function()) else result


class Block(NamedTuple):
    """Calls a function that waits for the store: off the event loop, and always to its end."""

    function: Callable[[], Any]
    threads: Callable[[], Executor] | None = None

    def blocking(self) -> Any:
        return self.function()

    async def awaiting(self) -> Any:
        pool = self.threads() if self.threads else _threads(os.getpid())
        return await _loops().in_thread(pool, self.function)


class Nap(NamedTuple):
    """Waits for so many seconds, or until `alarm` is done. It is the only way to wait."""

    seconds: float | None
    alarm: Future[Any] | None = None

    def blocking(self) -> None:
        wait([self.alarm or Future()], self.seconds)

    async def awaiting(self) -> None:
        await _loops().nap(self.seconds, self.alarm or Future())


def ring(alarm: Future[None]) -> None:
    with suppress(InvalidStateError):
        alarm.set_result(None)


def naps(seconds: float = math.inf) -> Iterator[Nap]:
    """For polling: naps that grow from 5 ms to 250 ms, until `seconds` have passed."""
    deadline, length = time.monotonic() + seconds, 0.005
    while time.monotonic() < deadline:
        yield Nap(length)
        length = min(length * 1.5, 0.25)


def is_on_a_loop() -> bool:
    """In a `Block`, this says whether the procedure's waits would hold up an event loop."""
    with suppress(KeyError, AttributeError, RuntimeError):  # asyncio may not be imported yet
        return bool(sys.modules["asyncio"].get_running_loop())
    return False


@cache
def _loops() -> ModuleType:
    from . import _loops  # late, since importing asyncio takes longer than most runs

    return _loops


@cache
def _threads(pid: int) -> Executor:
    """Not the loop's own, which users' steps can fill. A forked child needs new ones."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(32, "fsm-calls")
