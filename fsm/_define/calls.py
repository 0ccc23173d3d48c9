"""Calls of a decorated function: what tells one from another, and what its annotations rebuild."""

import inspect
import json
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from types import SimpleNamespace
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from .._errors import DefinitionError
from .._values import NotData, bytes_as_json, check_kept, models, rebuild, to_data
from .._values.hints import UNIONS
from .._values.records import COLLECTIONS, SCALARS, built_in, full_name, is_secret, state_of

_PLAIN = (Any, object, bytes, *SCALARS)
_HOLDERS = (list, Sequence, Iterable, *UNIONS)

# --- Telling calls apart


def digest(name: str, arguments: Mapping[str, Any]) -> str:
    """A hash that is the same in every process for equal calls, and differs for any others.

    Classes count, and so do a record's secrets and hidden fields. An argument that cannot be
    compared raises `NotData`.
    """
    spelled = {}
    for argument, value in arguments.items():
        try:
            spelled[argument] = spelling(value)
        except (NotData, RecursionError) as error:
            raise NotData(f"the argument {argument!r} cannot be compared: {error}") from None
    return hashed([name, "exactly", spelled])


def hashed(data: Any) -> str:
    return sha256(json.dumps(data, sort_keys=True, default=bytes_as_json).encode()).hexdigest()


def spelling(value: Any) -> Any:
    """JSON data that only an equal value of the same classes has. Never store it: hash it."""
    kind = type(value)
    if kind in SCALARS:
        return value
    if is_secret(value):
        parts = spelling(value.get_secret_value())
    elif isinstance(value, bytes | bytearray):
        parts = sha256(value).hexdigest()
    elif isinstance(value, Mapping):
        pairs = [[spelling(key), spelling(part)] for key, part in value.items()]
        parts = pairs if isinstance(value, OrderedDict) else sorted(pairs, key=_by_key)
    elif isinstance(value, COLLECTIONS):
        items = [spelling(part) for part in value]
        parts = sorted(items, key=json.dumps) if isinstance(value, Set) else items
    elif (state := state_of(value)) is not None:
        parts = spelling(state)
    else:
        zone = value.tzinfo if isinstance(value, datetime) else None  # an offset does not name it
        parts = [spelling(_stands_for(value)), getattr(zone, "key", None)]
    return [full_name(kind), parts]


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


# --- Rebuilding by annotation


def annotated_type(function: Callable[..., Any], annotation: Any, name: str) -> Any:
    """Looks up one annotation alone, since others may name what only a type checker sees."""
    if annotation is inspect.Signature.empty:
        return Any
    names = getattr(inspect.unwrap(function), "__globals__", {})
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        return get_type_hints(holder, names)["it"]
    except NameError as error:
        raise DefinitionError(
            f"cannot look up the type {annotation!r} of {name}: {error}"
        ) from None


def is_data(hint: Any) -> bool:
    """Whether values of this type are stored as they are, so that there is nothing to rebuild."""
    outer, inner = get_origin(hint) or hint, get_args(hint)
    if outer in (dict, Mapping):
        return not inner or (inner[0] in (str, Any) and is_data(inner[1]))
    if outer in _HOLDERS:
        return all(map(is_data, inner))
    return hint in _PLAIN or isinstance(hint, TypeVar)


def typed(data: Any, hint: Any, what: str) -> Any:
    """`data`, as a reader gets it, as the annotated type. `what` names it in the error."""
    if data is None or is_data(hint):
        return data
    try:
        return rebuild(data, hint)
    except Exception as error:
        raise DefinitionError(f"{what} does not fit {hint!r}: {error}") from error


def check_result(value: Any, hint: Any) -> None:
    """Raises `NotData` if `typed` would silently give the caller another value than this one."""
    if value is not None and not is_data(hint):
        check_kept(value, to_data(value, "the result"), hint, "the result")
