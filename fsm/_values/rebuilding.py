"""Makes a declared type of data, and names each part that does not fit.

cattrs is not used here, because it coerces: 2.9 to 2, "no" to True, text to a list of letters.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin

from .._errors import DefinitionError
from . import hints, models
from .records import SCALARS, Place, built_in

_T = TypeVar("_T")
Fault = tuple[Place, str]

_MOST_FAULTS = 20  # named in one message
_LONGEST_LIST = 3_000  # characters; a longer reason would be cut in the log
_SCALAR_NAMES = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    bytes: "bytes",
    NoneType: "null",
}
_FORMAT_NAMES = {
    "date-time": 'a date and time such as "2030-01-31T09:30:00"',
    "date": 'a date such as "2030-01-31"',
    "time": 'a time such as "09:30:00"',
    "path": "a path",
    "uuid": "a UUID",
    "decimal": 'a decimal number such as "12.50"',
}


class Misfit(DefinitionError, ValueError):
    """Data does not fit a type or a schema. The message is feedback for whoever wrote the data."""


class _Faults(Exception):
    def __init__(self, *found: Fault, wanted: str = "") -> None:
        self.found = found
        self.wanted = wanted  # set if the data is of the wrong sort altogether


def rebuild(data: Any, shape: type[_T], *, lenient: bool = False) -> _T:
    """`data`, as a reader gets it, as a value of the type `shape`. Raises `Misfit`.

    With `lenient`, unknown keys are left out, and numbers and their text stand for each other.
    """
    try:
        value: _T = _Builder(lenient).build(data, shape, ())
    except _Faults as faults:
        raise misfit(faults.found) from None
    return value


def misfit(faults: Iterable[Fault]) -> Misfit:
    """Feedback goes into a prompt, so long faults and long lists are cut."""
    every = list(faults)
    named = [
        f"{_cut(_json_path(place), 80)}: {_cut(what, 200)}" for place, what in every[:_MOST_FAULTS]
    ]
    while sum(map(len, named)) > _LONGEST_LIST:
        named.pop()
    more = [f"and {len(every) - len(named):,} more"] if every[len(named) :] else []
    return Misfit(f"Make the output fit its schema: {'; '.join(named + more)}.")


def _json_path(place: Place) -> str:
    return "$" + "".join(f"[{part}]" if type(part) is int else f".{part}" for part in place)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 3]} ... {text[2 - most // 2 :]}"


def _shown(data: Any) -> str:
    if type(data) in SCALARS:
        return _cut(json.dumps(data, ensure_ascii=False), 40)
    kind = type(data).__name__
    return {"list": "an array", "dict": "an object"}.get(kind, kind)


def _wrong(data: Any, wanted: str, place: Place) -> _Faults:
    return _Faults((place, f"must be {wanted}, not {_shown(data)}"), wanted=wanted)


class _Builder:
    def __init__(self, lenient: bool) -> None:
        self._lenient = lenient
        # Each arm of a union reads the same data, so nested unions would take exponential time.
        self._unions: dict[tuple[Place, str], Any] = {}

    def build(self, data: Any, hint: Any, place: Place) -> Any:
        if type(data) is hint:
            return data
        hint = hints.bare(hint)
        kind = get_origin(hint) or hint
        if hint is Any:
            return data
        if hints.is_pydantic(hint):
            return _validated(data, hint, place)
        if kind in hints.UNIONS:
            return self._union(data, hint, place)
        if kind is Literal or (isinstance(kind, type) and issubclass(kind, Enum)):
            return _choice(data, hint, place)
        if kind in hints.SEQUENCES:
            return self._collection(data, hint, place)
        if (fields := hints.declared_fields(hint)) is not None:
            return self._record(data, kind, fields, place)
        if isinstance(kind, type) and issubclass(kind, Mapping):
            return self._mapping(data, hint, place)
        return _leaf(_respelled(data, kind) if self._lenient else data, kind, place)

    def _each(self, parts: Iterable[tuple[Any, Any, Any]], place: Place, *known: Fault) -> Any:
        """Builds each (key, data, hint), and gathers the faults of all of them."""
        built, faults = {}, list(known)
        for key, data, hint in parts:
            try:
                built[key] = self.build(data, hint, (*place, key))
            except _Faults as more:
                faults += more.found
        if faults:
            raise _Faults(*faults)
        return built

    def _collection(self, data: Any, hint: Any, place: Place) -> Any:
        if not isinstance(data, list | tuple):
            raise _wrong(data, "an array", place)
        wanted = hints.item_hints(hint, len(data))
        if len(wanted) != len(data):
            raise _Faults((place, f"must have {len(wanted)} items, not {len(data)}"))
        items = self._each(zip(range(len(data)), data, wanted, strict=True), place).values()
        kind = get_origin(hint) or hint
        built = _made(place, tuple if kind is Sequence else hints.SEQUENCES[kind], items)
        if len(built) < len(data):
            raise _Faults((place, "must not hold the same item twice"))
        return built

    def _mapping(self, data: Any, hint: Any, place: Place) -> Any:
        if not isinstance(data, dict):
            raise _wrong(data, "an object", place)
        key_hint, value_hint = hints.entry_hints(hint)
        values = self._each(((key, part, value_hint) for key, part in data.items()), place)
        built = {self._key(key, key_hint, (*place, key)): part for key, part in values.items()}
        if len(built) < len(data):
            raise _Faults((place, "must not hold the same key twice"))
        kind = get_origin(hint) or hint
        if kind is defaultdict:
            return defaultdict(value_hint, built)
        return built if kind.__module__ == "collections.abc" else _made(place, kind, built)

    def _key(self, key: str, hint: Any, place: Place) -> Any:
        """JSON's keys are text, so a key that was an integer is spelled out."""
        try:
            return self.build(key, hint, place)
        except _Faults:
            with suppress(ValueError):
                if str(int(key)) == key:
                    return self.build(int(key), hint, place)
            raise

    def _record(self, data: Any, kind: Any, fields: dict[str, hints.Field], place: Place) -> Any:
        if hints.is_named_tuple(kind):
            if not isinstance(data, list) or len(data) > len(fields):
                raise _wrong(data, f"an array of {len(fields)} items", place)
            data = dict(zip(fields, data, strict=False))
        if not isinstance(data, dict):
            raise _wrong(data, "an object", place)
        is_open = hints.is_typed_dict(kind)  # it can hold keys that it does not declare
        missing = [name for name, field in fields.items() if field.required and name not in data]
        unknown = [name for name in data if name not in fields and not (is_open or self._lenient)]
        built = self._each(
            ((name, data[name], field.hint) for name, field in fields.items() if name in data),
            place,
            *(((*place, name), "is missing") for name in missing),
            *(((*place, name), "is not a field, so leave it out") for name in unknown),
        )
        if is_open:
            return data | built
        arguments = {taken: built[name] for name in built if (taken := fields[name].argument)}
        record = _made(place, partial(kind, **arguments))
        for name in built:
            if fields[name].argument is None:
                object.__setattr__(record, name, built[name])
        return record

    def _union(self, data: Any, hint: Any, place: Place) -> Any:
        if type(data) in get_args(hint):
            return data
        if (asked := (place, repr(hint))) not in self._unions:
            self._unions[asked] = self._first_arm(data, hint, place)
        if isinstance(outcome := self._unions[asked], _Faults):
            raise outcome
        return outcome

    def _first_arm(self, data: Any, hint: Any, place: Place) -> Any:
        """The value by the first arm that fits, or else the faults of the arm that came nearest."""
        failures = []
        for arm in get_args(hint):
            try:
                return self.build(data, arm, place)
            except _Faults as faults:
                failures.append(faults)
        if near := [faults for faults in failures if not faults.wanted]:
            return min(near, key=lambda faults: len(faults.found))
        return _wrong(data, " or ".join(dict.fromkeys(each.wanted for each in failures)), place)


