"""The five-line message of the guide on stuck agents, which reports and `status` both give."""

from .._machine.state import Cause, Stop
from .._machine.vocabulary import Kind, Status
from .escalation import Escalation
from .records import PartHistory
from .text import one_line

_RECENT = 10  # attempts that it names
_OF_THE_WATCHDOG = {
    Kind.TOOL_NOT_FOUND,
    Kind.LOOP_DETECTED,
    Kind.APPROVAL_BLOCKED,
    Kind.CONTEXT_DRIFT,
    Kind.TRANSIENT_IPC,
    Kind.MODEL_CONFUSION,
}


def short_message_of(stopped: Escalation, status: Status, past: PartHistory) -> str:
    tried = [f"{attempt.start.effort}: {attempt.result}" for attempt in past.attempts]
    earlier = [f"{len(tried) - _RECENT} earlier"] if len(tried) > _RECENT else []
    lines = [
        "RECOVERY ESCALATION",
        f"Failure class: {stopped.kind}",
        f"Observed: {stopped.reason}",
        f"Attempted: {'; '.join(earlier + tried[-_RECENT:]) or 'nothing yet'}",
        f"Status: run {stopped.run_id} is {status} at {stopped.address} (escalation {stopped.id})",
        f"Request: {stopped.signal}: {stopped.request}",
    ]
    return "\n".join(map(one_line, lines))


def is_stuck_agent(stop: Stop | None) -> bool:
    return stop is not None and stop.kind in _OF_THE_WATCHDOG and stop.cause is not Cause.APPROVAL
