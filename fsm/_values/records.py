"""Looks inside live values: dataclasses, attrs classes, Pydantic models and what they hold."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set
from datetime import date, time
from enum import Enum
from functools import cached_property
from os import PathLike, fspath
from typing import Any

import attrs

KeyPath = tuple[Any, ...]  # the keys and indexes that lead to a part of a value

COLLECTIONS = list, tuple, deque, Set
SCALARS = str, int, float, bool, type(None)


def full_name(named: Any) -> str:
    return f"{named.__module__}.{named.__qualname__}"


def is_model(item: Any) -> bool:
    """Whether it is an instance of a Pydantic model, told without importing Pydantic."""
    return hasattr(type(item), "model_fields") and hasattr(item, "__pydantic_private__")


def is_record(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or attrs.has(kind)


def is_secret(item: Any) -> bool:
    return hasattr(type(item), "get_secret_value")


def fields_of(item: Any) -> dict[str, Any] | None:
    """A record's declared fields, and a model's extra ones. `None` for what is no record."""
    kind = type(item)
    if is_model(item):
        declared = {name: part for name, part in vars(item).items() if name in kind.model_fields}
        return declared | (item.__pydantic_extra__ or {})
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(kind)}
    return attrs.asdict(item, recurse=False) if attrs.has(kind) else None


def shown_fields(item: Any) -> dict[str, Any] | None:
    """A record's fields, but for those that a model excludes from its dump."""
    if (fields := fields_of(item)) is None or not is_model(item):
        return fields
    excluded = {name for name, field in type(item).model_fields.items() if field.exclude}
    return {name: part for name, part in fields.items() if name not in excluded}


def state_of(item: Any) -> dict[str, Any] | None:
    """All that a record holds: its fields, and the attributes that no dump shows."""
    if (fields := fields_of(item)) is None:
        return None
    if is_model(item):
        return fields | (item.__pydantic_private__ or {})
    return fields | {
        name: part
        for name, part in getattr(item, "__dict__", {}).items()
        if not name.startswith("__")
        and not isinstance(getattr(type(item), name, None), cached_property)
    }


def leaves(
    item: Any, path: KeyPath = (), met: set[int] | None = None
) -> Iterator[tuple[KeyPath, Any]]:
    """Each part of a value that has no parts, with its path.

    A record is entered once, since a private attribute may lead back to it.
    """
    met = set() if met is None else met
    if type(item) in SCALARS:
        yield path, item
    elif isinstance(item, (Mapping, *COLLECTIONS)):
        for key, part in item.items() if isinstance(item, Mapping) else enumerate(item):
            yield from leaves(part, (*path, key), met)
    elif (state := state_of(item)) is None:
        yield path, item
    elif id(item) not in met:
        met.add(id(item))
        yield from leaves(state, path, met)


def converted(data: Any, kind: Any) -> Any:
    """`kind(data)` for a scalar type, or `data` itself if that would lose something."""
    new = kind(data)
    is_read = type(data) is str and kind is not bool  # `bool("no")` is true
    is_written = kind is str and type(data) in SCALARS
    return new if is_read or is_written or new == data else data


def built_in(item: Any) -> Any:
    """The built-in value that `item` stands for, or `item` itself. Its parts are not converted."""
    if type(item) in SCALARS:
        return item
    if is_record(type(item)):
        return fields_of(item)
    if full_name(type(item)) in ("uuid.UUID", "decimal.Decimal"):  # by name, to spare the imports
        return str(item)
    return next((plain(item) for kind, plain in _PLAINER if isinstance(item, kind)), item)


_PLAINER: list[tuple[Any, Callable[[Any], Any]]] = [
    (Enum, lambda item: item.value),
    (str, str.__str__),  # a subclass's own may give other text
    (date | time, lambda item: item.isoformat()),
    (PathLike, fspath),
    (int, int),
    (float, float),
]
