"""The server's own part of one run: gates, stages that have a handler, and waits.

That work goes on in the background, so a slow gate outlasts a client's timeout for one call.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from fsm._classify import clean
from fsm._drivers.stepping import Stepper
from fsm._errors import RefusedError

from .shift import Shift

logger = logging.getLogger("fsm.mcp")
Change = Callable[[Shift], object]


class Post:
    def __init__(self, begin_shift: Callable[[], Shift]) -> None:
        self.trouble: str | None = None  # what stopped the server's work since the last call
        self._begin_shift = begin_shift
        self._shift: Shift | None = None
        self._lock = asyncio.Lock()  # guards the shift
        self._under_way: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._agents_turn = asyncio.Event()
        self._closing = False

    async def call(self, change: Change, patience: float) -> None:
        """Makes the change, then waits until the agent has work or the server has none."""
        # A call that the client cancels must not leave a gate open with nobody to run it.
        await asyncio.shield(self._spawn(self._change(change)))
        with suppress(TimeoutError):
            await asyncio.wait_for(self._agents_turn.wait(), patience)

    async def close(self) -> None:
        """Interrupts the work under way, which is recorded and spends nothing."""
        async with self._lock:
            self._closing = True
            for task in self._under_way.values():
                task.cancel()
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _change(self, change: Change) -> None:
        async with self._lock:
            if self._closing:
                raise RefusedError("the server is shutting down")
            self._shift = shift = self._shift or await asyncio.to_thread(self._begin_shift)
            self.trouble = None
            try:
                await asyncio.to_thread(change, shift)
            finally:
                await self._go_on(shift)

    async def _go_on(self, shift: Shift) -> None:
        """Begins what is due, and lets go of the run if that leaves nothing under way."""
        try:
            if not (self.trouble or self._closing):
                due = await asyncio.to_thread(shift.take_up, set(self._under_way))
                for action, stepper in due.items():
                    self._under_way[action] = work = self._spawn(self._perform(stepper, action))
                    self._spawn(self._follow(shift, stepper, action, work))
        except Exception as error:
            self._note(error)
        if not self._under_way:
            self._shift = None
            await asyncio.to_thread(shift.end)
        if not self._under_way or shift.agent_has_work():
            self._agents_turn.set()
        else:
            self._agents_turn.clear()

    async def _perform(self, stepper: Stepper, action: str) -> None:
        try:
            await stepper.aperform(action)
        except RefusedError:
            pass  # the run was aborted meanwhile, by another task's result
        except BaseException as error:  # out of a task, a handler's SystemExit would end the server
            if not (self._closing and isinstance(error, asyncio.CancelledError)):
                self._note(error)

    async def _follow(
        self, shift: Shift, stepper: Stepper, action: str, work: asyncio.Task[None]
    ) -> None:
        await asyncio.wait([work])
        async with self._lock:
            del self._under_way[action]
            shift.spare_steppers.append(stepper)
            await self._go_on(shift)

    def _note(self, error: BaseException) -> None:
        self.trouble = clean(f"{type(error).__name__}: {error}")
        logger.warning("the server's work has stopped: %s", self.trouble)
