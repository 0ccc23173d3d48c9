"""Makes a declared type of data, with cattrs. Importing this module imports cattrs.

cattrs converts arrays, objects and fields, and gathers every error with its path. Alone it would
also coerce: 2.9 to 2, "no" to True, text to a list of letters. So each type reaches it wrapped in
`Declared`, whose hooks check the data first.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from enum import Enum
from functools import cached_property, lru_cache, partial
from types import GenericAlias, NoneType
from typing import Annotated, Any, NotRequired, TypedDict, get_args, get_origin

from attrs import Factory, field, frozen
from cattrs import Converter
from cattrs.errors import (
    AttributeValidationNote,
    BaseValidationError,
    ForbiddenExtraKeysError,
    IterableValidationNote,
)

from .._errors import DefinitionError
from . import hints, models
from .hints import Fit
from .misfits import Fault, misfit, shown
from .records import KeyPath, built_in, converted

_WANTED = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    bytes: "bytes",
    NoneType: "null",
    "date-time": 'a date and time such as "2030-01-31T09:30:00"',
    "date": 'a date such as "2030-01-31"',
    "time": 'a time such as "09:30:00"',
    "path": "a path",
    "uuid": "a UUID",
    "decimal": 'a decimal number such as "12.50"',
}
_RESPELLED = (str, int), (str, float), (int, str), (float, str)


@frozen(cache_hash=True, repr=False)  # cattrs writes the repr, unescaped, into code that it makes
class Declared:
    """A type, as the key under which cattrs caches its hook.

    A hint is no safe key by itself: it may be unhashable, and `A | B` equals `B | A`.
    """

    hint: Any = field(converter=hints.bare, hash=False)
    fit: Fit
    is_key: bool = False
    _spelling: str = Factory(lambda self: repr(self.hint), takes_self=True)

    @property
    def kind(self) -> Any:
        return get_origin(self.hint) or self.hint

    @cached_property
    def form(self) -> str:
        return hints.form_of(self.hint)


class _Faults(Exception):
    def __init__(self, *found: Fault, wanted: str = "") -> None:
        self.found = found
        self.wanted = wanted  # set if the data is of the wrong JSON type altogether


def _wrong(data: Any, wanted: str) -> _Faults:
    return _Faults(((), f"must be {wanted}, not {shown(data)}"), wanted=wanted)


# The results of unions in this call. Each arm reads the same data, so without this cache nested
# unions would take exponential time.
_unions: ContextVar[dict[tuple[int, Declared], tuple[Any, Any]]] = ContextVar("fsm_unions")


def structure(data: Any, hint: Any, fit: Fit) -> Any:
    declared, token = Declared(hint, fit), _unions.set({})
    try:
        return _structure(_converter(declared), data, declared)
    except (_Faults, BaseValidationError) as error:
        failure = error
    finally:
        _unions.reset(token)
    raise misfit(_faults(failure))  # out here, so that a bug's traceback has no tree of errors


@lru_cache(256)
def _converter(declared: Declared) -> Converter:
    """One for each type: a converter keeps alive every class that it has seen."""
    converter = Converter(forbid_extra_keys=True)
    converter.register_structure_hook_func(
        lambda hint: isinstance(hint, Declared), partial(_structure, converter)
    )
    return converter


def _structure(converter: Converter, data: Any, it: Declared) -> Any:
    if type(data) is it.hint:
        return data
    try:
        return (_key if it.is_key else _HOOKS[it.form])(converter, data, it)
    except _Faults:
        if data is None and it.fit is Fit.STORED:
            return None
        raise


def _faults(error: Exception, path: KeyPath = ()) -> Iterator[Fault]:
    """The faults in cattrs' tree of errors. Any other error is a bug in the type, and is raised."""
    for note in getattr(error, "__notes__", ()):
        if isinstance(note, AttributeValidationNote):
            path = *path, note.name
        elif isinstance(note, IterableValidationNote):
            path = *path, note.index
    if isinstance(error, BaseValidationError):
        for inner in error.exceptions:
            yield from _faults(inner, path)
    elif isinstance(error, _Faults):
        yield from ((path + below, what) for below, what in error.found)
    elif isinstance(error, ForbiddenExtraKeysError):
        for key in sorted(error.extra_fields):
            yield (*path, key), "is not a field, so leave it out"
    elif isinstance(error, KeyError) and error.__traceback__ and not error.__traceback__.tb_next:
        # Raised by cattrs' own look-up, and not by code that it called.
        yield path, "is missing"
    else:
        raise error


def _made(make: Any, *arguments: Any) -> Any:
    """Calls a constructor, which may have rules of its own."""
    try:
        return make(*arguments)
    except (ValueError, TypeError, AssertionError) as error:
        raise _Faults(((), str(error.args[0] if error.args else repr(error)))) from None


