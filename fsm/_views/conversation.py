"""What a model was asked and what it answered, read from any provider's or framework's JSON.

Their formats nest the same few keys, so one walk reads them all, with no code for any provider.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .text import as_text

INSTRUCTIONS, ASKED, RESULTS = "Instructions", "Asked", "Tools gave"
ANSWERED, CALLS = "Answered", "Calls"
# By a message's role, or the type of one of its parts.
_SPEAKERS = {
    word: caption
    for caption, words in {
        INSTRUCTIONS: "system developer system-prompt",
        ASKED: "user human user-prompt",
        RESULTS: "tool tool_result function_call_output tool-return retry-prompt",
        ANSWERED: "assistant model ai",
        "": "reasoning thinking",
    }.items()
    for word in words.split()
}
_HOLDERS = "choices candidates message output content parts text refusal tool_calls"
_ARGUMENTS = "arguments", "args", "input"
_AS_BEFORE = re.compile(r"\[([\d,]+ )?as before\]")  # in the log, for what a call repeats


def model_of(asked: Any) -> str:
    return str(asked.get("model") or "") if isinstance(asked, dict) else ""


def request(asked: Any) -> dict[str, str]:
    """What has been said since the model's last answer, by caption."""
    asked = asked if isinstance(asked, dict) else {"messages": asked}
    settings = [asked.get(key) for key in ("instructions", "system", "systemInstruction")]
    found: defaultdict[str, list[str]] = defaultdict(list)
    for speaker, text in *_pieces(settings, INSTRUCTIONS), *_pieces(asked["messages"], ASKED):
        if speaker in (ANSWERED, CALLS):
            found[ASKED], found[RESULTS] = [], []
        found[speaker].append(text)
    return {key: "\n".join(found[key]) for key in (INSTRUCTIONS, RESULTS, ASKED)}


def reply(kept: Any) -> dict[str, str]:
    """The answer and the tool calls, by caption. An adapter may keep them under a key, as JSON."""
    if isinstance(kept, dict) and (keys := kept.keys() & {"reply", "answer"}):
        kept = _parsed(kept[keys.pop()])
    pieces = dict.fromkeys(_pieces(kept, ANSWERED))  # some have each call in two forms
    return {key: "\n".join(text for by, text in pieces if by == key) for key in (ANSWERED, CALLS)}


def unwrapped(result: Any) -> Any:
    """A tool's result, less the wrapping in which an adapter keeps one that is not text."""
    match result:
        case {"fsm_kept": kept} | {"fsm_failed": kept}:
            while isinstance(kept, dict) and len(kept) == 1 and "data" not in kept:
                [kept] = kept.values()
            if isinstance(kept, dict):
                return kept.get("data", kept.get("content", kept))
            return kept
    return result


def _pieces(data: Any, speaker: str) -> Iterator[tuple[str, str]]:
    match data:
        case str() if data.strip() and not _AS_BEFORE.fullmatch(data):
            yield speaker, data
        case list():
            for each in data:
                yield from _pieces(each, speaker)
        case {"function": dict(call)} | {"functionCall": dict(call)}:
            yield from _pieces({"args": None} | call, speaker)
        case {"functionResponse": {"response": result}}:
            yield RESULTS, as_text(result)
        case {"name": name} | {"tool_name": name} if data.keys() & _ARGUMENTS:
            yield CALLS, call_in_words(name, next(data[key] for key in _ARGUMENTS if key in data))
        case dict():
            sorts = (str(data.get(key)) for key in ("role", "type", "part_kind"))
            speaker = next((_SPEAKERS[sort] for sort in sorts if sort in _SPEAKERS), speaker)
            for key in _HOLDERS.split():
                yield from _pieces(data.get(key), speaker)


def call_in_words(name: str, arguments: Any) -> str:
    if isinstance(arguments := _parsed(arguments), dict):
        return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"
    return f"{name}({as_text(arguments or '')})"


def _parsed(data: Any) -> Any:
    with suppress(TypeError, ValueError):
        return json.loads(data)
    return data
