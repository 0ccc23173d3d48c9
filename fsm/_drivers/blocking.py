"""The runtime of `run`: plain handlers in the caller's thread, the rest on a loop beside it."""

import time
from collections.abc import Callable, Coroutine, Sequence
from contextvars import copy_context
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _clock as clock
from .._define.attempt import Attempt
from .._define.declaring import Handler
from .._define.workflow import Workflow, is_async
from .._log.repository import Repository
from .._machine.vocabulary import Role
from .._procedures import Procedure, run_calls
from .._session.execution import Execution, Finished
from .aborts import EVERY, Watch

if TYPE_CHECKING:
    from .concurrent import BackgroundLoop

_T = TypeVar("_T")


def run_to_end(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """Runs a coroutine that never yields."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: _T = end.value
        return result
    raise AssertionError("a blocking runtime must not yield")


def wait_left(wait: Execution) -> float:
    assert wait.action.until is not None
    return clock.current.time_to(wait.action.until, wait.since)


class BlockingRuntime:
    def __init__(self) -> None:
        self.finished: list[Finished] = []
        self._background: BackgroundLoop | None = None

    async def offload(self, blocking: Callable[[], object]) -> None:
        blocking()

    async def work(self, executions: Sequence[Execution], watch: Watch | None = None) -> None:
        alone = len(executions) == 1 and not (self._background and self._background.runtime.busy)
        if alone and not self.finished and _runs_in_place(executions[0]):
            self.finished.append(await self._perform(executions[0]))
            if watch:
                watch.look_if_due()
        else:
            self._beside().block_on(self._beside().runtime.work(executions, watch))

    async def tell(self, workflow: Workflow, store: Repository, run_id: str) -> None:
        self._beside().block_on(self._beside().runtime.tell(workflow, store, run_id))

    async def dismiss(self) -> None:
        background, self._background = self._background, None
        if background:
            background.block_on(background.runtime.dismiss())

    def _beside(self) -> "BackgroundLoop":
        if self._background is None:
            from .concurrent import BackgroundLoop  # importing asyncio takes longer than most runs

            self._background = BackgroundLoop(self.finished)
        return self._background

    async def _perform(self, execution: Execution) -> Finished:
        if execution.action.role is not Role.WAIT:
            return await execution.perform(self._call, _follow, clock.current.now)
        try:
            time.sleep(wait_left(execution))
        except BaseException as interruption:
            return execution.finish(interruption, clock.current.now())
        return execution.finish(None, clock.current.now())

    async def _call(self, handler: Handler, attempt: Attempt) -> Any:
        try:
            result = copy_context().run(handler, attempt)
            return self._beside().wait_for(result) if isawaitable(result) else result
        except BaseException as error:
            return error


async def _follow(procedure: Procedure) -> Any:
    return run_calls(procedure)


def _runs_in_place(execution: Execution) -> bool:
    """A call in the caller's thread cannot be abandoned, so it must have no timeout."""
    if execution.action.role is Role.WAIT:
        return execution.place is None and clock.current.is_near(execution.action.until or 0, EVERY)
    return execution.action.attempt.timeout is None and not any(map(is_async, execution.handlers))
