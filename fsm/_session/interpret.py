"""From what a handler returned or raised, to an input for the machine."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import evolve

from .. import _arguments as check
from .._classify import ErrorRule, clean
from .._define.returns import Shape
from .._errors import DefinitionError
from .._limits import MAX_REASON, MAX_STAGES
from .._machine import inputs
from .._machine.failure import Failure
from .._machine.inputs import Judgement, Rating, Report
from .._machine.vocabulary import Kind, Role
from .._results import ApprovalNeeded, AtLimit, Halt, Output, Stuck, Verdict, is_pause
from .._values import Misfit, NotData, OverLimit, to_data
from .actions import Action
from .errors import BAD_OUTPUT, failure_of, is_about

CRASH = Failure(Kind.TRANSIENT, "its process died before it reported", "crash")
CANCELLED = Failure(Kind.TRANSIENT, "something that it awaited was cancelled", "cancelled")

_ERRORS = BaseException, Failure


class Overdue(Exception):
    """Stands for the result of a call that ran past its timeout."""


def passes_through(result: Any) -> bool:
    """Ctrl-C, SIGTERM, cancellation and pauses are not failures."""
    if not isinstance(result, BaseException):
        return False
    return not isinstance(result, Exception) or is_pause(result)


def overdue(action: str, timeout: float | None) -> Report:
    reason = f"it ran past its timeout of {timeout:g}s" if timeout else "it ran past its timeout"
    failure = Failure(Kind.TRANSIENT, reason, "timeout")
    return inputs.Failed(action, failure, cut_short=True, timed_out=True)


def interpret(
    action: Action,
    result: Any,
    *,
    tasks: Mapping[str, Any],
    rules: Sequence[ErrorRule],
    returns: Shape | None,
    now: float,
) -> Report:
    """For checks, `result` has one item for each; an exception among them breaks the gate."""
    results = result if action.role is Role.CHECK and isinstance(result, list | tuple) else [result]
    if action.role is Role.CHECK and len(results) == len(action.gates):
        results = [as_verdict(item, action, rules, now) for item in results]
    error = next((item for item in results if isinstance(item, _ERRORS)), None)
    if error is not None and passes_through(error):
        return inputs.Interrupted(action.id, cut_short=not is_pause(error))  # type: ignore[arg-type]
    if (error := action.attempt._notes.halt or error) is not None:
        return _error(action, error, rules, now)
    try:
        report = _result(action, results, tasks)
        return (
            _fitted(report, returns) if returns and isinstance(report, inputs.Produced) else report
        )
    except DefinitionError as nonsense:
        return inputs.Failed(action.id, _nonsense(action, nonsense))
    except Exception as unreadable:  # the value's own code raised, in a serialiser for instance
        return _error(action, unreadable, rules, now)


def as_verdict(result: Any, action: Action, rules: Sequence[ErrorRule], now: float) -> Any:
    """A check that cannot parse the output has rejected it. Any other result stays as it is."""
    if not isinstance(result, Exception) or not is_about(result, action.attempt.output):
        return result
    failure = failure_of(result, rules, now)
    return Verdict(False, failure.reason) if failure.rule == BAD_OUTPUT else result


def _fitted(report: inputs.Produced, returns: Shape) -> Report:
    try:
        return evolve(report, value=returns.fit(report.value))
    except Misfit as misfit:
        return evolve(report, invalid=clean(str(misfit)))


def _nonsense(action: Action, error: DefinitionError) -> Failure:
    reason = clean(str(error))
    if isinstance(error, OverLimit):
        return Failure(Kind.RESOURCE, reason, "over_limit")
    if action.role is Role.WORK:
        return Failure(Kind.UNKNOWN, reason, "not_json")
    return Failure(Kind.LOGIC, reason, "nonsense")


def _error(action: Action, error: Any, rules: Sequence[ErrorRule], now: float) -> Report:
    try:
        match error:
            case Failure():
                kind = check.member(error.kind, Kind, "a failure's kind")
                failure = Failure(kind, clean(error.reason), error.rule, error.retry_after)
                return inputs.Failed(action.id, failure)
            case Overdue():
                return overdue(action.id, action.attempt.timeout)
            case ApprovalNeeded() if action.role is Role.WORK:
                data = to_data(error.data, "the data of ApprovalNeeded")
                return inputs.Asked(action.id, clean(str(error)), data, error.call, error.evidence)
            case ApprovalNeeded():
                failure = Failure(Kind.APPROVAL_BLOCKED, clean(str(error)), "approval_needed")
                return inputs.Failed(action.id, failure)
            case AtLimit():
                failure = Failure(error.kind, error.reason, "spending_limit")
                return inputs.Failed(action.id, failure, at_limit=True)
            case Stuck():
                failure = Failure(error.kind, clean(error.reason), "in_doubt")
                return inputs.Failed(action.id, failure, halted=True, stuck=True)
            case Halt():
                failure = Failure(error.kind, clean(error.reason), "watchdog")
                evidence = to_data(error.evidence, "the evidence")
                return inputs.Failed(action.id, failure, halted=True, evidence=evidence)
    except NotData as nonsense:
        return inputs.Failed(action.id, _nonsense(action, nonsense))
    return inputs.Failed(action.id, failure_of(error, rules, now))


def _result(action: Action, results: Sequence[Any], tasks: Mapping[str, Any]) -> Report:
    match action.role, results:
        case Role.WAIT, _:
            return inputs.Waited(action.id)
        case Role.UNDO | Role.LOOKUP, _:
            return inputs.Produced(action.id)
        case Role.WHEN, [answer]:
            if not isinstance(wanted := Verdict(answer).passed, bool):
                raise DefinitionError(f"`when` must give true or false, not {answer!r:.60}")
            return inputs.Produced(action.id, wanted)
        case Role.EACH, [items]:
            return inputs.Produced(action.id, _items(items))
        case Role.CHECK, _:
            if len(results) != len(action.gates):
                raise DefinitionError(f"{len(action.gates)} checks gave {len(results)} verdicts")
            pairs = zip(action.gates, results, strict=True)
            return inputs.Checked(action.id, tuple(_judgement(*pair, tasks) for pair in pairs))
        case Role.REVIEW, [verdict]:
            return inputs.Reviewed(action.id, _judgement(action.gates[0], verdict, tasks))
        case Role.RATE, [Rating(f, c, l)]:
            return inputs.Rated(action.id, Rating(_score(f, "F"), _score(c, "C"), _score(l, "L")))
        case Role.RATE, [other]:
            raise DefinitionError(f"the rater answered {other!r:.60}, not a Rating")
        case _, [Output(value=value, stage=stage)]:
            return inputs.Produced(
                action.id, to_data(value, "the result", untyped=True), str(stage)[:MAX_REASON]
            )
    return inputs.Produced(action.id, to_data(results[0], "the result", untyped=True))


def _items(items: Any) -> Any:
    if not isinstance(items, list | tuple | range):
        raise DefinitionError(f"`each` must give a list, not {type(items).__name__}: {items!r:.60}")
    if items[MAX_STAGES:]:
        raise OverLimit(f"`each` gave {len(items):,} items; the limit is {MAX_STAGES:,}")
    return to_data(list(items), "the list from `each`")


def _score(value: Any, what: str) -> int:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return check.whole(whole, what, 0, 100)


def _judgement(gate: str, verdict: Any, tasks: Mapping[str, Any]) -> Judgement:
    if isinstance(verdict, bool):
        return Judgement(gate, verdict)
    if not isinstance(verdict, Verdict):
        raise DefinitionError(f"{gate} answered {verdict!r:.60}, not a Verdict or a bool")
    for task in verdict.tasks:
        if not isinstance(task, str) or task not in tasks:
            raise DefinitionError(f"{gate} named {task!r:.60}, which is not a task of this stage")
    return Judgement(
        gate,
        check.flag(verdict.passed, f"passed, from {gate},"),
        clean(str(verdict.reason or "")),
        check.flag(verdict.marginal, f"marginal, from {gate},"),
        check.member(verdict.kind, Kind, f"the kind from {gate}"),
        None if verdict.score is None else _score(verdict.score, f"the score from {gate}"),
        tuple(map(str, verdict.tasks)),
    )


def run_inputs(given: Any) -> dict[str, Any] | None:
    data = to_data(given, "inputs")
    if data is not None and not isinstance(data, dict):
        raise DefinitionError(f"inputs must map names to values, not {given!r:.60}")
    return data
