"""Reads type annotations, for those who rebuild a type or describe it."""

import dataclasses
import typing
from collections import abc, deque
from datetime import date, datetime, time
from enum import Enum, auto
from functools import cache, lru_cache
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import attrs

from .records import full_name

UNIONS = Union, UnionType

# What is built for each kind of collection that may be declared.
SEQUENCES: dict[Any, Any] = {
    **{kind: kind for kind in (list, tuple, set, frozenset, deque)},
    **dict.fromkeys((abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    abc.Set: frozenset,
    abc.MutableSet: set,
}

_WRAPPERS = Annotated, typing.Final, typing.Required, typing.NotRequired
_FORMATS = {datetime: "date-time", date: "date", time: "time", PurePath: "path"}
_FORMATS_BY_NAME = {"uuid.UUID": "uuid", "decimal.Decimal": "decimal"}  # to spare the imports


class Fit(Enum):
    """How closely data must match a type."""

    EXACT = auto()
    # Unknown keys are left out, and numbers and their text stand for each other.
    LENIENT = auto()
    # Also, `None` stays as it is, as does a scalar that converting would change, such as 2.9 for an
    # `int`. This is for a function's own values, which nothing holds to their annotations.
    STORED = auto()


def form_of(hint: Any) -> str:
    """How a type that is `bare` is written in JSON. Empty if it cannot be."""
    kind = get_origin(hint) or hint
    return next((form for form, applies in _FORMS.items() if applies(hint, kind)), "")


# The first that applies counts.
_FORMS: dict[str, abc.Callable[[Any, Any], Any]] = {
    "any": lambda hint, kind: hint is Any,
    "pydantic": lambda hint, kind: is_pydantic(hint),
    "union": lambda hint, kind: kind in UNIONS,
    "choice": lambda hint, kind: kind is Literal or isinstance(kind, type(Enum)),
    "": lambda hint, kind: not isinstance(kind, type),
    "array": lambda hint, kind: kind in SEQUENCES,
    "record": lambda hint, kind: declared_fields(hint) is not None,
    "mapping": lambda hint, kind: issubclass(kind, abc.Mapping),
    "text": lambda hint, kind: text_format(kind),
    "scalar": lambda hint, kind: scalar_base(kind),
}


class Field(NamedTuple):
    hint: Any
    required: bool
    argument: str | None  # of the constructor; `None` if that does not take the field


def bare(hint: Any) -> Any:
    """The type without aliases and qualifiers. What only Pydantic understands stays as it is."""
    origin = get_origin(hint)
    if hint is None:
        return NoneType
    if hint is object or isinstance(hint, TypeVar):
        return Any
    if origin in _WRAPPERS and not is_pydantic(hint):
        return bare(get_args(hint)[0])
    if is_alias(hint):
        alias = origin or hint
        given = dict(zip(alias.__type_params__, get_args(hint), strict=False))
        return bare(_filled(alias.__value__, given))
    return bare(hint.__supertype__) if isinstance(hint, typing.NewType) else hint


def is_alias(hint: Any) -> bool:
    return type(get_origin(hint) or hint).__name__ == "TypeAliasType"  # also typing_extensions'


def is_pydantic(hint: Any) -> bool:
    """Whether the type is Pydantic's to validate: a model, a constraint, a union of such."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return any(map(_is_pydantics_mark, arguments[1:]))
    if origin in UNIONS:
        return all(is_pydantic(arm) for arm in arguments if arm is not NoneType)
    marks = "__get_pydantic_core_schema__", "__pydantic_validator__"
    return any(hasattr(origin or hint, mark) for mark in marks)


def _is_pydantics_mark(mark: Any) -> bool:
    if type(mark).__name__ == "FieldInfo":  # Pydantic warns of a lone one that has only aliases
        return bool(mark.metadata or mark.discriminator or mark.description)
    return type(mark).__module__.startswith(("pydantic", "annotated_types"))


def text_format(kind: type) -> str:
    """The name of the format, for a class that is written as text. Otherwise empty."""
    known = (name for base, name in _FORMATS.items() if issubclass(kind, base))
    return next(known, _FORMATS_BY_NAME.get(full_name(kind), ""))


def scalar_base(kind: type) -> Any:
    """The built-in scalar type that a class is or extends, if any."""
    bases = bool, int, float, str, bytes, NoneType
    return next((base for base in bases if issubclass(kind, base)), None)


def is_typed_dict(kind: Any) -> bool:
    return hasattr(kind, "__required_keys__")  # also true of typing_extensions' own


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def declared_fields(hint: Any) -> dict[str, Field] | None:
    """The fields of a dataclass, attrs class, TypedDict or NamedTuple; otherwise `None`."""
    kind = get_origin(hint) or hint
    fields = _class_fields(kind) if isinstance(kind, type) else None
    if not fields:
        return fields
    given = dict(zip(getattr(kind, "__parameters__", ()), get_args(hint), strict=False))
    for base in getattr(kind, "__orig_bases__", ()):  # class Orders(Page[Order])
        names = getattr(get_origin(base), "__parameters__", ())
        given = dict(zip(names, get_args(base), strict=False)) | given
    if not given:
        return fields
    return {name: f._replace(hint=_filled(f.hint, given)) for name, f in fields.items()}


def _filled(hint: Any, given: dict[Any, Any]) -> Any:
    if isinstance(hint, TypeVar):
        return given.get(hint, hint)
    unfilled = getattr(hint, "__parameters__", ()) if get_origin(hint) else ()
    return hint[tuple(given.get(name, name) for name in unfilled)] if unfilled else hint


@lru_cache(maxsize=512)
def _class_fields(kind: Any) -> dict[str, Field] | None:
    @cache
    def hints() -> dict[str, Any]:
        return typing.get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)

    def field(name: str, required: bool, argument: str | None, hint: Any = Any) -> Field:
        return Field(hints().get(name, hint), required and argument is not None, argument)

    if dataclasses.is_dataclass(kind):
        missing = dataclasses.MISSING
        return {
            f.name: field(
                f.name,
                f.default is missing and f.default_factory is missing,
                f.name if f.init else None,
            )
            for f in dataclasses.fields(kind)
        }
    if attrs.has(kind):
        return {
            f.name: field(
                f.name, f.default is attrs.NOTHING, f.alias if f.init else None, f.type or Any
            )
            for f in attrs.fields(kind)
        }
    if is_typed_dict(kind):
        # `__required_keys__` misses qualifiers in annotations that are written as strings.
        said = {typing.Required: True, typing.NotRequired: False}
        return {
            name: field(name, said.get(get_origin(hint), name in kind.__required_keys__), name)
            for name, hint in hints().items()
        }
    if is_named_tuple(kind):
        return {name: field(name, name not in kind._field_defaults, name) for name in kind._fields}
    return None


def item_hints(hint: Any, count: int) -> list[Any]:
    """The types of a collection's items, if it has `count`. A tuple may fix another number."""
    arguments = get_args(hint)
    if get_origin(hint) is tuple and arguments and arguments[-1] is not ...:
        return list(arguments)
    return [arguments[0] if arguments else Any] * count


def entry_hints(hint: Any) -> tuple[Any, Any]:
    """The types of a mapping's keys and values."""
    key, value, *_ = *get_args(hint), Any, Any
    return bare(key), value
