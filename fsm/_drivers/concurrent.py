"""Handlers on an event loop: side by side, and with their timeouts."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from contextvars import Context, copy_context
from inspect import isawaitable
from typing import Any

from .._define.attempt import Attempt
from .._define.declaring import Handler
from .._define.workflow import is_async
from .._loops import outlast
from .._session.interpret import Overdue
from .aborts import Watch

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


async def call_with_timeout(handler: Handler, attempt: Attempt) -> Any:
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
            await outlast(task, GRACE)
    return Overdue() if late else task.result()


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
    ) -> None:
        """Starts the work, and waits until something has finished or the alarm rings."""
        for begin in work:
            self.busy.add(task := asyncio.ensure_future(begin()))
            task.add_done_callback(self.busy.discard)
        if watch and not (self._alarm and self._alarm[0] is watch.alarm):
            watch.poll_in_background()
            self._alarm = watch.alarm, asyncio.wrap_future(watch.alarm)
        while not finished and not (watch and watch.alarm.done()):
            news = [*self.busy, self._alarm[1]] if self._alarm else self.busy
            done, _ = await asyncio.wait(news, return_when=asyncio.FIRST_COMPLETED)
            for ended in done:
                ended.result()

    async def cancel(self) -> None:
        for task in self.busy:
            task.cancel()
        with suppress(asyncio.CancelledError):  # the driver has yet to record why it leaves
            await outlast(asyncio.gather(*self.busy, return_exceptions=True))
