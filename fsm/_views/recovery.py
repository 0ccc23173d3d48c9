"""The five-line message of the guide on stuck agents, which reports and `status` both give."""

from collections.abc import Iterable

from .._machine import queries
from .._machine.state import Cause, Run
from .._machine.vocabulary import Kind
from .escalation import escalation_of
from .text import name_of, one_line

_RECENT = 10  # attempts that it names
_OF_THE_WATCHDOG = {
    Kind.TOOL_NOT_FOUND,
    Kind.LOOP_DETECTED,
    Kind.APPROVAL_BLOCKED,
    Kind.CONTEXT_DRIFT,
    Kind.TRANSIENT_IPC,
    Kind.MODEL_CONFUSION,
}


def five_lines(run: Run, attempts: Iterable[tuple[int, str, str]]) -> str:
    """Of a run that has stopped. Each attempt is its number, its approach and its result."""
    stopped = escalation_of(run)
    assert stopped
    tried = [f"attempt {n} (approach {approach}): {result}" for n, approach, result in attempts]
    earlier = [f"{len(tried) - _RECENT} earlier"] if len(tried) > _RECENT else []
    part = name_of(stopped.address)
    lines = [
        "RECOVERY ESCALATION",
        f"Failure class: {stopped.kind}",
        f"Observed: {stopped.reason}",
        f"Attempted: {'; '.join(earlier + tried[-_RECENT:]) or 'nothing yet'}",
        f"Status: run {stopped.run_id} is {run.status} at {part} (escalation {stopped.id})",
        f"Request: {stopped.signal}, to {stopped.to}: {stopped.request}",
    ]
    return "\n".join(map(one_line, lines))


def stuck_agent_message(run: Run) -> str | None:
    """The five lines, if the run has stopped on one of the watchdog's kinds."""
    unit = run.current and run.current.stop and queries.speaker(run.current)
    stop = unit and unit.stop
    if not (unit and stop) or stop.kind not in _OF_THE_WATCHDOG or stop.cause is Cause.APPROVAL:
        return None
    return five_lines(run, dict.fromkeys((s.attempt, s.approach, "FAIL") for s in unit.history))
