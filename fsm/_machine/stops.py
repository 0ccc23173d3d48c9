"""The changes of rules that end in BLOCKED or ESCALATED: each says who is needed, and why."""

from collections.abc import Callable
from typing import Any

from attrs import evolve

from . import queries
from .changes import restore_first_output
from .inputs import Asked, Failed, Mismatched, Produced
from .policy import PROTECTED
from .spending import limit_reached
from .state import Cause, Changes, Due, Stop
from .turn import Turn
from .vocabulary import Kind, Recipient, Signal, State

Change = Callable[[Turn], Changes]


def _id(turn: Turn) -> str:
    return f"e{turn.run.version}"


def new_stop(
    turn: Turn, kind: Kind, signal: Signal, to: Recipient, reason: str, **more: Any
) -> Changes:
    unit = turn.unit
    stop = Stop(
        _id(turn), turn.rule, unit.state, State(turn.state), kind, signal, to, reason, **more
    )
    if kind in PROTECTED or stop.cause is not Cause.FAILURE or not unit.plan.idempotent:
        stop = evolve(stop, protected=True)
    gave_up = unit.gave_up or not stop.protected
    return {"stop": stop, "action": None, "outcome": None, "gave_up": gave_up}


def because_of_failure(
    signal: Signal | None = None, to: Recipient | None = None, **more: Any
) -> Change:
    """Stops with the turn's failure. What is not given comes from the kind's recipe."""

    def change(turn: Turn) -> Changes:
        failure, recipe = turn.fault, turn.recipe
        evidence = turn.input.evidence if isinstance(turn.input, Failed) else None
        needed = signal or recipe.signal, to or recipe.to
        return new_stop(turn, failure.kind, *needed, failure.reason, evidence=evidence, **more)

    return change


def review_budget(turn: Turn) -> Changes:
    to = Recipient.ORCHESTRATOR if turn.unit.tasks else Recipient.TEAM_LEAD
    return because_of_failure(Signal.BUDGET_EXHAUSTED, to)(turn)


def no_attempt(turn: Turn) -> Changes:
    last = turn.unit.history[-1]
    return new_stop(turn, last.kind, Signal.ATTEMPTS_EXHAUSTED, Recipient.TEAM_LEAD, last.reason)


def approval(reason: str, evidence: Any = None) -> Change:
    needed = Signal.APPROVAL_REQUIRED, Recipient.USER
    more = {"cause": Cause.APPROVAL, "evidence": evidence}
    return lambda turn: new_stop(turn, Kind.APPROVAL_BLOCKED, *needed, reason, **more)


def work_asked(turn: Turn) -> Changes:
    assert isinstance(turn.input, Asked)
    call, data = turn.input.call, turn.run.version
    stop = approval(turn.input.reason, turn.input.evidence)(turn) | {"asking": call}
    if call:
        return stop | {"approved_calls": turn.unit.approved_calls | {call: data}}
    return stop | {"approved": data}


def cut_short(turn: Turn) -> Changes:
    reason = "the work was interrupted, and may or may not have taken effect"
    return new_stop(turn, Kind.TRANSIENT, Signal.OUTCOME_UNKNOWN, Recipient.USER, reason)


def where_it_was(turn: Turn) -> Changes:
    """For a stop that `retry` goes on from. What an earlier answer settled is not about it."""
    return {"settled": None} | ({"due": Due.RESUME} if turn.unit.state is State.RUNNING else {})


def still_at_work(turn: Turn) -> Changes:
    reason = turn.fault.reason
    needed = Signal.OUTCOME_UNKNOWN, Recipient.USER
    cause = Cause.FAILURE if turn.unit.state is State.RUNNING else Cause.BROKEN_GATE
    return new_stop(turn, Kind.TRANSIENT, *needed, reason, cause=cause, protected=True)


def mismatch(turn: Turn) -> Changes:
    assert isinstance(turn.input, Mismatched)
    needed = Signal.DECISION_REQUIRED, Recipient.USER
    stop = new_stop(turn, Kind.UNRECOVERABLE, *needed, turn.input.reason, cause=Cause.MISMATCH)
    return stop | where_it_was(turn)


def at_limit(turn: Turn) -> Changes:
    reason = limit_reached(turn.run) or (turn.failure.reason if turn.failure else "")
    reason = reason or queries.stopped_tasks(turn.unit)[0].stop.reason  # type: ignore[union-attr]
    needed = Signal.BUDGET_EXHAUSTED, Recipient.USER
    return new_stop(turn, Kind.RESOURCE, *needed, reason, cause=Cause.LIMIT) | where_it_was(turn)


def as_first_stop(turn: Turn) -> Changes:
    assert turn.unit.first_stop
    return restore_first_output(turn) | {"stop": evolve(turn.unit.first_stop, id=_id(turn))}


def _aborted(turn: Turn, signal: Signal, reason: str, task: str | None = None) -> Changes:
    stop = new_stop(
        turn, Kind.UNRECOVERABLE, signal, Recipient.USER, reason, protected=True, task=task
    )
    return stop | {"aborted": True}


def step_mismatch(turn: Turn) -> Changes:
    assert isinstance(turn.input, Produced)
    reason = f"the result is for stage {turn.input.stage!r}, not {turn.unit.stage!r}"
    return _aborted(turn, Signal.STEP_MISMATCH, reason)


def abort(turn: Turn) -> Changes:
    if stop := turn.unit.stop:
        return {"stop": evolve(stop, state=State.BLOCKED, protected=True), "aborted": True}
    return _aborted(turn, Signal.DECISION_REQUIRED, turn.answer.note or "aborted by an answer")


def finish_abort(turn: Turn) -> Changes:
    return _aborted(turn, Signal.DECISION_REQUIRED, "aborted by an answer")


def halt(turn: Turn) -> Changes:
    assert turn.sender
    if turn.sender.stop is None:  # it has effects to undo first
        return finish_abort(turn)
    task = turn.sender.task if turn.sender.run is turn.unit.run else None
    return _aborted(turn, turn.sender.stop.signal, turn.sender.stop.reason, task)
