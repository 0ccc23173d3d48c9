"""Whether an error came through a step or an effect, for the watchdog to judge it by."""

from collections.abc import Iterator
from traceback import walk_tb
from typing import Any

from .. import _classify, _clock as clock
from .._classify.evidence import chain
from .._machine.policy import TRANSIENT_KINDS
from .._machine.services import service_of
from .._results import StageError
from .attempt import Attempt
from .ledger import Ledger
from .step_call import StepCall
from .steps import Marked


def is_from_a_call(error: BaseException) -> bool:
    """Whether a step or an effect raised it, so that calling that again repeats nothing."""
    ledger = _ledger_of(None)
    if any(link is each for link in chain(error) for each in (ledger.raised if ledger else ())):
        return True
    # Outside a stage a step is an ordinary call, and only the traceback shows it.
    marked = (call for call in _passed(error, Marked.wrap) if isinstance(call, Marked))
    return next((call.sort == "a step" for call in marked), False)


def outage(attempt: Attempt | None, error: BaseException) -> StageError | None:
    """If waiting for a service that the stage or the step `uses` may cure it: what to raise."""
    ledger = _ledger_of(attempt)
    uses = (call.uses for call in _passed(error, StepCall.result))
    if not (ledger and (service_of(ledger.unit) or any(uses))):
        return None
    rules = ledger.permits.rules if ledger.permits else ()
    failure = _classify.classify(error, rules=rules, now=clock.now())
    waiting = StageError(failure.kind, failure.reason, retry_after=failure.retry_after)
    return waiting if failure.kind in TRANSIENT_KINDS else None


def _ledger_of(attempt: Attempt | None) -> Ledger | None:
    ledger = attempt._ledger if (attempt := attempt or Attempt.current()) else None
    return ledger if ledger and ledger.is_recording else None


def _passed(error: BaseException, function: Any) -> Iterator[Any]:
    """The object of each call of this method that the error came through, outermost first."""
    for link in chain(error):
        for frame, _ in walk_tb(link.__traceback__):
            if frame.f_code.co_qualname.startswith(function.__qualname__):
                yield frame.f_locals.get("self")
