"""The five-line message of the guide on stuck agents, which reports and `status` both give."""

from .._machine.state import Cause, Run
from .._machine.vocabulary import Kind
from .escalation import Escalation, escalation_of
from .history import History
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


def five_lines(stopped: Escalation, history: History) -> str:
    run = history.run
    tried = [
        f"attempt {attempt.start.attempt} (approach {attempt.start.approach}): {attempt.result}"
        for attempt in history[run.at(stopped.address)].attempts
    ]
    earlier = [f"{len(tried) - _RECENT} earlier"] if len(tried) > _RECENT else []
    lines = [
        "RECOVERY ESCALATION",
        f"Failure class: {stopped.kind}",
        f"Observed: {stopped.reason}",
        f"Attempted: {'; '.join(earlier + tried[-_RECENT:]) or 'nothing yet'}",
        f"Status: run {run.run_id} is {run.status} at {stopped.address} (escalation {stopped.id})",
        f"Request: {stopped.signal}, to {stopped.to}: {stopped.request}",
    ]
    return "\n".join(map(one_line, lines))


def stuck_agent_message(run: Run) -> str | None:
    """The five lines, if the run has stopped on one of the watchdog's kinds."""
    stopped = escalation_of(run)
    stop = stopped and run.at(stopped.address).stop
    if stopped and stop and stop.kind in _OF_THE_WATCHDOG and stop.cause is not Cause.APPROVAL:
        return five_lines(stopped, History.of(run.events))
    return None
