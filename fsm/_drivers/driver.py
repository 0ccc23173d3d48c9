"""The loop of `run` and `arun`: commit what is known, carry out what is open, and again."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any

from .. import _clock as clock, _limits as limits
from .._errors import ConflictError, RefusedError, RunBusyError, StoreError
from .._machine.inputs import Input, Report
from .._machine.service import Held
from .._machine.vocabulary import Role, Status
from .._procedures import Procedure, naps
from .._session.execution import Execution, Finished
from .._views.state import state_of
from .._views.transitions import logger
from .executor import Executor
from .journal import Inputs, Journal
from .notifying import notifying
from .requests import Watch, sending, withdraw_abort

_LONG = 60.0  # seconds after which it looks at the clock again, in case the machine has slept
_SENDER = 5.0  # seconds that it waits for senders to let go of the run


class Driver:
    """Holds a run, and stays with it until it is done or rests."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._session, self._block = journal, journal.session, journal.block
        self._executor = Executor()
        self._watch = Watch(journal.store, journal.run_id, journal.take)
        self._was_short_of_room = False
        self._executions: dict[str, Execution] = {}  # those under way, by action

    def drive(self, inputs: Any) -> Procedure:
        """Gives the run's state."""
        session, held, refusal = self._session, ExitStack(), None
        try:
            yield self._block(lambda: self._take_hold(held))
            try:
                opening = self._opening(inputs)
            except RefusedError as error:
                refusal = error
                yield from self._commit(last=lambda: session.mismatching(clock.now()))
            else:
                yield from self._work(*opening)
            state, notices = state_of(session.run), notifying(self._journal)
        finally:
            self._leave()
            yield self._block(held.close)
        if notices:
            yield from self._notify(notices)
        if refusal:
            raise refusal
        return state

    def _notify(self, notices: Procedure) -> Procedure:
        return notices

    def _leave(self) -> None:
        self._session.unpark()

    def _hold(self, held: ExitStack) -> None:
        """A request's sender holds the run for a moment, and may let go just before we look."""
        journal, misses, pauses = self._journal, 0, naps(_SENDER)
        while True:
            try:
                held.enter_context(journal.hold())
                return
            except RunBusyError:
                misses += not journal.store.is_held(sending(journal.run_id))
                if misses > 2 or (pause := next(pauses, None)) is None:
                    raise
            pause.blocking()

    def _take_hold(self, held: ExitStack) -> None:
        journal, session = self._journal, self._session
        self._hold(held)
        held.enter_context(self._watch)
        held.callback(journal.services.give_back)
        if journal.lost_hold:
            journal.lost_hold.add_done_callback(self._watch.ring)
        if session.exists and session.run.status is Status.RUNNING:
            self._watch.read(journal.store.shared_records())
        if session.exists and (size := session.run.unwritten):
            self._was_short_of_room = True
            journal.store.require_room(size)

    def _opening(self, inputs: Any) -> tuple[Iterable[Input], Sequence[Report]]:
        return self._session.opening(inputs), self._session.taking_over(clock.now())

    def _work(self, opening: Iterable[Input], lost: Sequence[Report]) -> Procedure:
        session, executor, lost_hold = self._session, self._executor, self._journal.lost_hold
        executor.finished += (Finished(report.action, [report]) for report in lost)
        try:
            yield from self._commit(opening, session.resuming)
            while True:
                if self._watch.alarm.done():
                    self._watch.alarm = Future()  # before we look at why, or a ring could be missed
                if lost_hold and lost_hold.done() and session.run.status is Status.RUNNING:
                    raise lost_hold.exception() or StoreError("the hold on the run was lost")
                yield from self._take_requests()
                if session.run.status is not Status.RUNNING:
                    break
                if (executions := (yield from self._due())) is None:
                    break
                self._executions |= {each.action.id: each for each in executions}
                yield executor.work(executions, self._watch, self._time_to_wake())
                for finished in executor.finished:
                    if finished.interruption:
                        raise finished.interruption
                yield from self._commit(last=self._waking)
        except ConflictError:
            raise  # someone else is writing this log
        except BaseException:
            yield from executor.interrupt()
            if not (lost_hold and lost_hold.done()):
                yield from self._record_interruption()
            raise
        finally:
            yield from executor.interrupt()

    def _time_to_wake(self) -> float | None:
        """Until the first wait for a call ends. A fake clock jumps, but not under other work."""
        run, now = self._session.run, clock.now()
        if not run.awaiting:
            return None
        ends = (unit.action.until for unit in list(run.awaiting) if unit.action)
        if (first := min((end for end in ends if end is not None), default=None)) is None:
            return _LONG
        is_alone = len(run.awaiting) == len(run.open) and not self._executor.finished
        return min(clock.current.time_to(first, now) if is_alone else max(first - now, 0), _LONG)

    def _waking(self) -> Iterator[Report]:
        return self._session.hearing(self._session.waking(clock.now()))

    def _due(self) -> Procedure:
        """Gives the executions to begin now, or `None` to leave the run."""
        executions, run, services = self._session.claim(), self._session.run, self._journal.services
        for wait in executions:
            unit = run.open[wait.action.id]
            if (held := unit.held) and wait.action.role is Role.WAIT and wait.action.gates:
                wait.waiter = services.enqueue(unit, held.service)
                wait.latest = None if self._looks_briefly(wait, held) else held.latest
        if len(services.waiters) > len(run.open) - run.at_work:
            yield self._block(lambda: services.give_back(but_for=run.open.values()))
        return executions

    def _looks_briefly(self, wait: Execution, held: Held) -> bool:
        """Whether a wait for a service is only to see if there is a permit now."""
        return False

    def _take_requests(self) -> Procedure:
        """Goes on after an answer. For an abort, stops the work and records it, before undos."""
        session, watch = self._session, self._watch
        if session.run.paused:
            yield from self._commit(last=session.resuming)
        if not watch.abort:
            return

        def aborting() -> Iterator[Input]:
            yield from session.interrupting(session.at_work())
            with suppress(RefusedError):  # it has ended meanwhile
                assert answer
                session.check(answer)
                yield answer
            yield from session.resuming()

        stage = session.run.current
        if (answer := watch.abort_of(session.run)) and stage and not stage.aborting:
            for execution in self._executions.values():  # what ends in time can be undone
                execution.patience = limits.LATE_EFFECT
            yield from self._executor.interrupt()
            yield from self._commit(last=aborting)
            session.claimed.clear()
        yield self._block(lambda: withdraw_abort(watch.store, watch.run_id))
        watch.abort = None

    def _commit(self, first: Iterable[Input] = (), last: Inputs = tuple) -> Procedure:
        """Commits the finished executions' reports, which stay in hand until they are durable."""
        batch = self._executor.finished[:]

        def inputs() -> Iterator[Input]:
            yield from first
            for finished in batch:
                yield from self._session.hearing(finished.reports)
            yield from last()

        try:
            yield self._block(lambda: self._journal.commit(inputs))
        finally:
            self._journal.announce()
        del self._executor.finished[: len(batch)]
        for finished in batch:
            self._session.claimed.discard(finished.action)
            if execution := self._executions.pop(finished.action, None):
                self._session.keep_parked(execution)

    def _record_interruption(self) -> Procedure:
        session, journal = self._session, self._journal

        def unfinished(unwritten: int = 0) -> Iterable[Input]:
            return session.interrupting(session.handlers_at_work(), unwritten)

        try:
            try:
                yield from self._commit(last=unfinished)
            except StoreError:
                # A full disk may still take a short note, so that no attempt is spent on it. Not
                # twice in a row, or a store that never takes the result would lift the budget.
                if self._was_short_of_room or not (journal.unwritten and session.claimed):
                    raise
                self._executor.finished.clear()
                yield from self._commit(last=lambda: unfinished(journal.unwritten))
        except StoreError as error:  # Keep the original exception; only log this one.
            logger.warning("could not record the interruption of %r: %s", journal.run_id, error)
