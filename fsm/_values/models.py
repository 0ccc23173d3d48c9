"""Writes and reads Pydantic's models. Pydantic is imported only once a value or type needs it."""

import json
from collections.abc import Mapping
from functools import cache
from inspect import signature
from typing import Annotated, Any, get_args, get_origin

from . import hints
from .records import COLLECTIONS, SCALARS, leaves


def dump(model: Any, *, keep_bytes: bool) -> Any:
    """The model's JSON form. With `keep_bytes`, bytes do not become the text that they spell."""
    held = [leaf for _, leaf in leaves(model) if isinstance(leaf, bytes | bytearray)]
    try:
        data = model.model_dump(mode="json", by_alias=True)
    except ValueError:  # as for bytes that are not UTF-8
        if not held:
            raise
    else:
        spelled = {each.decode(errors="replace") for each in held if keep_bytes}
        if not spelled or not any(leaf in spelled for _, leaf in leaves(data)):
            return data
    return jsonable(model.model_dump(by_alias=True))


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
