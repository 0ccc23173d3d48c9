"""The loop of `run` and `arun`: commit what is known, carry out what is open, and again.

It is a coroutine over a `Runtime`. Under `arun` the runtime really awaits. Under `run` it blocks
and never yields, so the same code runs to its end with no event loop.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any, Protocol

from .. import _clock as clock, _limits as limits
from .._define.workflow import Workflow
from .._errors import ConflictError, RefusedError, StoreError
from .._log.repository import Repository
from .._machine.activity import notice_due
from .._machine.inputs import Input, Report
from .._machine.service import Held
from .._machine.vocabulary import Role, Status
from .._session.execution import Execution, Finished
from .._views.state import RunState, state_of
from .._views.transitions import logger
from .aborts import Watch, withdraw
from .journal import Inputs, Journal


class Runtime(Protocol):
    finished: list[Finished]  # executions add themselves here as they end

    async def offload(self, blocking: Callable[[], object]) -> None:
        """Runs store work to its end, even if interrupted."""

    async def work(self, executions: Sequence[Execution], watch: Watch | None = None) -> None:
        """Starts these, and returns once `finished` is not empty or the alarm rings."""

    async def dismiss(self) -> None:
        """Interrupts the executions that are under way."""

    async def tell(self, workflow: Workflow, store: Repository, run_id: str) -> None:
        """Sends the notifications that are due."""


class Driver:
    """Stays with a run until it is done or rests."""

    def __init__(self, journal: Journal, runtime: Runtime) -> None:
        self._journal, self._session, self._runtime = journal, journal.session, runtime
        self._watch = Watch(journal.store, journal.run_id)
        self._was_short_of_room = False
        self._executions: dict[str, Execution] = {}  # those under way, by action

    async def drive(self, inputs: Any) -> RunState:
        session, held, refusal = self._session, ExitStack(), None
        try:
            await self._runtime.offload(lambda: self._take_hold(held))
            try:
                opening = self._opening(inputs)
            except RefusedError as error:
                refusal = error
                await self._commit(last=lambda: session.mismatching(clock.current.now()))
            else:
                await self._work(*opening)
            state, owes_notice = state_of(session.run), notice_due(session.run) is not None
        finally:
            await self._runtime.offload(held.close)
        if owes_notice:
            await self._runtime.tell(session.workflow, self._journal.store, session.run_id)
        if refusal:
            raise refusal
        return state

    def _take_hold(self, held: ExitStack) -> None:
        journal, session = self._journal, self._session
        held.enter_context(journal.hold())
        held.enter_context(self._watch)
        held.callback(journal.services.give_back)
        if journal.lost_hold:
            journal.lost_hold.add_done_callback(self._watch.ring)
        if session.exists and session.run.status is Status.RUNNING:
            self._watch.look()
        if session.exists and (size := session.run.unwritten):
            self._was_short_of_room = True
            journal.store.require_room(size)

    def _opening(self, inputs: Any) -> tuple[Iterable[Input], Sequence[Report]]:
        return self._session.opening(inputs), self._session.taking_over(clock.current.now())

    async def _work(self, opening: Iterable[Input], lost: Sequence[Report]) -> None:
        session, runtime, lost_hold = self._session, self._runtime, self._journal.lost_hold
        runtime.finished += (Finished(report.action, [report]) for report in lost)
        try:
            await self._commit(opening, session.resuming)
            while session.run.status is Status.RUNNING:
                if self._watch.alarm.done():
                    self._watch.alarm = Future()  # before we look at why, or a ring could be missed
                if lost_hold and lost_hold.done():
                    raise lost_hold.exception() or StoreError("the hold on the run was lost")
                if self._watch.request:
                    await self._abort()
                    continue
                if (executions := await self._due()) is None:
                    break
                self._executions |= {each.action.id: each for each in executions}
                await runtime.work(executions, self._watch)
                for finished in runtime.finished:
                    if finished.interruption:
                        raise finished.interruption
                await self._commit(last=self._waking)
            if self._watch.request:
                await self._abort()
        except ConflictError:
            raise  # someone else is writing this log
        except BaseException:
            await runtime.dismiss()
            if not (lost_hold and lost_hold.done()):
                await self._record_interruption()
            raise
        finally:
            await runtime.dismiss()

    def _waking(self) -> Iterator[Report]:
        return self._session.hearing(self._session.waking(clock.current.now()))

    async def _due(self) -> Sequence[Execution] | None:
        """What to begin now, or `None` to leave the run."""
        executions, run, services = self._session.claim(), self._session.run, self._journal.services
        for wait in executions:
            unit = run.open[wait.action.id]
            if (held := unit.held) and wait.action.role is Role.WAIT and wait.action.gates:
                wait.place = services.line_up(unit, held.service)
                wait.latest = None if self._looks_briefly(wait, held) else held.latest
        if len(services.places) > len(run.open) - run.at_work:
            await self._runtime.offload(lambda: services.give_back(but_for=run.open.values()))
        return executions

    def _looks_briefly(self, wait: Execution, held: Held) -> bool:
        """Whether a wait for a service is only to see if there is a turn now."""
        return False

    async def _abort(self) -> None:
        """Stops the work, and records the abort that was asked for. Undos may follow."""
        session, watch = self._session, self._watch

        def aborting() -> Iterator[Input]:
            yield from session.interrupting(session.at_work())
            with suppress(RefusedError):  # it has ended meanwhile
                assert answer
                session.check(answer)
                yield answer
            yield from session.resuming()

        stage = session.run.current
        if (answer := watch.answer_for(session.run)) and stage and not stage.aborting:
            for execution in self._executions.values():  # what ends in time can be undone
                execution.patience = limits.LATE_EFFECT
            await self._runtime.dismiss()
            await self._commit(last=aborting)
            session.claimed.clear()
        await self._runtime.offload(lambda: withdraw(watch.store, watch.run_id))
        watch.request = None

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
        for finished in batch:
            self._session.claimed.discard(finished.action)
            self._executions.pop(finished.action, None)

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
