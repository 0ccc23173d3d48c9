"""What every format's reader gives, and the small tools that they share."""

from collections.abc import Callable, Iterator
from typing import Any

from attrs import frozen

from fsm.ports.handle import as_text

Entry = dict[str, Any]
Located = list[tuple[str, Entry]]  # each entry with its position in the file, for messages

MAIN = ""  # the name of the agent that is no sub-agent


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


@frozen
class Format:
    name: str
    fits: Callable[[Entry], bool]  # whether this entry shows that the file is of this format
    events: Callable[[Entry], Events]
    by_agent: Callable[[Located], dict[str, Located]] = lambda located: {MAIN: located}


def request(call_id: Any, tool: Any, arguments: Any) -> Request:
    if not isinstance(tool, str):
        raise BadEntry("a tool call has no name")
    return Request(as_text(call_id), tool, arguments)


def named_request(call_id: Any, call: Any) -> Request:
    """From an object with a `name`, and its arguments under one of the usual keys."""
    call = call if isinstance(call, dict) else {}
    return request(call_id, call.get("name"), first(call, "arguments", "input", "args"))


def result(call_id: Any, content: Any, failed: bool | None = None) -> Result:
    return Result(as_text(call_id), text_of(content), failed)


def first(entry: Entry, *keys: str) -> Any:
    """The value of the first of these keys that has one."""
    return next((entry[key] for key in keys if entry.get(key) is not None), None)


def unwrapped(entry: Entry, key: str = "message") -> Entry:
    """Session logs wrap each message or item in an envelope."""
    inner = entry.get(key)
    return inner if isinstance(inner, dict) else entry


def parts(entry: Entry, key: str) -> list[Entry]:
    """The objects under a key that may also hold plain text."""
    values = entry.get(key)
    return [each for each in values if isinstance(each, dict)] if isinstance(values, list) else []


def object_at(entry: Entry, key: str) -> Entry:
    value = entry.get(key) or {}
    if not isinstance(value, dict):
        raise BadEntry(f'"{key}" must be an object')
    return value


def objects_at(entry: Entry, key: str) -> list[Entry]:
    values = entry.get(key) or []
    if not isinstance(values, list) or not all(isinstance(value, dict) for value in values):
        raise BadEntry(f'"{key}" must be a list of objects')
    return values


def text_of(content: Any) -> Any:
    """Content may be text, or the same text as a list of blocks."""
    if not isinstance(content, list):
        return content
    return "\n".join(map(_block_text, content))


def _block_text(block: Any) -> str:
    # A record of the tool's own may have a "text" among other fields, and they all count.
    is_text = isinstance(block, dict) and ("type" in block or len(block) == 1)
    return as_text(block.get("text", block) if is_text else block)
