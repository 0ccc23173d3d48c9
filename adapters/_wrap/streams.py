"""A reply that comes as events: which may be passed on at once, and the whole that they make."""

import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from .apis import Body

# The fields whose pieces are joined. Of any other, the last value counts.
_TEXTS = {"content", "refusal", "reasoning", "reasoning_content", "arguments"}
_TEXTS |= {"text", "thinking", "signature", "partial_json"}


class Stream(NamedTuple):
    whole: Callable[[list[Body]], Body]
    says_nothing: Callable[[Body], object]  # and so a failure after it can be mended unseen
    calls_a_tool: Callable[[Body], object]
    ends: Callable[[Body], object]


def _merged(values: list[Any], key: str = "") -> Any:
    """One value from its pieces. The items of lists belong together if they have one index."""
    given = [value for value in values if value not in (None, "")]
    if not given:
        return values[-1]
    if key in ("usage", "usageMetadata"):  # each has the counts so far
        return {name: count for each in given for name, count in each.items() if count is not None}
    if isinstance(given[0], dict):
        fields = defaultdict(list)
        for value in given:
            for name, piece in value.items():
                fields[name].append(piece)
        return {name: _merged(pieces, name) for name, pieces in fields.items()}
    if isinstance(given[0], list):
        groups, is_one = defaultdict(list), key in ("choices", "candidates")
        for position, item in enumerate(item for value in given for item in value):
            alone = 0 if is_one else f"alone {position}"
            groups[item.get("index", alone) if isinstance(item, dict) else alone].append(item)
        return [group[0] if len(group) == 1 else _merged(group) for group in groups.values()]
    return "".join(given) if key in _TEXTS else given[-1]


def said_in(data: Any, key: str = "") -> str:
    """The text of the events so far."""
    if isinstance(data, dict):
        return "".join(said_in(value, name) for name, value in data.items())
    if isinstance(data, list):
        return "".join(map(said_in, data))
    return data if isinstance(data, str) and (key in _TEXTS or key == "delta") else ""


def _chat(events: list[Body]) -> Body:
    whole: Body = _merged(events) | {"object": "chat.completion"}
    for choice in whole["choices"]:
        choice["message"] = choice.pop("delta", None) or {}
        for call in choice["message"].get("tool_calls") or ():
            call.pop("index", None)
    return whole


def _deltas(event: Body) -> list[Body]:
    return [choice.get("delta") or {} for choice in event.get("choices") or ()]


def _messages(events: list[Body]) -> Body:
    heads, blocks = [], defaultdict(list)
    for event in events:
        if "index" in event:
            delta = {
                k: v for k, v in event.get("delta", {}).items() if k not in ("type", "citation")
            }
            blocks[event["index"]].append(event.get("content_block", delta))
        elif event.get("type") == "message_delta":
            heads.append(event["delta"] | {"usage": event.get("usage")})
        else:
            heads.append(event.get("message"))
    content = [_merged(pieces) for pieces in blocks.values()]
    for block in content:
        with suppress(ValueError):  # if it was cut off, which its stop reason says
            block["input"] = json.loads(block.pop("partial_json", ""))
    return _merged(heads) | {"content": content}  # type: ignore[no-any-return]


def _candidates(event: Body) -> list[Body]:
    return event.get("candidates") or []


def _is_type(*types: str) -> Callable[[Body], bool]:
    return lambda event: event.get("type") in types


STREAMS = {
    "chat": Stream(
        _chat,
        lambda event: not any(v for d in _deltas(event) for k, v in d.items() if k != "role"),
        lambda event: any(delta.get("tool_calls") for delta in _deltas(event)),
        lambda event: any(choice.get("finish_reason") for choice in event.get("choices") or ()),
    ),
    "responses": Stream(
        lambda events: [event["response"] for event in events if "response" in event][-1],
        _is_type("response.created", "response.queued", "response.in_progress"),
        lambda event: "call_id" in event.get("item", ()),
        _is_type("response.completed", "response.incomplete", "response.failed"),
    ),
    "messages": Stream(
        _messages,
        _is_type("message_start", "ping"),
        lambda event: event.get("content_block", {}).get("type") == "tool_use",
        lambda event: event.get("delta", {}).get("stop_reason"),
    ),
    "gemini": Stream(
        _merged,
        lambda event: False,
        lambda event: any(
            "functionCall" in part
            for candidate in _candidates(event)
            for part in candidate.get("content", {}).get("parts", ())
        ),
        lambda event: (
            any(candidate.get("finishReason") for candidate in _candidates(event))
            or event.get("promptFeedback", {}).get("blockReason")
        ),
    ),
}
