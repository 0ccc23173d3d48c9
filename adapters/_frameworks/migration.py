"""Reads what earlier releases stored for a run that is under way, so that nothing is repeated."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any

from fsm import Attempt
from fsm.ports.handle import Unrecorded, from_data

from .agents import AgentRun
from .recording import Calls
from .results import Codec

_CLOCK_TIME = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?")


def find_old_conversation(calls: Calls) -> None:
    """Release 0.2 knew an agent by its instructions without their times of day."""
    outer, agent, which = calls.scope
    timeless = partial(_CLOCK_TIME.sub, "")
    old = [outer, timeless(agent) if isinstance(agent, str) else list(map(timeless, agent)), which]
    with suppress(LookupError):
        calls.recorder.recall(calls.recorder.tool_step("model", old).id, bool)
        calls.scope = old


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
