"""What tells one call from another: a digest of its arguments."""

import json
import sys
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from datetime import datetime
from enum import Enum, auto
from functools import partial
from hashlib import sha256
from typing import Any

from .._values import NotData, bytes_as_json, models
from .._values.records import (
    COLLECTIONS,
    SCALARS,
    built_in,
    fields_of,
    full_name,
    is_secret,
    shown_fields,
    state_of,
)


class Detail(Enum):
    """How much of a record counts."""

    SHOWN = auto()  # the fields that its data shows
    DECLARED = auto()  # also its secrets and excluded fields
    ALL = auto()  # also its private attributes, which may differ at each start, as a time does


_PARTS = {Detail.SHOWN: shown_fields, Detail.DECLARED: fields_of, Detail.ALL: state_of}


def digest(
    name: str, arguments: Mapping[str, Any], detail: Detail = Detail.DECLARED, *, unset: bool = True
) -> str:
    """A hash that is the same in every process for equal calls, and differs for any others.

    Classes count. With `unset`, so does which fields of a model were left out, since a request
    that is made of it lacks them. An argument that cannot be compared raises `NotData`.
    """
    spelled = {}
    for argument, value in arguments.items():
        try:
            spelled[argument] = _Speller(detail, unset).spell(value, hidden=False)
        except (NotData, RecursionError) as error:
            raise NotData(f"the argument {argument!r} cannot be compared: {error}") from None
    return hashed([name, "exactly", spelled])


def hashed(data: Any) -> str:
    return sha256(json.dumps(data, sort_keys=True, default=bytes_as_json).encode()).hexdigest()


class _Speller:
    """Gives JSON data that only an equal value of the same classes has. Never store it: hash it.

    In a record's hidden parts, what is not data is left out, such as a lock or a client.
    """

    def __init__(self, detail: Detail, unset: bool) -> None:
        self._detail, self._unset = detail, unset
        # Hidden parts may lead back to their owner, so each is read once. Held, to keep its id.
        self._hidden: dict[int, tuple[Any, str | None]] = {}

    def spell(self, item: Any, hidden: bool) -> Any:
        if type(item) in SCALARS:
            return item
        if not hidden:
            return self._parts(item, False)
        if id(item) not in self._hidden:
            self._hidden[id(item)] = item, None
            with suppress(NotData):
                self._hidden[id(item)] = item, hashed(self._parts(item, True))
        return self._hidden[id(item)][1]

    def _parts(self, item: Any, hidden: bool) -> list[Any]:
        parts: Any
        spell = partial(self.spell, hidden=hidden)
        if is_secret(item):
            parts = None if self._detail is Detail.SHOWN else spell(item.get_secret_value())
        elif isinstance(item, bytes | bytearray):
            parts = sha256(item).hexdigest()
        elif isinstance(item, Mapping):
            pairs = [[spell(key), spell(part)] for key, part in item.items()]
            parts = pairs if isinstance(item, OrderedDict) else sorted(pairs, key=_by_key)
        elif isinstance(item, COLLECTIONS):
            items = [spell(part) for part in item]
            parts = sorted(items, key=json.dumps) if isinstance(item, Set) else items
        elif (shown := shown_fields(item)) is not None:
            parts = {name: spell(part) for name, part in shown.items()}
            for name, part in (_PARTS[self._detail](item) or {}).items():
                if name not in shown and (spelled := self.spell(part, True)) is not None:
                    parts[name] = spelled
            if self._unset and (left_out := models.left_out(item)):
                parts = [parts, left_out]
        else:
            zone = item.tzinfo if isinstance(item, datetime) else None  # an offset does not name it
            parts = [spell(_stands_for(item)), getattr(zone, "key", None)]
        return [full_name(type(item)), parts]


def _by_key(pair: list[Any]) -> str:
    return json.dumps(pair[0])


def _stands_for(value: Any) -> Any:
    if (plain := built_in(value)) is not value:
        return plain
    if hasattr(type(value), "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if "pydantic" in sys.modules and not isinstance(value, Iterator):
        with suppress(ValueError):  # a model may hold a URL, a duration and the like
            return models.jsonable(value)
    raise NotData(f"it holds a {type(value).__name__}")


def is_plain(value: Any) -> bool:
    """Whether the value is made of JSON's own types alone."""
    if type(value) is dict:
        return all(type(key) is str and is_plain(part) for key, part in value.items())
    return all(map(is_plain, value)) if type(value) is list else type(value) in SCALARS
