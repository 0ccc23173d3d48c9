"""Requests as the log keeps them: each without what the one before it had.

A note of the topic "request" has these fields:

- `id`, which the step with its reply names, `url`, and `work`, the start of the attempt's key.
- `base`: the request that it is compared with. `settings` has only the fields that differ.
- `items`: its messages. `[a, b]` stands for those of the base from a up to b, and `[a, n, text]`
  for the base's message a, as JSON, with `text` in place of all after its first n characters.
- `after`: the request whose turn it ends. The last `added` messages are that turn, in which the
  handler made the calls `made` and `reached`.
- `opening`, if it begins a conversation: digests by which a later attempt knows that again.
"""

import json
import re
from os.path import commonprefix
from typing import Any

from fsm.ports.handle import redact

from .apis import Body, Item

TOPIC = "request"

Note = dict[str, Any]

_SECRET = re.compile(r"(?i)headers|authorization.*|.*api_?key")  # as in an MCP server's settings
_WORTH_SHARING = 200  # characters
_LARGEST = 1_000_000  # characters of a message that no later attempt needs, such as a picture


def packed(items: list[Item], base: list[Item], added: int) -> list[Any]:
    entries: list[Any] = []
    at = 0  # where the base would go on
    for position, item in enumerate(items[: len(items) - added]):
        if not (at < len(base) and base[at] == item):
            if item not in base:
                entries.append(_changed(item, base, position))
                at += 1
                continue
            at = base.index(item)
        if entries and isinstance(entries[-1], list) and entries[-1][1:] == [at]:
            entries[-1][1] += 1
        else:
            entries.append([at, at + 1])
        at += 1
    return entries + items[len(items) - added :]


def _changed(item: Item, base: list[Item], position: int) -> Any:
    text = json.dumps(item)
    was = json.dumps(base[position]) if position < len(base) else ""
    shared = len(commonprefix([text, was]))  # noqa: RUF071 - texts, not paths
    if len(text) - shared > _LARGEST:
        return {"omitted": len(text)}
    return [position, shared, text[shared:]] if shared > _WORTH_SHARING else item


def unpacked(entries: list[Any], base: list[Item]) -> list[Item] | None:
    """`None` if a message was too large to keep."""
    items: list[Item] = []
    for entry in entries:
        match entry:
            case {"omitted": _}:
                return None
            case [start, end]:
                items += base[start:end]
            case [position, shared, rest]:
                items.append(json.loads(json.dumps(base[position])[:shared] + rest))
            case _:
                items.append(entry)
    return items


def added_by(note: Note) -> list[Item]:
    items: list[Item] = note["items"]
    return items[len(items) - note["added"] :]


def changed_settings(settings: Body, base: Body) -> Body:
    changed = {key: value for key, value in settings.items() if base.get(key) != value}
    without: Body = _without_secrets(changed)
    return without | dict.fromkeys(base.keys() - settings.keys())


def _without_secrets(data: Any, key: str = "") -> Any:
    if isinstance(data, dict):
        return {k: _without_secrets(v, k) for k, v in data.items() if not _SECRET.fullmatch(k)}
    if isinstance(data, list):
        return [_without_secrets(each) for each in data]
    return redact(data) if isinstance(data, str) and key.endswith("url") else data
