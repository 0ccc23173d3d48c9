"""Recognises each format, and turns its entries into requests for tools and their results."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from attrs import frozen

from fsm.host import as_text

Entry = dict[str, Any]


class BadEntry(ValueError):
    """An entry is of a known format, but broken."""


@frozen
class Request:
    id: str
    tool: str
    arguments: Any


@frozen
class Result:
    """`failed` is None where the format does not mark errors."""

    id: str
    content: Any
    failed: bool | None = None


Events = Iterator[Request | Result]


def _openai(entry: Entry) -> Events:
    message = _unwrapped(entry)
    for call in _objects(message, "tool_calls"):
        yield _request(call.get("id"), call.get("function") or call.get("custom") or call)
    if old_style := message.get("function_call"):
        yield _request(None, old_style)
    if message.get("role") in ("tool", "function"):
        yield Result(as_text(message.get("tool_call_id")), _text(message.get("content")))


def _request(call_id: Any, function: Any) -> Request:
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadEntry("a tool call has no name")
    keys = (key for key in ("arguments", "input", "args") if key in function)
    return Request(as_text(call_id), function["name"], function.get(next(keys, "")))


def _responses(entry: Entry) -> Events:
    item = _unwrapped(entry, "payload")
    call_id = item.get("call_id")
    if item.get("type") in _CALLS:
        yield _request(call_id, item)
    elif item.get("type") in _OUTPUTS:
        yield Result(as_text(call_id), _text(item.get("output")))


_CALLS = ("function_call", "custom_tool_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")


def _anthropic(entry: Entry) -> Events:
    for block in _blocks(entry):
        kind = str(block.get("type"))
        # The suffixes take in `server_tool_use`, `mcp_tool_result` and their like.
        if kind.endswith("tool_use"):
            yield _request(block.get("id"), block)
        elif kind.endswith("tool_result"):
            call_id = as_text(block.get("tool_use_id"))
            yield Result(call_id, _text(block.get("content")), block.get("is_error") is True)


def _openhands(entry: Entry) -> Events:
    if "observation" in entry:
        yield Result(
            as_text(entry.get("cause")), entry.get("content"), entry["observation"] == "error"
        )
    elif entry.get("source") == "agent" and entry.get("action") not in _NOT_TOOLS:
        arguments = _object(entry, "args")
        name = _object(entry, "tool_call_metadata").get("function_name") or entry.get("action")
        # A thought is the model's commentary, unless thinking is all that the tool does.
        if entry.get("action") != "think":
            arguments = {key: value for key, value in arguments.items() if key != "thought"}
        yield _request(entry.get("id", "none"), {"name": name, "arguments": arguments})


_NOT_TOOLS = (None, "null", "system", "message", "recall", "change_agent_state", "condensation")


def _swe_agent(entry: Entry) -> Events:
    action = entry.get("action")
    if not isinstance(action, str):
        raise BadEntry('"action" must be text')
    if action.strip() and "observation" in entry:
        # The whole command, since a shell's arguments are not JSON even if they start like it.
        yield Request("", action.split(maxsplit=1)[0], {"command": action.strip()})
        yield Result("", entry["observation"], failed=False)


def _unwrapped(entry: Entry, key: str = "message") -> Entry:
    """Session logs wrap each message or item in an envelope."""
    inner = entry.get(key)
    return inner if isinstance(inner, dict) else entry


def _blocks(entry: Entry) -> list[Entry]:
    content = _unwrapped(entry).get("content")
    return [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []


def _object(entry: Entry, key: str) -> Entry:
    value = entry.get(key) or {}
    if not isinstance(value, dict):
        raise BadEntry(f'"{key}" must be an object')
    return value


def _objects(entry: Entry, key: str) -> list[Entry]:
    values = entry.get(key) or []
    if not isinstance(values, list) or not all(isinstance(value, dict) for value in values):
        raise BadEntry(f'"{key}" must be a list of objects')
    return values


def _text(content: Any) -> Any:
    """Content may be text, or the same text as a list of blocks."""
    if not isinstance(content, list):
        return content
    texts = (each.get("text", each) if isinstance(each, dict) else each for each in content)
    return "\n".join(map(as_text, texts))


def _is_anthropic(entry: Entry) -> bool:
    kinds = (str(block.get("type")) for block in _blocks(entry))
    return any(re.search("tool_(?:use|result)$", kind) for kind in kinds)


def _is_openai(entry: Entry) -> bool:
    message = _unwrapped(entry)
    calls = message.get("tool_calls") or message.get("function_call")
    return "role" in message and bool(calls or message["role"] in ("tool", "function"))


def _is_responses(entry: Entry) -> bool:
    return _unwrapped(entry, "payload").get("type") in _CALLS


def tool_word(entry: Entry) -> str | None:
    """The key or type by which an entry, of whatever format, seems to call a tool."""
    for part in (_unwrapped(entry), *_blocks(entry)):
        for word in (str(part.get("type")), *filter(part.get, part)):
            if re.fullmatch(r"(?:tool|function)[-_]?(?:call|use|invocation)s?", word, re.I):
                return word
    return None


@frozen
class Format:
    name: str
    fits: Callable[[Entry], bool]
    events: Callable[[Entry], Events]


def _is_chat(entry: Entry) -> bool:
    """Both chat formats look alike until a tool is called."""
    message = _unwrapped(entry)
    return "role" in message and "content" in message


# The first that fits any entry decides.
FORMATS = (
    Format(
        "openhands", lambda e: "source" in e and ("action" in e or "observation" in e), _openhands
    ),
    Format("swe-agent", lambda e: "action" in e and "observation" in e, _swe_agent),
    Format("anthropic", _is_anthropic, _anthropic),
    Format("openai", _is_openai, _openai),
    Format("openai-responses", _is_responses, _responses),
    Format("chat", _is_chat, _openai),
)
