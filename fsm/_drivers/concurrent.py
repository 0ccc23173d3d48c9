"""Handlers on an event loop: side by side, and with their timeouts."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from contextvars import copy_context
from functools import partial
from inspect import isawaitable
from typing import Any

from .._define.attempt import Attempt
from .._define.declaring import Handler, is_async
from .._loops import outlast
from .._procedures import start_thread
from .._results import Waiting
from .._session.interpret import Overdue
from .requests import Watch

GRACE = 5.0  # seconds that a cancelled handler has to clean up, before it is abandoned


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

    start_thread(attempt.stage, partial(copy_context().run, work))
    return asyncio.wrap_future(outcome)


async def _outcome(handler: Handler, attempt: Attempt) -> Any:
    try:
        result = handler(attempt) if is_async(handler) else await _in_thread(handler, attempt)
        return await result if isawaitable(result) else result
    except BaseException as error:  # out of a task, SystemExit would stop the whole loop
        return error


async def call_with_timeout(handler: Handler, attempt: Attempt) -> Any:
    """What the handler returns or raises, or `Overdue`. One that parks itself gives `Waiting`."""
    parking = attempt._ledger.parking if attempt._ledger else None
    task = (parking and parking.task) or asyncio.ensure_future(_outcome(handler, attempt))
    news: list[asyncio.Future[Any]] = [task]
    if parking:
        parking.task = task
        news.append(asyncio.wrap_future(parking.begun))
    try:
        await asyncio.wait(news, timeout=attempt.timeout, return_when=asyncio.FIRST_COMPLETED)
    except asyncio.CancelledError:
        ended = task.done() and not task.cancelled()
        if not ended or isinstance(task.result(), asyncio.CancelledError):
            raise  # but finished work is kept, even now
    finally:
        is_parked = parking is not None and parking.begun.done()
        if late := not (task.done() or is_parked):
            task.cancel()
            await outlast(task, GRACE)
    return Overdue() if late else task.result() if task.done() else Waiting()


class Tasks:
    """The tasks of one driver."""

    def __init__(self) -> None:
        self.busy: set[asyncio.Future[None]] = set()
        self._alarm: tuple[Future[None], asyncio.Future[None]] | None = None

    async def run(
        self,
        work: Sequence[Callable[[], Awaitable[None]]],
        finished: Sequence[object],
        watch: Watch | None,
        seconds: float | None,
    ) -> None:
        """As `Executor.work`."""
        for begin in work:
            self.busy.add(task := asyncio.ensure_future(begin()))
            task.add_done_callback(self.busy.discard)
        if watch and not (self._alarm and self._alarm[0] is watch.alarm):
            self._alarm = watch.alarm, asyncio.wrap_future(watch.alarm)
        while not finished and not (watch and watch.alarm.done()):
            news = [*self.busy, self._alarm[1]] if self._alarm else self.busy
            done, _ = await asyncio.wait(news, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if not done:
                return
            for ended in done:
                ended.result()

    async def cancel(self) -> None:
        for task in self.busy:
            task.cancel()
        with suppress(asyncio.CancelledError):  # the driver has yet to record why it leaves
            await outlast(asyncio.gather(*self.busy, return_exceptions=True))
