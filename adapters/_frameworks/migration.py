"""Reads what release 0.1 stored for a run that is still under way, so that nothing is repeated."""

import json
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from fsm import Attempt
from fsm.ports.handle import Unrecorded, from_data

from .agents import AgentRun
from .results import Codec


def approved_call(run: AgentRun, call_id: str, codec: Codec) -> list[Any]:
    """Holds the result of a tool call that was made after its approval, if there is one."""
    if not (run.saved and run.calls):
        return []
    attempt, recorder = run.attempt, run.calls.recorder
    call = sha256(json.dumps([attempt.key, run.saved, call_id]).encode()).hexdigest()[:32]
    for note in attempt.notes("approved_call"):  # log format 1
        if note["call"] == call:
            return [from_data(note["result"])]

    def not_made() -> None:
        raise Unrecorded([])

    step = recorder.step("approved", call, not_made, restore=lambda data: [codec.restore(data)])
    found: list[Any] = step.run()
    return found


def turn_number(attempt: Attempt, has_asked: Callable[[int], bool]) -> int:
    """Each attempt had a LangGraph turn of its own. One that is waiting keeps its checkpoints."""
    return attempt.number if has_asked(attempt.number) else 1