# --- Arrays and objects


def _array(converter: Converter, data: Any, it: Declared) -> Any:
    if not isinstance(data, list | tuple):
        raise _wrong(data, "an array")
    if fixed := hints.item_hints(it.hint, 0):
        if len(fixed) != len(data):
            raise _Faults(((), f"must have {len(fixed)} items, not {len(data)}"))
        return converter.structure(data, _of(tuple, *(Declared(item, it.fit) for item in fixed)))
    [item] = hints.item_hints(it.hint, 1)
    items = converter.structure(data, _of(list, Declared(item, it.fit)))
    built = _made(tuple if it.kind is Sequence else hints.SEQUENCES[it.kind], items)
    if len(built) < len(data):
        raise _Faults(((), "must not hold the same item twice"))
    return built


def _mapping(converter: Converter, data: Any, it: Declared) -> Any:
    if not isinstance(data, dict):
        raise _wrong(data, "an object")
    key, value = hints.entry_hints(it.hint)
    entries = _of(dict, Declared(key, it.fit, is_key=True), Declared(value, it.fit))
    built = converter.structure(data, entries)
    if len(built) < len(data):
        raise _Faults(((), "must not hold the same key twice"))
    if it.kind is defaultdict:
        return defaultdict(value, built)
    return built if it.kind.__module__ == "collections.abc" else _made(it.kind, built)


def _of(collection: type, *parts: Declared) -> Any:
    return GenericAlias(collection, parts)


def _key(converter: Converter, key: str, it: Declared) -> Any:
    """JSON's keys are text, so a key that was an integer is spelled out."""
    try:
        return _structure(converter, key, Declared(it.hint, it.fit))
    except _Faults:
        with suppress(ValueError):
            if str(int(key)) == key:
                return _structure(converter, int(key), Declared(it.hint, it.fit))
        raise


def _record(converter: Converter, data: Any, it: Declared) -> Any:
    fields, as_dict = _fields(it)
    if hints.is_named_tuple(it.kind):
        if not isinstance(data, list) or len(data) > len(fields):
            raise _wrong(data, f"an array of {len(fields)} items")
        data = dict(zip(fields, data, strict=False))
    if not isinstance(data, dict):
        raise _wrong(data, "an object")
    known = {name: part for name, part in data.items() if name in fields}
    if hints.is_typed_dict(it.kind):  # it can hold keys that it does not declare
        return data | converter.structure(known, as_dict)
    values = converter.structure(data if it.fit is Fit.EXACT else known, as_dict)
    arguments = {taken: values[name] for name in values if (taken := fields[name].argument)}
    record = _made(partial(it.kind, **arguments))
    for name in values:
        if fields[name].argument is None:
            object.__setattr__(record, name, values[name])  # the class may be frozen
    return record


@lru_cache(512)
def _fields(it: Declared) -> tuple[dict[str, hints.Field], Any]:
    """A record's fields, and a TypedDict of them, so that one hook serves every sort of record."""
    fields = hints.declared_fields(it.hint) or {}
    types: dict[str, Any] = {name: Declared(each.hint, it.fit) for name, each in fields.items()}
    optional = {name: NotRequired[types[name]] for name in fields if not fields[name].required}
    return fields, TypedDict("Fields", types | optional)  # type: ignore[operator]


# --- Unions


def _union(converter: Converter, data: Any, it: Declared) -> Any:
    if type(data) in get_args(it.hint):
        return data
    results, asked = _unions.get(), (id(data), it)
    if asked not in results:
        results[asked] = data, _first_arm(converter, data, it)  # holding `data` keeps its id
    if isinstance(result := results[asked][1], _Faults):
        raise _Faults(*result.found, wanted=result.wanted)  # a copy, as cattrs adds notes to it
    return result


def _first_arm(converter: Converter, data: Any, it: Declared) -> Any:
    """The value by the first arm that fits, or else the faults of the arm that came nearest."""
    arms = get_args(it.hint)
    tries = [(arm, Fit.EXACT) for arm in arms]
    if it.fit is not Fit.EXACT:
        tries += [(arm, it.fit) for arm in _likeliest(arms, data)]
    failures = {}  # of each arm's last try
    for arm, fit in tries:
        try:
            return _structure(converter, data, Declared(arm, fit))
        except (_Faults, BaseValidationError) as error:
            failures[id(arm)] = _Faults(*_faults(error), wanted=getattr(error, "wanted", ""))
    if near := [faults for faults in failures.values() if not faults.wanted]:
        return min(near, key=lambda faults: len(faults.found))
    return _wrong(data, " or ".join(dict.fromkeys(each.wanted for each in failures.values())))


