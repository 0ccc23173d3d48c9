"""What a handler may return or raise."""

from contextvars import ContextVar
from inspect import isawaitable
from typing import Any

from attrs import field, frozen

from . import _arguments as check
from ._libraries import classes
from ._machine.vocabulary import Kind

# The `Attempt` of the handler that this code is called from.
running: ContextVar[Any] = ContextVar("fsm_attempt", default=None)

_HOST_PAUSES = {"langgraph.errors": "GraphBubbleUp"}


def _truth(passed: Any) -> Any:
    """A match or a count will do. "false" or a forgotten `await` stays, to break the gate."""
    always_true = (isinstance(passed, str | bytes) and passed) or isawaitable(passed)
    return passed if always_true else bool(passed)


@frozen
class Verdict:
    """A check's or review's judgement. A `marginal` failure is revised and spends no attempt.

    `passed` may be anything with a truth value, such as a match. A non-empty string is refused,
    so "false" cannot pass by accident. `kind` picks the recipe for a failure, `score` is from 0 to
    100, and `tasks` names those of a team that are sent back.
    """

    passed: bool = field(converter=_truth)
    reason: str = ""
    marginal: bool = field(default=False, kw_only=True)
    kind: Kind | str = field(default=Kind.LOGIC, kw_only=True)
    score: int | None = field(default=None, kw_only=True)
    tasks: tuple[str, ...] = field(default=(), kw_only=True, converter=check.several)

    def __bool__(self) -> bool:
        return self.passed is True


@frozen
class Output:
    """A result that says which stage it is for. The wrong stage aborts the run."""

    value: Any
    stage: str = field(kw_only=True)


class StageError(Exception):
    """Raise it from a handler to classify a failure yourself."""

    def __init__(self, kind: Kind | str, reason: str, *, retry_after: float | None = None) -> None:
        super().__init__(kind, reason)
        self.kind = check.member(kind, Kind, "a StageError's kind")
        self.reason = str(reason)
        self.retry_after = (
            None if retry_after is None else check.seconds(retry_after, "retry_after")
        )

    def __str__(self) -> str:
        return self.reason


class Halt(StageError):
    """A failure whose kind is already at its retry limit, with evidence for the escalation."""

    def __init__(self, kind: Kind | str, reason: str, evidence: Any = None) -> None:
        super().__init__(kind, reason)
        self.evidence = evidence


class AtLimit(Halt):
    """A spending limit keeps a step from beginning."""


class Stuck(Halt):
    """An open effect cannot be settled without a person."""


class Denied(StageError):
    """A person has answered `deny` to this call, which was not made. `note` is what they said."""

    def __init__(self, note: str = "") -> None:
        super().__init__(Kind.PERMISSION, "a person denied this call" + (note and f": {note}"))
        self.note, self.args = note, (note,)


class ApprovalNeeded(Exception):
    """Raise it from work that must ask a person before it goes on.

    The run escalates. After `approve`, the same attempt is handed out again, with `data` (JSON
    data that says where the work stood) as `attempt.approved`. If a step or an effect raises it,
    only that call is approved, or denied. Catching it does not keep the run from asking.
    """

    def __init__(self, reason: str, data: Any = True) -> None:
        super().__init__(reason)
        self.data, self.call = data, ""
        self.evidence: Any = None
        if (attempt := running.get()) and attempt._ledger:
            attempt._ledger.ask(self)


class Pause(Exception):
    """Raise it to leave `run` at no cost. The next `run` hands out the same attempt again."""


class OuterLimit(Pause):
    """The run whose handler drives this one has reached a spending limit."""


class Waiting(Pause):
    """A call has no result yet, so its handler ends here."""

    def __str__(self) -> str:
        return "the stage waits, and its handler will be called again: do not catch this"


def is_pause(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_pause, error.exceptions))
    return isinstance(error, (Pause, *classes(_HOST_PAUSES)))
