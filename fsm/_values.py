"""Users' values as JSON data, so that a value is the same live as after a restart."""

import dataclasses
import math
from collections.abc import Mapping
from datetime import date, time
from enum import Enum
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from ._errors import DefinitionError
from ._limits import MAX_DEPTH, MAX_VALUE

if TYPE_CHECKING:
    from cattrs import Converter

_T = TypeVar("_T")
_WRITTEN_AS_TEXT = {"uuid.UUID", "decimal.Decimal"}  # by name, to spare the imports


class NotData(DefinitionError):
    """The value cannot be JSON data."""


class OverLimit(NotData):
    """The value is too large or too deep."""


def to_data(value: Any, what: str) -> Any:
    """A copy of `value` made of JSON's own types. `what` names it in the error."""
    if type(value) is str and _size(value) <= MAX_VALUE:  # the usual output
        return value
    room = MAX_VALUE

    def convert(item: Any, path: tuple[Any, ...], in_record: bool) -> Any:
        nonlocal room
        room -= _size(item)
        if room < 0:
            raise OverLimit(f"{what} is larger than the limit of {MAX_VALUE >> 20} MB")
        if _is_scalar(item):
            return item
        if len(path) >= MAX_DEPTH:
            raise OverLimit(f"{what} is nested deeper than the limit of {MAX_DEPTH}")
        if isinstance(item, list | tuple):
            return [convert(part, (*path, i), in_record) for i, part in enumerate(item)]
        if isinstance(item, Mapping):
            data = {key(k, path): convert(part, (*path, k), in_record) for k, part in item.items()}
            if len(data) < len(item):
                raise refusal("two keys that are the same as text", path)
            return data
        if (fields := _fields_of(item)) is not None:
            return convert(fields, path, True)
        if in_record and isinstance(item, set | frozenset):  # its field's type brings it back
            return convert(sorted(item, key=repr), path, True)
        if (plain := _plain(item)) is not item:
            return convert(plain, path, in_record)
        raise refusal(repr(item) if type(item) is float else f"a {type(item).__name__}", path)

    def key(item: Any, path: tuple[Any, ...]) -> str:
        plain = convert(item, path, False)
        if type(plain) not in (str, int):
            raise refusal(f"the key {item!r:.60}", path)
        return str(plain)

    def refusal(found: str, path: tuple[Any, ...]) -> NotData:
        place = "".join(f"[{part!r:.60}]" for part in path)
        return NotData(f"{what} is not JSON data: {found}" + (f" at {place}" if place else ""))

    return convert(value, (), False)


def _size(item: Any) -> int:
    """About its bytes as JSON. Nothing is free, or endless empty items would pass."""
    if type(item) is str:
        return max(4, len(item) if item.isascii() else len(item.encode(errors="replace")))
    return 4 + item.bit_length() // 3 if type(item) is int else 4


def _is_scalar(item: Any) -> bool:
    kind = type(item)
    if kind is float:
        return math.isfinite(item)
    if kind is int:
        return bool(item.bit_length() < 10_000)  # Python refuses to parse far longer ones
    return kind is str or kind is bool or item is None


def _fields_of(item: Any) -> Any:
    if isinstance(item, type):
        return None
    if hasattr(item, "model_dump"):
        return item.model_dump(mode="json", by_alias=True)
    if dataclasses.is_dataclass(item):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    return attrs.asdict(item, recurse=False) if attrs.has(type(item)) else None


def _plain(item: Any) -> Any:
    """The built-in value that `item` stands for, or `item` itself."""
    kind = type(item)
    if isinstance(item, Enum):
        return item.value
    if isinstance(item, date | time):
        return item.isoformat()
    if isinstance(item, PathLike) or f"{kind.__module__}.{kind.__name__}" in _WRITTEN_AS_TEXT:
        return str(item)
    for base in str, int, float:
        if isinstance(item, base) and kind is not base:
            return base(item)
    return item


def copy(data: Any) -> Any:
    if type(data) is dict:
        return {key: copy(item) for key, item in data.items()}
    return [copy(item) for item in data] if type(data) is list else data


def rebuild(data: Any, shape: type[_T]) -> _T:
    return _rebuilder().structure(data, shape)


@cache
def _rebuilder() -> "Converter":
    import json
    from decimal import Decimal
    from uuid import UUID

    from cattrs.preconf.json import make_converter

    converter = make_converter()
    converter.register_structure_hook_func(
        lambda shape: hasattr(shape, "model_validate_json"),
        lambda data, shape: shape.model_validate_json(json.dumps(data)),
    )
    converter.register_structure_hook_func(
        lambda shape: shape in (UUID, Decimal), lambda data, shape: shape(data)
    )
    converter.register_structure_hook(time, lambda data, _: time.fromisoformat(data))
    return converter
