"""Executions on an event loop: the runtime of `arun`, and the loop that `run` starts if need be."""

import asyncio
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress
from contextvars import Context, copy_context
from inspect import isawaitable
from typing import Any, TypeVar

from .. import _clock as clock
from .._define.attempt import Attempt
from .._define.declaring import Handler
from .._define.workflow import Workflow, is_async
from .._log.repository import Repository
from .._machine.vocabulary import Role
from .._procedures import arun_calls
from .._session.execution import Execution, Finished
from .._session.interpret import Overdue
from .aborts import Watch
from .blocking import wait_left

_T = TypeVar("_T")
GRACE = 5.0  # seconds that a cancelled handler has to clean up, before it is abandoned


_store_pools: dict[int, ThreadPoolExecutor] = {}  # by the store's id
_loop_threads: dict[int, "_LoopThread"] = {}

if hasattr(os, "register_at_fork"):  # threads do not survive a fork
    os.register_at_fork(after_in_child=_loop_threads.clear)
    os.register_at_fork(after_in_child=_store_pools.clear)


def _threads_of(store: object) -> ThreadPoolExecutor:
    """Each store has its own, so that neither a sick store nor users' code can fill them."""
    if id(store) not in _store_pools:
        weakref.finalize(store, _store_pools.pop, id(store), None)
        _store_pools.setdefault(id(store), ThreadPoolExecutor(4, "fsm-store"))
    return _store_pools[id(store)]


async def _see_through(future: "asyncio.Future[Any]", patience: float | None = None) -> None:
    """Waits for `future`, and only then lets a cancellation take effect."""
    loop = asyncio.get_running_loop()
    deadline, cancelled = None if patience is None else loop.time() + patience, None
    while not future.done() and (deadline is None or loop.time() < deadline):
        try:
            await asyncio.wait([future], timeout=deadline and deadline - loop.time())
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled


def _in_thread(handler: Handler, attempt: Attempt) -> "asyncio.Future[Any]":
    """A daemon thread, since one that is abandoned must not keep the process alive."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()
    ledger = attempt._ledger

    def work() -> None:
        try:
            with ledger.acting() if ledger and ledger.run.plan.workspace else nullcontext():
                result = handler(attempt)  # in a workspace, it may write to the run's files
        except BaseException as error:
            result = error
        outcome.set_result(result)

    name = f"fsm-{attempt.stage}"
    thread = threading.Thread(target=copy_context().run, args=[work], name=name, daemon=True)
    Context().run(thread.start)  # so that it is not taken for one that the handler starts
    return asyncio.wrap_future(outcome)


async def _outcome(handler: Handler, attempt: Attempt) -> Any:
    try:
        result = handler(attempt) if is_async(handler) else await _in_thread(handler, attempt)
        return await result if isawaitable(result) else result
    except BaseException as error:  # out of a task, SystemExit would stop the whole loop
        return error


async def call(handler: Handler, attempt: Attempt) -> Any:
    """What the handler returns or raises, or `Overdue`."""
    task = asyncio.ensure_future(_outcome(handler, attempt))
    try:
        await asyncio.wait([task], timeout=attempt.timeout)
    except asyncio.CancelledError:
        ended = task.done() and not task.cancelled()
        if not ended or isinstance(task.result(), asyncio.CancelledError):
            raise  # but finished work is kept, even now
    finally:
        if late := not task.done():
            task.cancel()
            await _see_through(task, GRACE)
    return Overdue() if late else task.result()


async def perform(execution: Execution) -> Finished:
    """Carries an execution out on the running loop. If cancelled, it ends as interrupted."""
    try:
        if execution.action.role is not Role.WAIT:
            return await execution.perform(call, arun_calls, clock.current.now)
        if execution.place:
            return await execution.stand_in_line(arun_calls)
        await asyncio.sleep(wait_left(execution))
    except asyncio.CancelledError as cancelled:
        with suppress(asyncio.CancelledError):
            await arun_calls(execution.outlast(cancelled))
        return execution.finish(cancelled, clock.current.now())
    return execution.finish(None, clock.current.now())


class AsyncRuntime:
    """Runs executions as tasks of the running loop."""

    def __init__(self, finished: list[Finished], store: object = None) -> None:
        self.finished, self._store = finished, store
        self.busy: set[asyncio.Task[None]] = set()
        self._alarm: tuple[Future[None], asyncio.Future[None]] | None = None

    async def offload(self, blocking: Callable[[], object]) -> None:
        loop = asyncio.get_running_loop()
        future = loop.run_in_executor(_threads_of(self._store), copy_context().run, blocking)
        await _see_through(future)
        future.result()

    async def work(self, executions: Sequence[Execution], watch: Watch | None = None) -> None:
        for execution in executions:
            task = asyncio.ensure_future(self._perform(execution))
            self.busy.add(task)
            task.add_done_callback(self.busy.discard)
        if watch and not (self._alarm and self._alarm[0] is watch.alarm):
            watch.keep_looking()
            self._alarm = watch.alarm, asyncio.wrap_future(watch.alarm)
        while not self.finished and not (watch and watch.alarm.done()):
            news = [*self.busy, self._alarm[1]] if self._alarm else self.busy
            done, _ = await asyncio.wait(news, return_when=asyncio.FIRST_COMPLETED)
            for ended in done:
                ended.result()

    async def tell(self, workflow: Workflow, store: Repository, run_id: str) -> None:
        from .telling import tell

        await tell(workflow, store, run_id)

    async def dismiss(self) -> None:
        for task in self.busy:
            task.cancel()
        if self.busy:
            ended = asyncio.gather(*self.busy, return_exceptions=True)
            with suppress(asyncio.CancelledError):  # the driver has yet to record why it leaves
                await _see_through(ended)

    async def _perform(self, execution: Execution) -> None:
        self.finished.append(await perform(execution))


class _LoopThread(threading.Thread):
    def __init__(self, depth: int) -> None:
        super().__init__(name="fsm-loop", daemon=True)
        self.depth, self.loop = depth, asyncio.new_event_loop()

    def run(self) -> None:
        asyncio.set_event_loop(self.loop)
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # from a task that a handler started
                self.loop.run_forever()


def _shared_loop() -> asyncio.AbstractEventLoop:
    """One loop for the process, since an async client's connections die with their loop.

    An async handler that itself calls `run` holds its loop up, so that run gets the next one.
    """
    caller = threading.current_thread()
    depth = caller.depth + 1 if isinstance(caller, _LoopThread) else 0
    if depth not in _loop_threads:
        new = _LoopThread(depth)
        if _loop_threads.setdefault(depth, new) is new:  # unless another thread was quicker
            new.start()
    return _loop_threads[depth].loop


class BackgroundLoop:
    """Lets blocking code run executions on an event loop in another thread."""

    def __init__(self, finished: list[Finished]) -> None:
        self.runtime = AsyncRuntime(finished)
        self._loop = _shared_loop()

    def block_on(self, coroutine: Coroutine[Any, Any, _T]) -> _T:
        future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            # In slices, since a signal that comes just before an endless wait would be missed.
            while not wait([future], timeout=1).done:
                pass
            return future.result()
        finally:
            future.cancel()  # if Ctrl-C has cut the wait short

    def wait_for(self, awaitable: Awaitable[Any]) -> Any:
        async def handler(_: Attempt) -> Any:
            return await awaitable

        return self.block_on(_outcome(handler, Attempt()))
