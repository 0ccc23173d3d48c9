"""The runtime of `run`: plain handlers in the caller's thread, the rest on a loop beside it."""

import time
from collections.abc import Callable, Coroutine, Sequence
from contextvars import copy_context
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, TypeVar

from .._define.attempt import Attempt
from .._define.workflow import Handler
from .._machine.vocabulary import Role
from .._session.jobs import Job, Settled, is_async

if TYPE_CHECKING:
    from .concurrent import Sidecar

_T = TypeVar("_T")


def finish(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """Runs a coroutine that never yields."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: _T = end.value
        return result
    raise AssertionError("a blocking runtime must not yield")


class Blocking:
    def __init__(self) -> None:
        self.settled: list[Settled] = []
        self._sidecar: Sidecar | None = None

    async def offload(self, blocking: Callable[[], object]) -> None:
        blocking()

    async def work(self, jobs: Sequence[Job]) -> None:
        alone = len(jobs) == 1 and not (self._sidecar and self._sidecar.crew.busy)
        if alone and not self.settled and _runs_in_place(jobs[0]):
            self.settled.append(await self._perform(jobs[0]))
        else:
            self._beside().block_on(self._beside().crew.work(jobs))

    async def dismiss(self) -> None:
        sidecar, self._sidecar = self._sidecar, None
        if sidecar:
            sidecar.block_on(sidecar.crew.dismiss())

    def _beside(self) -> "Sidecar":
        if self._sidecar is None:
            from .concurrent import Sidecar  # importing asyncio takes longer than most runs

            self._sidecar = Sidecar(self.settled)
        return self._sidecar

    async def _perform(self, job: Job) -> Settled:
        if job.action.role is not Role.WAIT:
            return await job.perform(self._call)
        try:
            time.sleep(job.wait_left())
        except BaseException as interruption:
            return job.settle(interruption)
        return job.settle(None)

    async def _call(self, handler: Handler, attempt: Attempt) -> Any:
        try:
            result = copy_context().run(handler, attempt)
            return self._beside().wait_for(result) if isawaitable(result) else result
        except BaseException as error:
            return error


def _runs_in_place(job: Job) -> bool:
    """A call in the caller's thread cannot be abandoned, so it must have no timeout."""
    if job.action.role is Role.WAIT:
        return True
    return job.action.attempt.timeout is None and not any(map(is_async, job.handlers))
