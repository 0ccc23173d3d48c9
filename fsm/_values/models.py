"""Writes and reads Pydantic's models. Pydantic is imported only once a value or type needs it."""

import json
from collections.abc import Iterator, Mapping
from functools import cache, reduce
from inspect import getmro, signature
from typing import Annotated, Any, get_args, get_origin

from . import hints
from .records import (
    COLLECTIONS,
    SCALARS,
    KeyPath,
    built_in,
    is_model,
    leaves,
    shown_fields,
)


def dump(model: Any, *, keep_bytes: bool, as_sent: bool) -> Any:
    """The model's JSON form. With `keep_bytes`, bytes do not become the text that they spell."""
    held = [leaf for _, leaf in leaves(model) if isinstance(leaf, bytes | bytearray)]
    unsent = _unsent(model) if as_sent else {}
    options = {"by_alias": True} | ({"exclude": unsent} if unsent else {})
    try:
        data = model.model_dump(mode="json", **options)
    except ValueError:  # as for bytes that are not UTF-8
        if not held:
            raise
    else:
        spelled = {each.decode(errors="replace") for each in held if keep_bytes}
        if not spelled or not any(leaf in spelled for _, leaf in leaves(data)):
            return data
    return jsonable(model.model_dump(**options))


def is_from_an_sdk(kind: type) -> bool:
    """As are the replies of OpenAI's and Anthropic's clients, which are made without validation."""
    return any({"construct", "to_dict"} <= vars(base).keys() for base in getmro(kind))


def _unsent(model: Any) -> dict[Any, Any]:
    """The fields that providers left out, in the form of Pydantic's `exclude`."""
    unsent: dict[Any, Any] = {}
    for path, inner in _models_in(model):
        if is_from_an_sdk(type(inner)):
            place = reduce(lambda outer, key: outer.setdefault(key, {}), path, unsent)
            place |= {name: True for name in _unset(inner) if getattr(inner, name) is None}
    return unsent


def unset_fields(value: Any) -> dict[str, list[str]]:
    """By path, those that the dump shows though they were not set."""
    return {_dotted(path): names for path, model in _models_in(value) if (names := left_out(model))}


def left_out(item: Any) -> list[str]:
    """The fields that were not set, if it is a model of the user's own."""
    return _unset(item) if is_model(item) and not is_from_an_sdk(type(item)) else []


def mark_unset(value: Any, unset: dict[str, list[str]]) -> None:
    for path, model in _models_in(value):
        model.__pydantic_fields_set__.difference_update(unset.get(_dotted(path), ()))


def _unset(model: Any) -> list[str]:
    return sorted(type(model).model_fields.keys() - model.model_fields_set)


def _dotted(path: KeyPath) -> str:
    return ".".join(str(built_in(key)) for key in path)


def _models_in(item: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    if type(item) in SCALARS:
        return
    if is_model(item):
        yield path, item
    parts = dict(enumerate(item)) if isinstance(item, COLLECTIONS) else shown_fields(item)
    for key, part in (item if isinstance(item, Mapping) else parts or {}).items():
        yield from _models_in(part, (*path, key))


def jsonable(item: Any) -> Any:
    """`item` as Pydantic writes it in JSON, but with its bytes as they are."""
    if type(item) in SCALARS or isinstance(item, bytes | bytearray):
        return item
    if isinstance(item, Mapping):
        return {jsonable(key): jsonable(part) for key, part in item.items()}
    if isinstance(item, COLLECTIONS):
        return [jsonable(part) for part in item]
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(item)


def validate(data: Any, hint: Any, adapter: Any) -> Any:
    """Reads what `dump` wrote, and whatever else the type's own rules allow."""
    options = {"by_name": True} if _can_read_by_name() else {}
    data = _as_input(data, hint)
    try:
        text = json.dumps(data)
    except TypeError:  # it holds bytes; its dates are text, which a strict model takes only in JSON
        return adapter.validate_python(data, strict=False, **options)
    return adapter.validate_json(text, **options)


@cache
def _can_read_by_name() -> bool:
    from pydantic import TypeAdapter

    return "by_name" in signature(TypeAdapter.validate_json).parameters  # since Pydantic 2.11


def _as_input(data: Any, hint: Any) -> Any:
    """Undoes what a model writes and cannot read: serialization aliases and computed fields."""
    if not isinstance(data, list | dict):
        return data
    hint = hints.bare(hint)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated or (origin in hints.UNIONS and arguments[1:] == (type(None),)):
        return _as_input(data, arguments[0])
    if origin in hints.SEQUENCES and isinstance(data, list):
        wanted = hints.item_hints(hint, len(data))
        return list(map(_as_input, data, wanted)) if len(wanted) == len(data) else data
    if origin in (dict, Mapping) and isinstance(data, dict):
        return {key: _as_input(part, hints.entry_hints(hint)[1]) for key, part in data.items()}
    if not hasattr(hint, "model_fields") or not isinstance(data, dict):
        return data
    computed = {field.alias or name for name, field in hint.model_computed_fields.items()}
    given = {key: part for key, part in data.items() if key not in computed}
    for name, field in hint.model_fields.items():
        written = field.serialization_alias or name
        read = field.validation_alias if isinstance(field.validation_alias, str) else name
        if written in given and (written == read or read not in data):
            given[read] = _as_input(given.pop(written), field.annotation)
    return given
