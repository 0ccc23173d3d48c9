"""Making one call of a step: its recorded result if the log has one, and otherwise a new one."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from attrs import define, evolve

from .. import _classify, _clock as clock
from .._errors import StoreError
from .._machine.inputs import Stepped
from .._machine.policy import TRANSIENT_KINDS
from .._machine.service import Service
from .._procedures import Procedure
from .._values import copy, to_data
from .ledger import Frame, Ledger
from .recording import Compared

logger = logging.getLogger("fsm")


class Unrecorded(Exception):
    """Raise it within a `Recorder`'s step to give a result that is not to be recorded."""

    def __init__(self, result: Any) -> None:
        self.result = result


@define
class StepCall:
    ledger: Ledger
    name: str
    identity: Any
    keep: Callable[[Any], Any]
    restore: Callable[[Any], Any]
    arguments: dict[str, Any] | None = None  # for the log to show
    # By `@fsm.step`. Its result must be recorded, and is given back as it would be later.
    is_marked: bool = False
    uses: Service | None = None
    # For a rerun.
    compared: Compared | None = None
    always_runs: bool = False
    _began: float | None = None  # when its own code was called

    def result(self, run: Callable[[], Any]) -> Procedure:
        ledger, name, arguments = self.ledger, self.name, self.arguments
        call = ledger.ids.new(ledger.digest(name, self.identity))
        if ledger.shown and self.is_marked:
            ledger.match_shown(call, name, arguments or {})
        frame = Frame(ledger, call, call)
        if ledger.recording and not (self.always_runs or call in ledger.unit.calls.steps):
            ledger.check_not_denied(frame)
            ledger.check_may_go_on(call)
            with ledger.raising_again(call):
                ledger.recording.step(call, name, self.identity, arguments, self.compared)
        if ledger.unit.has_calls and call in ledger.unit.calls.steps:
            return self.restore(ledger.reuse(call))
        ledger.check_not_denied(frame)
        if ledger.shown and ledger.pass_over_answers():
            yield ledger.save()

        # Before the call, which may change its arguments.
        step = Stepped(ledger.notes.action, call, name, asked=ledger.asking.of(name, arguments))
        with ledger.tracking(frame):
            try:
                result = yield from self._with_permit(frame, self._make(frame, run))
                data = yield from self._record(frame, step, result)
            except Exception as error:
                if self._is_worth_logging(error):
                    failed = self._ended(frame, step, error=frame.described(error))
                    ledger.notes.unsaved.append(failed)
                raise
        return self.restore(copy(data)) if self.is_marked else result

    def _with_permit(self, frame: Frame, making: Procedure) -> Procedure:
        permits, check = self.ledger.permits, partial(self.ledger.check_may_go_on, frame.call)
        if permits and self.uses:
            return permits.for_step(self.uses, frame.call.partition(".")[0], making, check)
        if permits and permits.spare:
            return permits.under_handlers_permit(self.name, making)
        return making

    def _make(self, frame: Frame, run: Callable[[], Any]) -> Procedure:
        yield from self.ledger.admit(frame)
        self._began = clock.now()
        return (yield from self.ledger.make(frame, run))

    def _record(self, frame: Frame, step: Stepped, result: Any) -> Procedure:
        """Gives the result's data."""
        ledger = self.ledger
        try:
            data = to_data(self.keep(result), f"the result of {self.name}")
        except (TypeError, ValueError) as error:
            if self.is_marked:
                raise
            logger.warning("%s is not recorded, and may run again: %s", self.name, error)
            return (yield ledger.save())
        position = ledger.finish(step.call, tuple(frame.inner))
        emitted = ledger.stream.within(frame)
        step = self._ended(frame, step, value=data, position=position, emitted=emitted)
        if frame.is_saved_later:
            ledger.notes.unsaved.append(step)
        else:
            yield ledger.save(step)
        return data

    def _ended(self, frame: Frame, step: Stepped, **outcome: Any) -> Stepped:
        seconds = round(max(clock.now() - (self._began or 0), 0), 3)
        action, inner = self.ledger.notes.action, tuple(frame.inner)
        return evolve(step, action=action, inner=inner, seconds=seconds, **outcome)

    def _is_worth_logging(self, error: Exception) -> bool:
        """An outage may fail a step for hours, and the log already has it once."""
        if self._began is None or isinstance(error, Unrecorded | StoreError):
            return False
        return not (self.ledger.unit.held and _classify.classify(error).kind in TRANSIENT_KINDS)