def _made(place: Place, make: Any, *arguments: Any) -> Any:
    """Calls a constructor, which may have rules of its own."""
    try:
        return make(*arguments)
    except (ValueError, TypeError, AssertionError) as error:
        raise _Faults((place, str(error.args[0] if error.args else repr(error)))) from None


def _validated(data: Any, hint: Any, place: Place) -> Any:
    from pydantic import BaseModel, ValidationError

    if hint is BaseModel:  # Pydantic would make a broken instance
        raise DefinitionError("BaseModel has no fields: declare the model's own class")
    try:
        return models.validate(data, hint)
    except ValidationError as error:
        found = error.errors(include_url=False)
        raise _Faults(*(((*place, *each["loc"]), _worded(each)) for each in found)) from None


def _worded(error: Mapping[str, Any]) -> str:
    if error["type"] == "missing":
        return "is missing"
    return f"{error['msg']} (it is {_shown(error['input'])})"


def _choice(data: Any, hint: Any, place: Place) -> Any:
    options = get_args(hint) or list(hint)
    for option in options:
        written = built_in(option)
        written = list(written) if isinstance(written, tuple) else written
        if written == data and isinstance(written, bool) == isinstance(data, bool):
            return option
    if isinstance(hint, type) and type(data) in (str, int):
        with suppress(ValueError):  # flags combine, and an enum may have a `_missing_`
            return hint(data)
    raise _wrong(data, f"one of {', '.join(_shown(built_in(each)) for each in options)}", place)


def _respelled(data: Any, kind: Any) -> Any:
    if (type(data), kind) in {(str, int), (str, float), (int, str), (float, str)}:
        with suppress(ValueError):
            return kind(data)
    return bool(data) if kind is bool and type(data) is int and data in (0, 1) else data


def _leaf(data: Any, kind: Any, place: Place) -> Any:
    if not isinstance(kind, type):
        raise DefinitionError(f"{kind!r:.100} cannot be rebuilt from JSON data")
    if form := hints.text_format(kind):
        is_number = form == "decimal" and type(data) in (int, float)
        with suppress(ValueError, ArithmeticError):
            if type(data) is str or is_number:
                return getattr(kind, "fromisoformat", kind)(str(data))
        raise _wrong(data, _FORMAT_NAMES[form], place)
    base = next((base for base in _SCALAR_NAMES if issubclass(kind, base)), None)
    if base is None:
        raise DefinitionError(f"{kind.__qualname__} cannot be rebuilt from JSON data")
    # JSON has one kind of number, so 2 will do for a float and 2.0 for an int.
    if base is int and type(data) is float and data.is_integer():
        data = int(data)
    if base is float and type(data) is int and abs(data) <= 2**sys.float_info.mant_dig:
        data = float(data)
    if type(data) is not base and (base, type(data)) != (float, int):
        raise _wrong(data, _SCALAR_NAMES[base], place)
    return data if kind is base else _made(place, kind, data)
