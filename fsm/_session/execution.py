"""An execution: one carrying-out of an action, by the handlers that the workflow has for it."""

import sys
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from attrs import define, evolve

from .. import _limits as limits
from .._classify import ErrorRule
from .._define.attempt import Attempt, running
from .._define.declaring import Handler
from .._define.ledger import Frame, Ledger, within
from .._define.notes import Save as Save
from .._define.parking import Parking
from .._define.returns import Shape
from .._define.waits import Unwinding
from .._define.workflow import Stage, Task, Workflow
from .._errors import StoreError
from .._machine.inputs import Failed, Interrupted, Queued, Report, Suspended, Waited
from .._machine.service import Service
from .._machine.state import Unit
from .._machine.vocabulary import Role
from .._procedures import Block, Need, Procedure
from .._results import ApprovalNeeded, AtLimit, OuterLimit, Waiting, is_pause
from .._services.permits import Permits
from .._services.queue import Waiter
from .actions import Action
from .interpret import CANCELLED, Overdue, as_verdict, interpret, passes_through

# Its result is what the handler returned or raised. It raises only if it is cancelled.
Call = Callable[[Handler, Attempt], Need]


@define
class Finished:
    """How an execution ended. The driver records the reports, then raises the `interruption`."""

    action: str
    reports: list[Report]
    interruption: BaseException | None = None


