"""Makes JSON data of a value, with cattrs.

cattrs picks a hook by class, and converts arrays and objects. Alone it would go by annotations,
which a value may not match, and would never stop. So it is told that every item is a `_Part`, whose
hook keeps to the limits and then goes by the item's own class.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from attrs import Factory, define
from cattrs import Converter

from .._limits import MAX_DEPTH, MAX_VALUE
from . import losses, models
from .hints import Fit
from .misfits import NotData, OverLimit, refusal
from .records import KeyPath, built_in, fields_of, is_model, is_record, is_secret, state_of
from .tagging import bytes_as_json, copy, escaped


@define
class Writing:
    """One call of `to_data`: its options, and how far it has come."""

    what: str
    whole: bool
    untyped: bool
    as_sent: bool
    room: int = MAX_VALUE
    holders: list[Any] = Factory(list)  # from the value down to the part that is being written
    replaced: int = 0  # how many of those are written as something plainer
    records: int = 0  # how many are records

    def refusal(self, found: str, below: KeyPath = (), claim: str = "is not JSON data") -> NotData:
        return refusal(f"{self.what} {claim}", found, (*self._path(), *below))

    def _path(self) -> Iterator[Any]:
        for holder, part in pairwise(self.holders):
            if isinstance(holder, Mapping | list | tuple):
                entries = holder.items() if isinstance(holder, Mapping) else enumerate(holder)
                yield from [key for key, item in entries if item is part][:1]


_writing: ContextVar[Writing] = ContextVar("fsm_writing")


def unstructure(value: Any, writing: Writing) -> Any:
    token = _writing.set(writing)
    try:
        return _part(value)
    except RecursionError:
        raise OverLimit(f"{writing.what} is nested deeper than the limit of {MAX_DEPTH}") from None
    finally:
        _writing.reset(token)


def _part(item: Any) -> Any:
    writing = _writing.get()
    writing.room -= _size(item)
    if writing.room < 0:
        raise OverLimit(f"{writing.what} is larger than the limit of {MAX_VALUE >> 20} MB")
    if _is_scalar(item):
        return item
    if len(writing.holders) - writing.replaced >= MAX_DEPTH:
        raise RecursionError  # as Pydantic's does for a model that holds itself
    writing.holders.append(item)
    if is_secret(item):
        raise writing.refusal(f"a secret ({type(item).__name__}), which is never stored")
    kind: type = type(item)
    data = _hook_for(kind)(item)
    writing.holders.pop()
    return data


def _instead(plainer: Any) -> Any:
    """Writes this in place of the current part."""
    writing = _writing.get()
    writing.replaced += 1
    data = _part(plainer)
    writing.replaced -= 1
    return data


def _key(item: Any) -> str:
    if type(plain := _part(item)) not in (str, int):
        raise _writing.get().refusal(f"the key {item!r:.60}")
    return str(plain)


def _mapping(item: Mapping[Any, Any]) -> Any:
    if len(data := _entries(item)) < len(item):
        raise _writing.get().refusal("two keys that are the same as text")
    return escaped(data)


def _record(item: Any) -> Any:
    writing = _writing.get()
    if is_model(item):
        fields = models.dump(item, keep_bytes=writing.whole, as_sent=writing.as_sent)
        if secret := losses.secret_in(item, fields, masked_too=writing.whole):
            raise writing.refusal(*secret)
    elif _imitates_a_model(item):
        fields = item.model_dump(mode="json", by_alias=True)
    else:
        fields = fields_of(item)
    writing.records += 1
    data = _instead(fields)
    writing.records -= 1
    # An outer record's check covers inner ones, but a model's dump needs its own.
    may_lose = _has_attributes(item) if writing.untyped else not writing.records
    is_checked = writing.whole and (is_model(item) or may_lose)
    if is_checked and (loss := losses.first_loss(item, copy(data), type(item), Fit.EXACT)):
        raise writing.refusal(*loss, claim="cannot be kept whole")
    return data


def _other(item: Any) -> Any:
    if is_model(item) or _imitates_a_model(item) or is_record(type(item)):
        return _record(item)
    if _writing.get().records and isinstance(item, set | frozenset):
        return _instead(sorted(item, key=repr))  # its field's type brings it back
    if (plain := built_in(item)) is not item:
        return _instead(plain)
    raise _writing.get().refusal(repr(item) if type(item) is float else f"a {type(item).__name__}")


def _imitates_a_model(item: Any) -> bool:
    return hasattr(item, "model_dump") and not isinstance(item, type)


def _has_attributes(record: Any) -> bool:
    """Whether it holds more than its fields."""
    return len(state_of(record) or ()) > len(fields_of(record) or ())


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


class _Part: ...


class _Key: ...


_converter = Converter()
_converter.register_unstructure_hook(_Part, _part)
_converter.register_unstructure_hook(_Key, _key)
_entries = _converter.gen_unstructure_mapping(dict[_Key, _Part])
_items = _converter.gen_unstructure_iterable(list[_Part])
_converter.register_unstructure_hook_func(lambda kind: True, _other)
for _kinds, _hook in [
    ((list, tuple), _items),
    ((Mapping,), _mapping),
    ((bytes, bytearray), bytes_as_json),
    ((str, Path), _other),  # in place of cattrs' own, which leave a subclass as it is
]:
    for _kind in _kinds:
        _converter.register_unstructure_hook(_kind, _hook)


@lru_cache(512)  # the converter's own cache would keep every class alive
def _hook_for(kind: type) -> Callable[[Any], Any]:
    return _converter.get_unstructure_hook(kind, cache_result=False)
