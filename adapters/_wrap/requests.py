"""Requests as the log keeps them: each without what the one before it had.

A note of the topic "request" has the fields of a `Link`, and these:

- `id`, `url`, and `work`, the start of the attempt's key.
- `step`: what the step with its reply is known by. That step names the `id` in turn.
- `base`: the request that it is compared with.
- `settings`: the fields that differ from the base's.
- `items`: its messages. `[a, b]` stands for those of the base from a up to b.

A long setting or message that is nearly the base's is `{"edit": [start, end, text]}`: the base's
value as JSON with sorted keys, with `text` in place of the characters from `start` up to `end`.
"""

import json
import re
import uuid
from bisect import bisect
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Any, TypedDict

from attrs import Factory, frozen

from fsm.ports.handle import redact

from .._model_calls import since_answer
from .apis import Api, Body, Item, is_answer, plain

TOPIC = "request"

Note = dict[str, Any]

_SECRET = re.compile(r"(?i)headers|authorization.*|.*api_?key")  # as in an MCP server's settings
_WORTH_SHARING = 200  # characters
_LARGEST = 1_000_000  # characters of a message that no later attempt needs, such as a picture


class Link(TypedDict, total=False):
    """How a request follows from an earlier one."""

    after: str  # the request whose turn it ends
    added: int  # so many of its last messages are that turn
    made: list[str]  # the calls that were the turn's tools
    reached: list[str]  # the other calls that the handler finished meanwhile
    own: list[str]  # those of them that were made in this conversation's branch
    hidden: bool  # a handler that recovers must not be shown the turn again
    opening: Body  # if it begins a conversation: digests by which a later attempt knows that


@frozen
class Request:
    """As the model gets it."""

    settings: Body
    items: list[Item]
    link: Link | None = None  # `None` if the log has its note
    id: str = Factory(lambda: uuid.uuid4().hex[:12])

    @cached_property
    def plain(self) -> list[Item]:
        return list(map(plain, self.items))


NO_REQUEST = Request({}, [], id="")


def digest(data: Any) -> str:
    return sha256(_as_json(data).encode()).hexdigest()[:24]


def shown(request: Request, api: Api, model: str) -> Body:
    """For a reader: what is new since the model's last answer, apart from its tools' results."""
    new = since_answer(request.plain, is_answer)
    settings = _without_secrets(request.settings) if len(new) == len(request.plain) else {}
    return {
        "model": model,
        "messages": [item for item in new if not any(api.results(item))],
        **settings,
    }


def whole(url: str, request: Request) -> Body:
    return {"url": url, "messages": request.plain, **_without_secrets(request.settings)}


def note_of(request: Request, base: Request) -> Note:
    link, settings = request.link or {}, request.settings
    changed = {k: v for k, v in settings.items() if base.settings.get(k) != v}
    shortened = {
        key: _shortened(value, _without_secrets(base.settings.get(key), key))
        for key, value in _without_secrets(changed).items()
    }
    turn = len(request.items) - link.get("added", 0)
    return {
        "id": request.id,
        **link,
        "base": base.id,
        "settings": shortened | dict.fromkeys(base.settings.keys() - settings.keys()),
        "items": _packed(request.plain[:turn], base.plain) + request.plain[turn:],
    }


def request_in(note: Note, base: Request) -> Request:
    """The reverse of `note_of`. What the note had to leave out is taken from the base."""
    settings = dict(base.settings)
    for key, value in note["settings"].items():
        if value is None:
            settings.pop(key, None)
        elif _without_secrets(old := settings.get(key), key) == old:
            settings[key] = _restored(value, old)
    items: list[Item] = []
    for entry in note["items"]:
        old = _at(base.plain, len(items))
        items += base.plain[slice(*entry)] if isinstance(entry, list) else [_restored(entry, old)]
    return Request(settings, items, id=note["id"])


def added_by(note: Note) -> list[Item]:
    items: list[Item] = note["items"]
    return items[len(items) - note.get("added", 0) :]


def _packed(items: list[Item], base: list[Item]) -> list[Any]:
    entries: list[Any] = []
    at = 0  # where the base would go on
    for position, item in enumerate(items):
        if _at(base, at) != item:
            with suppress(ValueError):
                at = base.index(item)
        if _at(base, at) != item:
            entries.append(_shortened(item, _at(base, position)))
        elif entries and isinstance(entries[-1], list) and entries[-1][1] == at:
            entries[-1][1] += 1
        else:
            entries.append([at, at + 1])
        at += 1
    return entries


def _at(items: list[Item], position: int) -> Item | None:
    return items[position] if position < len(items) else None


def _shortened(value: Any, old: Any) -> Any:
    text, was = _as_json(value), _as_json(old)
    start = _shared_start(text, was)
    tail = _shared_start(text[start:][::-1], was[start:][::-1])
    if len(text) - start - tail > _LARGEST:
        return {"omitted": len(text)}
    edit = [start, len(was) - tail, text[start : len(text) - tail]]
    return {"edit": edit} if start + tail > _WORTH_SHARING else value


def _shared_start(one: str, other: str) -> int:
    return bisect(range(1, len(one) + 1), False, key=lambda size: one[:size] != other[:size])


def _restored(value: Any, old: Any) -> Any:
    match value:
        case {"edit": [start, end, text]}:
            was = _as_json(old)
            return json.loads(was[:start] + text + was[end:])
        case {"omitted": _}:
            return old
    return value


def _as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True)  # so that equal values have one text


def _without_secrets(data: Any, key: str = "") -> Any:
    if isinstance(data, dict):
        return {k: _without_secrets(v, k) for k, v in data.items() if not _SECRET.fullmatch(k)}
    if isinstance(data, list):
        return [_without_secrets(each) for each in data]
    return redact(data) if isinstance(data, str) and key.endswith("url") else data
