"""What every format's reader gives, and the small tools that they share."""

from collections.abc import Iterator
from typing import Any

from attrs import field, frozen

from fsm import DefinitionError
from fsm.ports.handle import as_text

Entry = dict[str, Any]
Located = list[tuple[str, Entry]]  # each entry with its position in the file, for messages

MAIN = ""  # the name of the agent that is no sub-agent
NO_ID = as_text(None)  # one that is missing. Where a format has none, the id is "".


def _tool_name(tool: Any) -> str:
    if not isinstance(tool, str):
        raise DefinitionError("a tool call has no name")
    return tool


def text_of(content: Any) -> Any:
    """Content may be text, or the same text as a list of blocks."""
    if not isinstance(content, list):
        return content
    return "\n".join(map(_block_text, content))


def _block_text(block: Any) -> str:
    # A record of the tool's own may have a "text" among other fields, and they all count.
    is_text = isinstance(block, dict) and ("type" in block or len(block) == 1)
    return as_text(block.get("text", block) if is_text else block)


@frozen
class Request:
    id: str = field(converter=as_text)
    tool: str = field(converter=_tool_name)
    arguments: Any


@frozen
class Result:
    id: str = field(converter=as_text)
    content: Any = field(converter=text_of)
    failed: bool | None = None  # None where the format does not mark errors


Events = Iterator[Request | Result]


def named_request(call_id: Any, call: Any) -> Request:
    """From an object with a `name`, and its arguments under one of the usual keys."""
    call = call if isinstance(call, dict) else {}
    return Request(call_id, call.get("name"), first(call, "arguments", "input", "args"))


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
        raise DefinitionError(f'"{key}" must be an object')
    return value


def objects_at(entry: Entry, key: str) -> list[Entry]:
    values = entry.get(key) or []
    if not isinstance(values, list) or not all(isinstance(value, dict) for value in values):
        raise DefinitionError(f'"{key}" must be a list of objects')
    return values
