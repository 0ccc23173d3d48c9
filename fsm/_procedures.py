"""Code that is written once, for callers that block and for those that await.

A procedure is a generator that yields a *need* wherever it has to wait, and gets the need's result
back, or its exception. Each need can be met in two ways: `run_calls` blocks, and `arun_calls`
awaits. Nothing else in the package knows which sort of caller it has.
"""

import math
import os
import sys
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from concurrent.futures import Executor, Future, InvalidStateError, wait
from contextlib import suppress
from contextvars import Context, ContextVar
from functools import cache, wraps
from inspect import GEN_CLOSED, getgeneratorstate, isawaitable
from types import ModuleType
from typing import Any, Generic, NamedTuple, ParamSpec, Protocol, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")

current_call: ContextVar[Any] = ContextVar("fsm_call", default=None)  # see `ledger.Frame`
# The ids of the calls that a model's reply has left to this thread or task. See `ShownCall`.
tool_calls: ContextVar[tuple[str, ...]] = ContextVar("fsm_tool_calls", default=())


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


class Pending(Generic[_T]):
    """What a `procedure` gives. Nothing is done until it is run, awaited or yielded from.

    Attributes:
        result: Its result, once `pieces` or `apieces` has ended.
    """

    result: _T

    def __init__(self, steps: Generator[Any, Any, _T]) -> None:
        self._steps = steps
        self._call: Any = None  # that it was within, when it gave its last piece

    def run(self) -> _T:
        result: _T = run_calls(self._steps)
        return result

    def __await__(self) -> Generator[Any, Any, _T]:
        return arun_calls(self._steps).__await__()

    def __iter__(self) -> Generator[Any, Any, _T]:
        return self._steps

    def pieces(self) -> Generator[Any, None, None]:
        """Runs it, and yields what it `give`s. Closing this gives the procedure up."""
        self._call = current_call.get()
        try:
            while given := run_calls(self._next()):
                yield given.piece
        finally:
            with suppress(_Closed):
                run_calls(self._next(_Closed()))

    async def apieces(self) -> AsyncGenerator[Any, None]:
        self._call = current_call.get()
        try:
            while given := await arun_calls(self._next()):
                yield given.piece
        finally:
            with suppress(_Closed):
                await arun_calls(self._next(_Closed()))

    def _next(self, error: BaseException | None = None) -> Procedure:
        """Goes on to the next piece. In between, the reader is not within the procedure's calls."""
        if getgeneratorstate(self._steps) == GEN_CLOSED:
            return None
        outer, value = current_call.get(), None
        current_call.set(self._call)
        try:
            while True:
                need = self._steps.throw(error) if error else self._steps.send(value)
                if isinstance(need, Give):
                    return need
                try:
                    value, error = (yield need), None
                except BaseException as raised:
                    error = raised
        except StopIteration as end:
            self.result = end.value
        finally:
            self._call = current_call.get()
            current_call.set(outer)


class _Closed(BaseException):
    """Unlike `GeneratorExit`, it lets a procedure wait while it cleans up."""


def procedure(function: Callable[_P, Generator[Any, Any, _T]]) -> Callable[_P, Pending[_T]]:
    """Makes a generator function serve both plain and async callers.

    Plain code writes `f(...).run()`, async code `await f(...)`, and another procedure
    `yield from f(...)`. A procedure may also yield a `concurrent.futures.Future`, to wait for it.
    """

    @wraps(function)
    def pending(*args: _P.args, **kwargs: _P.kwargs) -> Pending[_T]:
        return Pending(function(*args, **kwargs))

    return pending


def calling(function: Callable[[], Any]) -> Procedure:
    """For a procedure to yield from: calls a function, and awaits or runs what that gives."""
    if isinstance(result := function(), Pending):
        return (yield from result)
    return (yield Do(lambda: result)) if isawaitable(result) else result


def _need(yielded: Need | Future[Any]) -> Need:
    return Nap(None, yielded) if isinstance(yielded, Future) else yielded


# --- Needs


class Either(NamedTuple):
    """A need with its two ways spelt out."""

    blocking: Callable[[], Any]
    awaiting: Callable[[], Awaitable[Any]]


class Give(NamedTuple):
    """Hands over a piece of the result. A caller that wants only the whole goes straight on."""

    piece: Any

    def blocking(self) -> None:
        pass

    async def awaiting(self) -> None:
        pass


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


def naps(seconds: float = math.inf, longest: float = 0.25) -> Iterator[Nap]:
    """For polling: naps that grow fiftyfold to `longest`, until `seconds` have passed.

    A procedure yields a nap. Other code calls its `blocking()`, or awaits its `awaiting()`.
    """
    deadline, length = time.monotonic() + seconds, longest / 50
    while time.monotonic() < deadline:
        yield Nap(length)
        length = min(length * 1.5, longest)


def is_on_a_loop() -> bool:
    """In a `Block`, this says whether the procedure's waits would hold up an event loop."""
    with suppress(KeyError, AttributeError, RuntimeError):  # asyncio may not be imported yet
        return bool(sys.modules["asyncio"].get_running_loop())
    return False


def blocks_a_loop() -> Procedure:
    """Whether a wait would hold up an event loop, as a plain call's does in an `async` handler."""
    return is_on_a_loop() and (yield Block(is_on_a_loop))  # an awaited one asks from a thread


def start_thread(name: str, function: Callable[[], object]) -> None:
    """A daemon thread. It is started in an empty context, or it would count as a handler's own."""
    Context().run(threading.Thread(target=function, name=f"fsm-{name}", daemon=True).start)


@cache
def _loops() -> ModuleType:
    from . import _loops  # late, since importing asyncio takes longer than most runs

    return _loops


@cache
def _threads(pid: int) -> Executor:
    """Not the loop's own, which users' steps can fill. A forked child needs new ones."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(32, "fsm-calls")
