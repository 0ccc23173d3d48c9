"""To the stored form, which is JSON data, and back."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

from .._errors import DefinitionError
from .._limits import MAX_DEPTH, MAX_VALUE
from . import losses, models
from .hints import Fit
from .records import KeyPath, built_in, fields_of, is_model, is_record, is_secret, state_of
from .tagging import bytes_as_json, escaped, looks_tagged, untagged

_T = TypeVar("_T")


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


def rebuild(data: Any, shape: type[_T], fit: Fit = Fit.EXACT) -> _T:
    """`data`, as a reader gets it, as a value of the type `shape`. Raises `Misfit`."""
    from .structuring import structure  # here, so that `import fsm` stays quick

    value: _T = structure(data, shape, fit)
    return value


def restore(data: Any, hint: Any) -> Any:
    """A function's stored result or argument, as its annotation. Raises `Misfit`."""
    return rebuild(data, hint, Fit.STORED)


def check_kept(
    value: Any, data: Any, hint: Any, what: str, path: KeyPath = (), read: losses.Read = rebuild
) -> None:
    """Refuses a value whose stored `data`, `read` as `hint`, would be another value."""
    if loss := losses.first_loss(value, copy(data), hint, read):
        raise _refusal(f"{what} cannot be kept whole", loss[0], path + loss[1])


class _Writer:
    def __init__(self, what: str, whole: bool, untyped: bool) -> None:
        self._what, self._whole, self._untyped, self._room = what, whole, untyped, MAX_VALUE

    def write(self, item: Any, path: KeyPath, in_record: bool) -> Any:
        self._room -= _size(item)
        if self._room < 0:
            raise OverLimit(f"{self._what} is larger than the limit of {MAX_VALUE >> 20} MB")
        if _is_scalar(item):
            return item
        if len(path) >= MAX_DEPTH:
            raise OverLimit(f"{self._what} is nested deeper than the limit of {MAX_DEPTH}")
        if isinstance(item, list | tuple):
            return [self.write(part, (*path, i), in_record) for i, part in enumerate(item)]
        if isinstance(item, Mapping):
            return self._mapping(item, path, in_record)
        if is_secret(item):
            raise self._not_json(f"a secret ({type(item).__name__}), which is never stored", path)
        if isinstance(item, bytes | bytearray):
            return bytes_as_json(item)
        if is_model(item) or _imitates_a_model(item) or is_record(type(item)):
            return self._record(item, path, in_record)
        if in_record and isinstance(item, set | frozenset):  # its field's type brings it back
            return self.write(sorted(item, key=repr), path, True)
        if (plain := built_in(item)) is not item:
            return self.write(plain, path, in_record)
        found = repr(item) if type(item) is float else f"a {type(item).__name__}"
        raise self._not_json(found, path)

    def _mapping(self, item: Mapping[Any, Any], path: KeyPath, in_record: bool) -> Any:
        data = {
            self._key(key, path): self.write(part, (*path, key), in_record)
            for key, part in item.items()
        }
        if len(data) < len(item):
            raise self._not_json("two keys that are the same as text", path)
        return escaped(data)

    def _key(self, item: Any, path: KeyPath) -> str:
        plain = self.write(item, path, in_record=False)
        if type(plain) not in (str, int):
            raise self._not_json(f"the key {item!r:.60}", path)
        return str(plain)

    def _record(self, item: Any, path: KeyPath, in_record: bool) -> Any:
        if is_model(item):
            fields = models.dump(item, keep_bytes=self._whole)
            if secret := losses.secret_in(item, fields, masked_too=self._whole):
                raise self._not_json(secret[0], path + secret[1])
        elif _imitates_a_model(item):
            fields = item.model_dump(mode="json", by_alias=True)
        else:
            fields = built_in(item)
        data = self.write(fields, path, True)
        # An outer record's check covers inner ones, but a model's dump needs its own.
        may_lose = _has_attributes(item) if self._untyped else not in_record
        if self._whole and (is_model(item) or may_lose):
            check_kept(item, data, type(item), self._what, path)
        return data

    def _not_json(self, found: str, path: KeyPath) -> NotData:
        return _refusal(f"{self._what} is not JSON data", found, path)


def _imitates_a_model(item: Any) -> bool:
    return hasattr(item, "model_dump") and not isinstance(item, type)


def _has_attributes(record: Any) -> bool:
    """Whether it holds more than its fields."""
    return len(state_of(record) or ()) > len(fields_of(record) or ())


def _refusal(claim: str, found: str, path: KeyPath) -> NotData:
    where = "".join(f"[{part!r:.60}]" for part in path)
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