@define
class Execution:
    action: Action
    handlers: Sequence[Handler]
    rules: Sequence[ErrorRule]
    tasks: Mapping[str, Unit]
    returns: Shape | None
    since: float  # when the action was handed out
    service: Service | None = None  # that the handler needs a permit of
    permits: Permits | None = None
    waiter: Waiter | None = None  # of a wait that is spent in the queue for a service
    latest: float | None = None  # its end; with none, it is only a brief look
    patience: float = 5.0  # seconds that its effects have to end, if it is interrupted
    may_park: bool = False
    parked: Attempt | None = None  # of the handler that this work goes on from, if that was kept
    _is_stuck: bool = False  # it has been given up, and may still act

    @property
    def ledger(self) -> Ledger:
        assert self.action.attempt._ledger
        return self.action.attempt._ledger

    def perform(self, call: Call, now: Callable[[], float]) -> Procedure:
        """Calls the handlers, once their service gives a permit, and reports how that went."""
        permits, finished = self.permits, None
        try:
            if permits and self.service:
                finished = yield from self._queue(permits.begin(self.service))
            finished = finished or (yield from self._call_handlers(call, now))
            return finished
        finally:
            if permits and permits.has_news:
                try:
                    yield self._ending(permits, finished)
                except BaseException as interruption:
                    if finished is None:
                        raise
                    finished.interruption = interruption  # finished work is kept, even now

    def wait_for_permit(self) -> Procedure:
        """A brief look that finds no permit reports nothing, and the wait stays open."""
        assert self.waiter
        id = self.action.id
        try:
            is_over = (yield from self.waiter.wait(self.latest)) or self.latest is not None
        except StoreError as trouble:
            return Finished(id, [], trouble)
        return Finished(id, [Waited(id)] if is_over else [])

    def _queue(self, beginning: Procedure) -> Procedure:
        id = self.action.id
        try:
            holdup = yield from beginning
        except BaseException as interruption:  # no handler was called, so nothing is cut short
            return Finished(id, [Interrupted(id)], interruption)
        return Finished(id, [Queued(id, holdup)]) if holdup else None

    def _ending(self, permits: Permits, finished: Finished | None) -> Block:
        def end() -> None:
            if report := permits.end(self.service, finished.reports[-1] if finished else None):
                assert finished
                finished.reports[-1] = report

        return Block(end)

    def _call_handlers(self, call: Call, now: Callable[[], float]) -> Procedure:
        self.ledger.permits = self.permits
        self.ledger.parking = Parking() if self.may_park else None
        if (parked := self.parked) and parked._ledger and parked._ledger.go_on_as(self.ledger):
            parked.timeout = self.action.attempt.timeout
            self.action = evolve(self.action, attempt=parked)
        attempt, ledger, results = self.action.attempt, self.ledger, []
        for handler in self.handlers:
            given = _with_own_data(attempt) if self.handlers[1:] else attempt
            token = running.set(given)
            try:
                result = _unwound((yield from self._within_outer_limits(call(handler, given))))
            finally:
                running.reset(token)
            if ledger.under_way:
                result = yield from self.outlast(result)
            if self.action.role is Role.CHECK and isinstance(result, Exception):
                result = as_verdict(result, self.action, self.rules, now())
            results.append(result)
            if _is_cancellation(result):  # `call` would have raised one that the driver asked for
                ledger.closed = True
                failed = Failed(self.action.id, CANCELLED, cut_short=True)
                return Finished(self.action.id, [*attempt._notes.take(), failed], result)
            if isinstance(result, BaseException):
                return self.finish(result, now())
        return self.finish(results if self.action.role is Role.CHECK else results[0], now())

    def _within_outer_limits(self, calling: Need) -> Procedure:
        """To the run whose handler drives this one, each of its handlers is a call."""
        if self.ledger.outer is None or self.action.role in (Role.UNDO, Role.LOOKUP):
            return (yield calling)
        frame = Frame(self.ledger.outer)
        try:
            yield from self.ledger.admit(frame)
            self.ledger.check_outer_limits()
            with within(frame):
                return (yield calling)
        except (AtLimit, OuterLimit) as stop:
            return stop
        finally:
            self.ledger.release(frame)

    def outlast(self, result: Any) -> Procedure:
        """Waits for the calls that the handler has left under way, and gives what it amounts to."""
        ledger, for_effects, for_steps = self.ledger, limits.LATE_EFFECT, 0.0
        ledger.closed |= isinstance(result, BaseException)
        if isinstance(ledger.paused, Waiting) and not _is_interruption(result, ledger):
            for_steps = for_effects
        elif passes_through(result):
            for_effects = min(for_effects, self.patience)
        elif isinstance(result, Exception):
            # If a call has raised, they are its siblings in a `gather`, and were not given up.
            are_siblings = ledger.raised and not isinstance(result, Overdue)
            limit = min(for_effects, self.action.attempt.timeout or for_effects)
            for_steps = limit if are_siblings else limits.LATE_STEP
        self._is_stuck = yield from ledger.outlast(for_effects, for_steps)
        has_ended_well = isinstance(result, Waiting) or not isinstance(result, BaseException)
        return Overdue() if self._is_stuck and has_ended_well else result

    def finish(self, result: Any, now: float) -> Finished:
        action, ledger, notes = self.action, self.ledger, self.action.attempt._notes
        ledger.closed = True
        for shown in () if isinstance(result, Overdue) else list(ledger.shown):
            shown.close(result)
        if trouble := notes.trouble or (self.permits and self.permits.trouble):
            # The store failed, and not the work.
            reports = [*notes.take(), Interrupted(action.id, cut_short=True)]
            return Finished(action.id, reports, trouble)
        result = self._unswallowed(_unwound(result))
        if isinstance(result, Waiting) or not isinstance(result, BaseException):
            ledger.stream.end()
        if isinstance(result, Waiting):
            ledger.failures.log()
            waits = tuple(ledger.waits)
            if any(wait.call in ledger.unit.calls.woken for wait in waits):
                waits = ()  # a branch has yet to see its result, which a second one would replace
            suspended = Suspended(action.id, waits, ledger.finished)
            return Finished(action.id, [*notes.take(), suspended])
        if isinstance(result, ApprovalNeeded):
            ledger.failures.log()
        elif not passes_through(result):
            ledger.failures.end_with(result)
        report = interpret(
            action, result, tasks=self.tasks, rules=self.rules, returns=self.returns, now=now
        )
        if self._is_stuck and isinstance(report, Failed):
            reason = (
                f"{report.failure.reason}, and it was still at work {limits.LATE_EFFECT:g} s later"
            )
            report = evolve(report, failure=evolve(report.failure, reason=reason), stuck=True)
        interruption = result if passes_through(result) else None
        return Finished(action.id, [*notes.take(), report], interruption)

    def _unswallowed(self, result: Any) -> Any:
        """A doubt, a limit or a request for approval, whatever the handler made of it."""
        ledger, notes = self.ledger, self.action.attempt._notes
        if isinstance(result, OuterLimit) and notes.halt:
            return notes.halt  # the limit is this run's own
        if isinstance(result, Overdue) or _is_interruption(result, ledger):
            return result
        if ledger.doubts:
            notes.halt = None
            return next(iter(ledger.doubts.values()))
        if isinstance(ledger.paused or result, Waiting):  # any other stop goes first
            return ledger.asked or notes.halt or ledger.paused or result
        return ledger.paused or ledger.asked or result


