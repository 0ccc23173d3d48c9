"""Reads what earlier releases stored for a run that is under way, so that nothing is repeated."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from operator import itemgetter
from typing import Any

from .agents import AgentRun
from .recording import Calls
from .results import Results

_CLOCK_TIME = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?")
_OLD_ID = 32  # characters in the id of an answer


def timeless(text: Any) -> str:
    """Release 0.2 left the times of day out of the instructions by which it knew a call."""
    return _CLOCK_TIME.sub("", str(text))


def find_old_conversation(calls: Calls, others: Iterable[str] = ()) -> None:
    """`others` are what else release 0.2 may have known the agent by."""
    recorder, (outer, agent, which) = calls.recorder, calls.scope
    found = recorder.cache.setdefault(__name__, Counter())
    for each in agent, *others:
        known_by = timeless(each) if isinstance(each, str) else list(map(timeless, each))
        alike = ascii([calls.prompt, known_by])
        old = [outer, known_by, found[alike] + 1 if calls.prompt else which]
        with suppress(LookupError):
            answer = recorder.recall(recorder.tool_step("model", old).id, itemgetter("id"))
            if len(answer) == _OLD_ID:  # or it is another agent's, of this release
                calls.scope = old
                found[alike] += 1
                return


def find_old_pydantic_ai_conversation(calls: Calls, system: list[str], fixed: list[str]) -> None:
    """Release 0.2 left out the system prompts that functions give, which come last."""
    find_old_conversation(calls, (str(system[:n] + fixed) for n in reversed(range(len(system)))))


def pydantic_ai_resumption(saved: Any) -> dict[str, Any]:
    """The options for an agent that was saved when it asked for approval, and has been given it."""
    from pydantic_ai import DeferredToolResults, ModelMessagesTypeAdapter

    return {
        "user_prompt": None,
        "message_history": ModelMessagesTypeAdapter.validate_json(saved["messages"]),
        "deferred_tool_results": DeferredToolResults(approvals=dict.fromkeys(saved["calls"], True)),
    }


def approved_call(run: AgentRun, call_id: str, results: Results) -> list[Any]:
    """Holds the result of a tool call that was made after its approval, if there is one."""
    if not (run.saved and run.calls):
        return []
    attempt, recorder = run.attempt, run.calls.recorder
    call = sha256(json.dumps([attempt.key, run.saved, call_id]).encode()).hexdigest()[:32]
    for note in attempt.notes("approved_call"):  # log format 1
        if note["call"] == call:
            return [note["result"]]
    return recorder.recorded("approved", call, lambda data: [results.restore(data)]) or []