def _likeliest(arms: Sequence[Any], data: Any) -> list[Any]:
    """The arms that may be meant by data which fits none exactly, the likeliest first."""
    forms = [(arm, hints.form_of(hints.bare(arm))) for arm in arms if arm is not NoneType]
    if not isinstance(data, list | dict) or all(form == "scalar" for _, form in forms):
        return [arm for arm, _ in forms]

    def dropped_keys(arm: Any) -> int:
        fields = hints.declared_fields(hints.bare(arm)) or data
        return sum(key not in fields for key in data) if isinstance(data, dict) else 0

    return sorted((arm for arm, form in forms if form != "scalar"), key=dropped_keys)


# --- Single values


def _by_pydantic(converter: Converter, data: Any, it: Declared) -> Any:
    from pydantic import BaseModel, ValidationError

    if it.hint is BaseModel:  # Pydantic would make a broken instance
        raise DefinitionError("BaseModel has no fields: declare the model's own class")
    is_reply = isinstance(it.hint, type) and models.is_from_an_sdk(it.hint) and type(data) is dict
    try:
        return models.validate(data, it.hint, _adapter(it))
    except ValidationError as error:
        if it.fit is Fit.STORED and is_reply:  # a provider may send what its SDK does not declare
            return it.hint.model_construct(**data)
        if it.fit is Fit.STORED and it.kind is Annotated:  # nothing enforced the constraint
            return _structure(converter, data, Declared(get_args(it.hint)[0], it.fit))
        if it.fit is Fit.STORED and it.kind in hints.UNIONS:
            return _union(converter, data, it)
        found = error.errors(include_url=False)
        raise _Faults(*((each["loc"], _worded(each)) for each in found)) from None


@lru_cache(512)
def _adapter(it: Declared) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(it.hint)


def _worded(error: Mapping[str, Any]) -> str:
    if error["type"] == "missing":
        return "is missing"
    return f"{error['msg']} (it is {shown(error['input'])})"


def _choice(_: Converter, data: Any, it: Declared) -> Any:
    options = get_args(it.hint) or list(it.hint)
    for option in options:
        written = built_in(option)
        written = list(written) if isinstance(written, tuple) else written
        if written == data and isinstance(written, bool) == isinstance(data, bool):
            return option
    if isinstance(it.hint, type(Enum)) and type(data) in (str, int):
        with suppress(ValueError):  # flags combine, and an enum may have a `_missing_`
            return it.hint(data)
    raise _wrong(data, f"one of {', '.join(shown(built_in(each)) for each in options)}")


def _text(_: Converter, data: Any, it: Declared) -> Any:
    name = hints.text_format(it.kind)
    with suppress(ValueError, ArithmeticError):
        if type(data) is str or (name == "decimal" and type(data) in (int, float)):
            return getattr(it.kind, "fromisoformat", it.kind)(str(data))
    raise _wrong(data, _WANTED[name])


def _scalar(_: Converter, data: Any, it: Declared) -> Any:
    base = hints.scalar_base(it.kind)
    # JSON has one kind of number, so 2 will do for a float and 2.0 for an int.
    if base is int and type(data) is float and data.is_integer():
        data = int(data)
    if base is float and type(data) is int:
        data = float(data) if abs(data) <= 2**sys.float_info.mant_dig else data
    elif type(data) is not base:
        data = _converted(data, base, it.fit)
        if type(data) is not base:
            return data
    return data if it.kind is base else _made(it.kind, data)


def _converted(data: Any, base: type, fit: Fit) -> Any:
    """For data of another type than the scalar type `base`."""
    with suppress(ValueError, TypeError):
        if fit is Fit.STORED and data is not None:
            return data if base in (bytes, NoneType) else converted(data, base)
        is_flag = base is bool and type(data) is int and data in (0, 1)
        if fit is Fit.LENIENT and (is_flag or (type(data), base) in _RESPELLED):
            return base(data)
    raise _wrong(data, _WANTED[base])


def _refuse(_: Converter, data: Any, it: Declared) -> Any:
    name = getattr(it.kind, "__qualname__", None) or f"{it.kind!r:.100}"
    raise DefinitionError(f"{name} cannot be rebuilt from JSON data")


_HOOKS: dict[str, Callable[[Converter, Any, Declared], Any]] = {
    "any": lambda _, data, it: data,
    "pydantic": _by_pydantic,
    "union": _union,
    "choice": _choice,
    "array": _array,
    "record": _record,
    "mapping": _mapping,
    "text": _text,
    "scalar": _scalar,
    "": _refuse,
}