def _is_interruption(result: Any, ledger: Ledger) -> bool:
    """Such as Ctrl-C, or a pause that did not come from a call which waits."""
    return passes_through(result) and not (ledger.waits and is_pause(result))


def _unwound(result: Any) -> Any:
    if isinstance(result, BaseExceptionGroup) and result.subgroup(Unwinding):
        return result.derive([_unwound(each) for each in result.exceptions])
    return result.__cause__ if isinstance(result, Unwinding) else result


def _is_cancellation(result: Any) -> bool:
    if isinstance(result, BaseExceptionGroup):
        return any(map(_is_cancellation, result.exceptions))
    asyncio = sys.modules.get("asyncio")  # if it was never imported, nothing can have raised one
    cancelled = asyncio is not None and isinstance(result, asyncio.CancelledError)
    return cancelled and not getattr(result, "asked_for", False)  # as a framework's own may be


def _with_own_data(attempt: Attempt) -> Attempt:
    """Checks share an action, but one must not see what another did to its data."""
    data = {
        name: deepcopy(getattr(attempt, name))
        for name in ("inputs", "needs", "output", "previous", "forks")
    }
    return evolve(attempt, **data)


def workflows_of(workflow: Workflow, unit: Unit) -> list[Workflow]:
    """The workflow that the unit is in, then those round it. Empty if `workflow` has none such."""
    if (parent := unit.run.parent) is None:
        return [workflow]
    child = getattr(definition_of(workflow, parent), "run", None)
    return [child, *workflows_of(workflow, parent)] if isinstance(child, Workflow) else []


def definition_of(workflow: Workflow, unit: Unit) -> Stage | Task | None:
    """An item is defined by its stage."""
    if unit.run.parent:
        child = getattr(definition_of(workflow, unit.run.parent), "run", None)
        if not isinstance(child, Workflow):
            return None
        workflow = child
    return workflow._units.get((unit.stage, None if unit.is_item else unit.task))


def handlers_of(defined: Stage | Task, unit: Unit) -> Sequence[Handler]:
    """Those that carry out the unit's open action."""
    handler: Any
    action = unit.action
    assert action
    match action.role:
        case Role.CHECK:
            return defined.verify
        case Role.RATE:
            handler = defined.rate
        case Role.WHEN | Role.EACH:
            handler = getattr(defined, action.role)
        case Role.WORK if not unit.fallback:
            handler = defined.run
        case Role.WORK:
            assert isinstance(defined, Stage)
            handler = next(f.run for f in defined.fallbacks if f.name == unit.fallback)
        case _:
            assert isinstance(defined, Stage)
            gates = defined.forks if action.role is Role.FORK else defined.reviews
            gate = next(gate for gate in gates if gate.name == action.gate)
            handler = getattr(gate, action.stand_in or "run")
    return () if handler is None else (handler,)
