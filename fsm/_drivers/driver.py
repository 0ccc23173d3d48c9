"""The loop of `run` and `arun`: commit what is known, carry out what is open, and again.

It is a coroutine over a `Runtime`. Under `arun` the runtime really awaits. Under `run` it blocks
and never yields, so the same code runs to its end with no event loop.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any, Protocol

from .. import _clock as clock
from .._errors import ConflictError, StoreError
from .._machine.inputs import Input
from .._machine.vocabulary import Status
from .._session.execution import Execution, Finished
from .._views.state import RunState, state_of
from .._views.transitions import logger
from .journal import Inputs, Journal


class Runtime(Protocol):
    finished: list[Finished]  # executions add themselves here as they end

    async def offload(self, blocking: Callable[[], object]) -> None:
        """Runs store work to its end, even if interrupted."""

    async def work(self, executions: Sequence[Execution], stop: Future[None] | None = None) -> None:
        """Starts these, and returns once `finished` is not empty or `stop` is done."""

    async def dismiss(self) -> None:
        """Interrupts the executions that are under way."""


class Driver:
    def __init__(self, journal: Journal, runtime: Runtime) -> None:
        self._journal, self._session, self._runtime = journal, journal.session, runtime
        self._was_short_of_room = False

    async def drive(self, inputs: Any) -> RunState:
        held = ExitStack()
        try:
            await self._runtime.offload(lambda: self._take_hold(held))
            session = self._session
            await self._work(session.opening(inputs), session.taking_over(clock.current.now()))
            return state_of(session.run)
        finally:
            await self._runtime.offload(held.close)

    def _take_hold(self, held: ExitStack) -> None:
        held.enter_context(self._journal.hold())
        if self._session.exists and (size := self._session.run.unwritten):
            self._was_short_of_room = True
            self._journal.store.require_room(size)

    async def _work(self, opening: Iterable[Input], lost: Sequence[Any]) -> None:
        session, runtime, lost_hold = self._session, self._runtime, self._journal.lost_hold
        runtime.finished += (Finished(report.action, [report]) for report in lost)
        try:
            await self._commit(opening, session.resuming)
            while session.run.status is Status.RUNNING:
                if lost_hold and lost_hold.done():
                    raise lost_hold.exception() or StoreError("the hold on the run was lost")
                await runtime.work(session.claim(), lost_hold)
                for finished in runtime.finished:
                    if finished.interruption:
                        raise finished.interruption
                await self._commit()
        except ConflictError:
            raise  # someone else is writing this log
        except BaseException:
            await runtime.dismiss()
            if not (lost_hold and lost_hold.done()):
                await self._record_interruption()
            raise
        finally:
            await runtime.dismiss()

    async def _commit(self, first: Iterable[Input] = (), last: Inputs = tuple) -> None:
        """Commits the finished executions' reports, which stay in hand until they are durable."""
        batch = self._runtime.finished[:]

        def inputs() -> Iterator[Input]:
            yield from first
            for finished in batch:
                yield from self._session.hearing(finished.reports)
            yield from last()

        try:
            await self._runtime.offload(lambda: self._journal.commit(inputs))
        finally:
            self._journal.announce()
        del self._runtime.finished[: len(batch)]
        self._session.claimed.difference_update(finished.action for finished in batch)

    async def _record_interruption(self) -> None:
        session, journal = self._session, self._journal

        def unfinished(unwritten: int = 0) -> Iterable[Input]:
            return session.interrupting(session.at_work(), unwritten)

        try:
            try:
                await self._commit(last=unfinished)
            except StoreError:
                # A full disk may still take a short note, so that no attempt is spent on it. Not
                # twice in a row, or a store that never takes the result would lift the budget.
                if self._was_short_of_room or not (journal.unwritten and session.claimed):
                    raise
                self._runtime.finished.clear()
                await self._commit(last=lambda: unfinished(journal.unwritten))
        except StoreError as error:  # Keep the original exception; only log this one.
            logger.warning("could not record the interruption of %r: %s", journal.run_id, error)
