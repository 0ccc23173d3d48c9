"""Whether a tool call that was cut off may be made again, and what a stage does if it may not."""

from collections.abc import Iterator
from traceback import walk_tb
from typing import Any, cast

from .. import _classify, _clock as clock
from .._define.ledger import Ledger
from .._define.steps import Durable
from .._machine.inputs import EffectBegun
from .._machine.policy import BLIPS
from .._machine.services import service_of
from .._results import Halt, StageError
from .advice import Call
from .values import brief

_LONGEST_CHAIN = 10


def was_cut_off(error: object) -> bool:
    """Also of a 5xx that names a wait or another cause. A tool's own `StageError` is left alone."""
    is_foreign = isinstance(error, Exception) and not isinstance(error, StageError)
    return is_foreign and _classify.was_cut_off(cast(Exception, error))


def is_safe(error: object, ledger: Ledger | None) -> bool:
    """Whether the error shows a step, a request that only read, or one that was never sent."""
    if not isinstance(error, BaseException):
        return False  # words prove nothing
    raised = ledger.raised if ledger else []  # by calls that keep themselves from being repeated
    if any(link is each for link in _causes(error) for each in raised) or _is_a_steps(error):
        return True
    return _classify.only_read(error) or _classify.did_nothing(error)


def _causes(error: BaseException) -> Iterator[BaseException]:
    link: BaseException | None = error
    for _ in range(_LONGEST_CHAIN):
        if link is None:
            return
        yield link
        link = link.__cause__


def _passed(error: BaseException, variable: str, function: Any) -> Iterator[Any]:
    """A variable of each call of this function that the error came through, outermost first."""
    for link in _causes(error):
        for frame, _ in walk_tb(link.__traceback__):
            if frame.f_code.co_qualname.startswith(function.__qualname__):
                yield frame.f_locals.get(variable)


def _is_a_steps(error: BaseException) -> bool:
    """Outside a stage a step is an ordinary call, and only the traceback shows it."""
    return next((call.sort == "a step" for call in _passed(error, "self", Durable.wrap)), False)


def outage(error: BaseException, ledger: Ledger | None) -> StageError | None:
    """The failure with which a stage or a step that uses a service waits for it."""
    if not (ledger and (service_of(ledger.unit) or any(_passed(error, "uses", Ledger.stepping)))):
        return None
    rules = ledger.turns.rules if ledger.turns else ()
    failure = _classify.classify(error, rules=rules, now=clock.now())
    waiting = StageError(failure.kind, failure.reason, retry_after=failure.retry_after)
    return waiting if failure.kind in BLIPS else None


def leave_in_doubt(ledger: Ledger, call: Call, halt: Halt) -> None:
    """Logs a call that has no record as an open one, so that a person is asked about it."""
    name = brief(call.tool)[:100]
    summary = f"{name}({brief(call.arguments)})"[:200]
    begun = EffectBegun(ledger.notes.action, call.id, name, summary, unmarked=True)
    ledger.notes.unsaved.append(begun)
    ledger.doubts[call.id] = halt
