"""To the stored form, which is JSON data, and back."""

import math
from collections.abc import Mapping
from typing import Any

from .._errors import DefinitionError
from .._limits import MAX_DEPTH, MAX_VALUE
from . import losses, models
from .rebuilding import rebuild
from .records import Place, built_in, fields_of, is_model, is_secret, state_of
from .tagging import bytes_as_json, escaped, looks_tagged, untagged


class NotData(DefinitionError):
    """The value cannot be kept as JSON data."""


class OverLimit(NotData):
    """The value is too large or too deep."""


def to_data(value: Any, what: str, *, whole: bool = True, untyped: bool = False) -> Any:
    """A copy of `value` made of JSON's own types. `what` names it in the error.

    A record that would not come back the same is refused. Without `whole`, it is written as it
    shows itself, for a description that nothing is rebuilt from. No secret is written either way.
    `untyped` says that it will be read as data, so a dataclass need not be fit to rebuild.
    """
    if type(value) is str and _size(value) <= MAX_VALUE:  # the usual output
        return value
    try:
        return _Writer(what, whole, untyped).write(value, (), in_record=False)
    except RecursionError:  # a model that holds itself
        raise OverLimit(f"{what} is nested deeper than the limit of {MAX_DEPTH}") from None


def copy(data: Any) -> Any:
    """A reader's own copy of stored data, with bytes as bytes."""
    if type(data) is dict:
        own = {key: copy(item) for key, item in data.items()}
        return untagged(own) if len(own) == 1 and looks_tagged(own) else own
    return [copy(item) for item in data] if type(data) is list else data


def check_kept(
    value: Any, data: Any, hint: Any, what: str, place: Place = (), read: losses.Read = rebuild
) -> None:
    """Refuses a value whose stored `data`, `read` as `hint`, would be another value."""
    if loss := losses.first_loss(value, copy(data), hint, read):
        raise _refusal(f"{what} cannot be kept whole", loss[0], place + loss[1])


class _Writer:
    def __init__(self, what: str, whole: bool, untyped: bool) -> None:
        self._what, self._whole, self._untyped, self._room = what, whole, untyped, MAX_VALUE

    def write(self, item: Any, place: Place, in_record: bool) -> Any:
        self._room -= _size(item)
        if self._room < 0:
            raise OverLimit(f"{self._what} is larger than the limit of {MAX_VALUE >> 20} MB")
        if _is_scalar(item):
            return item
        if len(place) >= MAX_DEPTH:
            raise OverLimit(f"{self._what} is nested deeper than the limit of {MAX_DEPTH}")
        if isinstance(item, list | tuple):
            return [self.write(part, (*place, i), in_record) for i, part in enumerate(item)]
        if isinstance(item, Mapping):
            return self._mapping(item, place, in_record)
        if is_secret(item):
            raise self._not_json(f"a secret ({type(item).__name__}), which is never stored", place)
        if isinstance(item, bytes | bytearray):
            return bytes_as_json(item)
        if (fields := self._fields(item, place)) is not None:
            data = self.write(fields, place, True)
            # An outer record's check covers inner ones, but a model's dump needs its own.
            in_doubt = _has_attributes(item) if self._untyped else not in_record
            if self._whole and (is_model(item) or in_doubt):
                check_kept(item, data, type(item), self._what, place)
            return data
        if in_record and isinstance(item, set | frozenset):  # its field's type brings it back
            return self.write(sorted(item, key=repr), place, True)
        if (plain := built_in(item)) is not item:
            return self.write(plain, place, in_record)
        found = repr(item) if type(item) is float else f"a {type(item).__name__}"
        raise self._not_json(found, place)

    def _mapping(self, item: Mapping[Any, Any], place: Place, in_record: bool) -> Any:
        data = {
            self._key(key, place): self.write(part, (*place, key), in_record)
            for key, part in item.items()
        }
        if len(data) < len(item):
            raise self._not_json("two keys that are the same as text", place)
        return escaped(data)

    def _key(self, item: Any, place: Place) -> str:
        plain = self.write(item, place, in_record=False)
        if type(plain) not in (str, int):
            raise self._not_json(f"the key {item!r:.60}", place)
        return str(plain)

    def _fields(self, item: Any, place: Place) -> Any:
        if is_model(item):
            data = models.dump(item, keep_bytes=self._whole)
            if secret := losses.secret_in(item, data, masked_too=self._whole):
                raise self._not_json(secret[0], place + secret[1])
            return data
        if hasattr(item, "model_dump") and not isinstance(item, type):  # it imitates a model
            return item.model_dump(mode="json", by_alias=True)
        return fields_of(item)

    def _not_json(self, found: str, place: Place) -> NotData:
        return _refusal(f"{self._what} is not JSON data", found, place)


def _has_attributes(record: Any) -> bool:
    """Whether it holds more than its fields."""
    return len(state_of(record) or ()) > len(fields_of(record) or ())


def _refusal(claim: str, found: str, place: Place) -> NotData:
    where = "".join(f"[{part!r:.60}]" for part in place)
    return NotData(f"{claim}: {found}" + (f" at {where}" if where else ""))


def _size(item: Any) -> int:
    """About its bytes as JSON. Nothing is free, or endless empty items would pass."""
    if type(item) is str:
        return max(4, len(item) if item.isascii() else len(item.encode(errors="replace")))
    if type(item) is int:
        return 4 + item.bit_length() // 3
    return max(4, len(item)) if isinstance(item, (bytes, bytearray)) else 4


def _is_scalar(item: Any) -> bool:
    kind = type(item)
    if kind is float:
        return math.isfinite(item)
    if kind is int:
        return bool(item.bit_length() < 10_000)  # Python refuses to parse far longer ones
    return kind is str or kind is bool or item is None
