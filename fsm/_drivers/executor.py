"""Carrying executions out: in the caller's thread where that is safe, and else on an event loop."""

from collections.abc import Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

from .. import _clock as clock
from .._define.attempt import Attempt
from .._define.declaring import Handler, is_async
from .._machine.vocabulary import Role
from .._procedures import Do, Either, Nap, Need, Procedure, arun_calls, run_calls
from .._session.execution import Execution, Finished
from .requests import Watch

if TYPE_CHECKING:
    from .concurrent import Tasks

_BRIEF = 1.0  # seconds for which a wait may keep a driver from an abort


class Executor:
    """One driver's executions. They add themselves to `finished` as they end."""

    def __init__(self) -> None:
        self.finished: list[Finished] = []
        self._tasks: Tasks | None = None

    def work(
        self,
        executions: Sequence[Execution],
        watch: Watch | None = None,
        seconds: float | None = None,
    ) -> Need:
        """Starts these, and waits until one has finished, the alarm rings or `seconds` are over."""
        on_a_loop = Do(partial(self._work_on_a_loop, executions, watch, seconds))

        def blocking() -> None:
            alone = len(executions) == 1 and not (self._tasks and self._tasks.busy)
            if alone and seconds is None and not self.finished and _runs_in_place(executions[0]):
                executions[0].may_park = False  # its objects may work only in this thread
                self.finished.append(run_calls(carry_out(executions[0])))
            else:
                on_a_loop.blocking()

        return Either(blocking, on_a_loop.awaiting)

    def interrupt(self) -> Procedure:
        """Cancels the executions that are under way, and waits for their end."""
        tasks, self._tasks = self._tasks, None
        if tasks:
            yield Do(tasks.cancel)

    def _work_on_a_loop(
        self, executions: Sequence[Execution], watch: Watch | None, seconds: float | None
    ) -> Any:
        from .concurrent import Tasks  # late, since importing asyncio takes longer than most runs

        async def finish(execution: Execution) -> None:
            self.finished.append(await arun_calls(carry_out(execution)))

        self._tasks = self._tasks or Tasks()
        work = [partial(finish, each) for each in executions]
        return self._tasks.run(work, self.finished, watch, seconds)


def carry_out(execution: Execution) -> Procedure:
    """Gives how it ended. After Ctrl-C or a cancellation, it ends as interrupted."""
    try:
        if execution.action.role is not Role.WAIT:
            return (yield from execution.perform(call, clock.now))
        if execution.waiter:
            return (yield from execution.wait_for_permit())
        yield Nap(clock.current.time_to(execution.action.until or 0, execution.since))
    except Exception:
        raise
    except BaseException as interruption:
        with suppress(type(interruption)):
            yield from execution.outlast(interruption)
        return execution.finish(interruption, clock.now())
    return execution.finish(None, clock.now())


def call(handler: Handler, attempt: Attempt) -> Need:
    """Its result is what the handler returned or raised, or on a loop `Overdue`."""

    def in_place() -> Any:
        try:
            return Do(partial(copy_context().run, handler, attempt)).blocking()
        except BaseException as error:
            return error

    def with_timeout() -> Any:
        from .concurrent import call_with_timeout

        return call_with_timeout(handler, attempt)

    return Either(in_place, with_timeout)


def _runs_in_place(execution: Execution) -> bool:
    """A call in the caller's thread can be neither abandoned at a timeout nor parked."""
    if execution.action.role is Role.WAIT:
        return execution.waiter is None and clock.current.is_near(
            execution.action.until or 0, _BRIEF
        )
    needs_a_task = execution.action.attempt.timeout or execution.parked
    return not (needs_a_task or any(map(is_async, execution.handlers)))
