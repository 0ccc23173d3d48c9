"""Keeps a reply small: what is too long gives way to a stub, which says how to read it.

A stub looks like `{"left_out": 20000, "read": "outputs/draft"}`. The parts of a mapping or list
share one field's room. Instructions, feedback, guidance and an escalation's message are always
whole. `read` takes a stub's path, or any other into the reply, written as a JSON Pointer. It gives
`text`, `is_json`, the whole `length`, and `next_offset`, which is null on the last page.
"""

import json
from typing import Any

from fsm import DefinitionError
from fsm.ports.handle import as_text

ROOM = 4_000  # characters for one field of a reply, or of an item of work
PAGE = 20_000  # characters that one `read` gives, and about as many for all the items of work
_LEAST = 200  # a value this short is not worth a stub
_WHOLE = "advice", "instructions", "feedback", "guidance", "message", "reason"  # bounded already


def shortened(reply: dict[str, Any]) -> dict[str, Any]:
    work: list[Any] = []
    room = PAGE
    for item in reply["work"]:
        if room > 0:
            work.append(_fields(item, f"work/{item['action']}/"))
            room -= _size(work[-1])
    short = _fields({name: value for name, value in reply.items() if name != "work"}, "")
    if reply["escalation"]:
        short["escalation"] = _fields(reply["escalation"], "escalation/")
    return {"advice": "", "work": work, "more_work": len(reply["work"]) - len(work)} | short


def _fields(record: dict[str, Any], within: str) -> dict[str, Any]:
    return {
        name: value if name in _WHOLE else _fitted(value, within + name, ROOM)
        for name, value in record.items()
    }


def _fitted(value: Any, path: str, room: int) -> Any:
    """A mapping or list keeps its shape if it can, so that its short parts stay in sight."""
    if (size := _size(value)) <= room:
        return value
    if isinstance(value, dict | list) and len(value) <= room // 20:
        parts = value if isinstance(value, dict) else dict(enumerate(value))
        share = max(room // len(parts), _LEAST)
        kept = {
            key: _fitted(part, f"{path}/{_escaped(str(key))}", share) for key, part in parts.items()
        }
        if _size(kept) <= 2 * room:
            return kept if isinstance(value, dict) else list(kept.values())
    return {"left_out": size, "read": path}


def _size(value: Any) -> int:
    return len(as_text(value))


def _escaped(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")  # as in a JSON Pointer


def page(reply: dict[str, Any], path: str, offset: int) -> dict[str, Any]:
    """A part of the whole reply, as text. An item of work goes by its action, which never moves."""
    value: Any = reply | {"work": {item["action"]: item for item in reply["work"]}}
    for step in path.strip("/").split("/"):
        parts = dict(enumerate(value)) if isinstance(value, list) else value
        named = {_escaped(str(k)): v for k, v in parts.items()} if isinstance(parts, dict) else {}
        if step not in named:
            there = json.dumps(list(named)[:30], ensure_ascii=False)
            raise DefinitionError(f"{path!r:.200} has no {step!r:.60}; there is {there:.500}")
        value = named[step]
    text, end = as_text(value), offset + PAGE
    return {
        "text": text[offset:end],
        "is_json": not isinstance(value, str),
        "length": len(text),
        "next_offset": end if end < len(text) else None,
    }
