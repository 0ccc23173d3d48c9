"""What a call was asked, as the log keeps it for a reader: masked, bounded, and without repeats.

Nothing is rebuilt from it. A call is known by the digest of its whole arguments.
"""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

import attrs

from .. import _classify
from .._values.records import COLLECTIONS, built_in, is_model, is_secret, shown_fields

_MASK = "[redacted]"
_CALL, _TEXT, _LEAST = 6_000, 2_000, 80  # characters: of a call, of a text, and of any text
_READ = 16_000  # characters of a text that are searched for secrets
_WORTH_LEAVING_OUT = 200  # characters of a value that the last call had too
_DEEPEST, _FIRST_KEYS = 10, 30


class Asking:
    """The calls of one handler. A conversation that is passed to each of them is kept once."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, str], tuple[str, int]] = {}  # an argument's JSON, and length

    def of(self, name: str, arguments: Mapping[str, Any] | None) -> dict[str, Any] | None:
        if not arguments:
            return None
        return shown({key: self._news(name, key, value) for key, value in arguments.items()})

    def _news(self, name: str, key: str, value: Any) -> Any:
        try:
            text = json.dumps(value, default=_opened)
        except (TypeError, ValueError, RecursionError):
            return value
        before, count = self._last.get((name, key), ("", 0))
        self._last[name, key] = text, len(value) if isinstance(value, list) else 0
        if len(before) < _WORTH_LEAVING_OUT:
            return value
        if count and isinstance(value, list) and text.startswith(f"{before[:-1]}, "):
            return [f"[{count} as before]", *value[count:]]
        return "[as before]" if text == before else value


def shown(arguments: Mapping[str, Any]) -> dict[str, Any]:
    data = _Shortening().of(arguments, 0)
    return {key: _masked(key, value) for key, value in data.items()}


def _masked(key: str, value: Any) -> Any:
    """Some secrets are known by what stands beside them, as in `["--password", "x"]`."""
    text = json.dumps({key: value}, ensure_ascii=False)
    if (masked := _redacted(text)) == text:
        return value
    with suppress(ValueError, KeyError):
        return json.loads(masked)[key]
    return masked.partition('": ')[2].removesuffix("}")


class _Shortening:
    def __init__(self) -> None:
        self._left = _CALL

    def of(self, value: Any, depth: int) -> Any:
        self._left -= 8
        if value is None or type(value) is bool or _is_a_number(value):
            return value
        if type(value) is str:
            return self._text(value)
        if depth > _DEEPEST:
            return "[...]"
        if type(value) in (int, float):
            return repr(value) if type(value) is float else "[a long number]"
        if isinstance(value, Mapping):
            return self._mapping(value, depth)
        if type(value) is list:
            return self._list(value, depth)
        return self.of(_opened(value), depth + 1)

    def _text(self, text: str) -> str:
        """It is masked before it is cut, since half a secret cannot be recognised."""
        room, read = min(max(self._left, _LEAST), _TEXT), _redacted(text[:_READ])
        if len(text) > _READ:
            head, tail = read[:-_LEAST][:room], ""
        else:
            head, tail = read[: room * 3 // 4], read[room * 3 // 4 :][-room // 4 :]
        omitted = max(len(text) - _READ, 0) + len(read) - len(head) - len(tail)
        self._left -= len(head) + len(tail)
        whole = f"{head}[... {omitted:,} characters ...]{tail}" if omitted else read
        return whole.encode(errors="replace").decode()

    def _mapping(self, mapping: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for count, (key, value) in enumerate(mapping.items()):
            if self._left <= 0 and (depth or count >= _FIRST_KEYS):
                return data | {"[...]": f"{len(mapping) - count:,} more"}
            name = str(self.of(key, depth + 1))
            is_hidden = _names_a_secret(name) and not isinstance(value, bool | None)
            data[name] = _MASK if is_hidden else self.of(value, depth + 1)
        return data

    def _list(self, items: list[Any], depth: int) -> list[Any]:
        """A conversation begins with its instructions, and ends with what is new."""
        first = [self.of(item, depth + 1) for item in items[:1]]
        last: list[Any] = []
        for item in islice(reversed(items), len(items) - len(first)):
            if self._left <= 0:
                last.append(f"[... {len(items) - 1 - len(last):,} more]")
                break
            last.append(self.of(item, depth + 1))
        return first + last[::-1]


def _is_a_number(value: Any) -> bool:
    """One that JSON can hold, unlike NaN."""
    return type(value) in (int, float) and abs(value) < 1e300


def _redacted(text: str) -> str:
    """Keys, roles and the like come again in every call."""
    return _remembered(text) if len(text) <= _LEAST else _classify.redact(text)


@lru_cache(maxsize=1024)
def _remembered(text: str) -> str:
    return _classify.redact(text)


@lru_cache(maxsize=1024)
def _names_a_secret(name: str) -> bool:
    return any(_classify.redact(text) != text for text in (f'{name}="x"', f'{name}=["x"]'))


def _opened(value: Any) -> Any:
    """One level of a value that is not JSON. Another object's `repr` may hold anything."""
    if is_secret(value):
        return _MASK
    if isinstance(value, bytes | bytearray):
        return f"[{len(value):,} bytes]"
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, COLLECTIONS):
        return sorted(value, key=repr) if isinstance(value, Set) else list(value)
    if (fields := shown_fields(value)) is not None:
        hidden = {name for name, field in _declared(value) if not field.repr}
        return {name: part for name, part in fields.items() if not (part is None or name in hidden)}
    plain = built_in(value)
    return f"[a {type(value).__name__}]" if plain is value else plain


def _declared(record: Any) -> Iterable[tuple[str, Any]]:
    if is_model(record):
        return dict(type(record).model_fields).items()
    declared = attrs.fields if attrs.has(type(record)) else dataclasses.fields
    return ((field.name, field) for field in declared(type(record)))
