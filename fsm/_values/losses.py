"""Finds what a value would lose by being stored, by rebuilding it and comparing."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from enum import Enum
from typing import Any, get_args

from . import hints, models
from .records import (
    COLLECTIONS,
    SCALARS,
    KeyPath,
    converted,
    fields_of,
    is_model,
    is_secret,
    leaves,
    state_of,
)
from .structuring import structure

Loss = tuple[str, KeyPath]  # what is lost, and where

_PLAIN = *SCALARS, bytes, list, dict
_NOT_KEPT = "a part that would not come back the same (is it private, excluded or rewritten?)"


def first_loss(value: Any, data: Any, hint: Any, fit: hints.Fit) -> Loss | None:
    """What a reader who rebuilds `data` as `hint` would silently get in place of `value`.

    If it cannot be rebuilt, that reader gets an error, so it is enough that `data` holds it all.
    """
    try:
        again = structure(data, hint, fit)
    except Exception:
        return next(_left_out(value, data, ()), None) if is_model(value) else None
    return next(_differences(value, again, (), hint, is_model(value)), None)


def secret_in(model: Any, data: Any, *, masked_too: bool) -> Loss | None:
    """A secret that the model's `data` shows in clear or, if `masked_too`, as asterisks."""
    secrets = [(path, leaf) for path, leaf in leaves(model) if is_secret(leaf)]
    shown = "\0".join(_text(leaf) for _, leaf in leaves(data)) if secrets else ""
    for path, secret in secrets:
        clear = {_text(part) for _, part in leaves(secret.get_secret_value())} - {""}
        masked = masked_too and clear and str(secret) in shown
        if masked or any(part in shown for part in clear):
            return f"a secret ({type(secret).__name__}), which is never stored", path
    return None


def _text(leaf: Any) -> str:
    return leaf.decode(errors="replace") if isinstance(leaf, bytes) else str(leaf)


def _differences(old: Any, new: Any, path: KeyPath, hint: Any, dumped: bool) -> Iterator[Loss]:
    """`hint` is the type of the field that holds `old`, and `dumped` that Pydantic wrote it."""
    if type(old) in SCALARS:
        if type(new) in _PLAIN and old != new and not _is_respelled(old, new):
            yield _NOT_KEPT, path
    elif isinstance(old, Mapping) and isinstance(new, Mapping) and len(old) == len(new):
        pairs = zip(old, new, strict=True) if old.keys() != new.keys() else ((k, k) for k in old)
        for key, same in pairs:
            yield from _differences(old[key], new[same], (*path, key), hint, dumped)
    elif isinstance(old, COLLECTIONS) and isinstance(new, COLLECTIONS) and len(old) == len(new):
        if not isinstance(old, Set) and not isinstance(new, Set):
            for index, (one, other) in enumerate(zip(old, new, strict=True)):
                yield from _differences(one, other, (*path, index), hint, dumped)
        elif isinstance(old, Set) and isinstance(new, Set) and old != new:
            yield _NOT_KEPT, path
    elif type(old) in _PLAIN and type(new) not in _PLAIN:
        yield from _dropped_keys(old, new, path)  # data that its declared type makes more of
    elif type(new) in _PLAIN and not _equal(old, new):
        # Where no type says otherwise, as under `Any`, a value is kept as its data.
        if new is None or type(old) in _PLAIN or _names(hint, type(old)):
            yield _NOT_KEPT, path
        elif dumped:
            yield from _left_out(old, new, path)
    elif (state := state_of(old)) is None:
        if not _equal(old, new):
            yield _NOT_KEPT, path
    elif _class_of(old) is not _class_of(new):
        was, becomes = type(old).__name__, type(new).__name__
        yield f"a {was} that would come back as a {becomes} (declare its own class)", path
    else:
        yield from _field_differences(old, state, state_of(new) or {}, path, dumped)


def _is_respelled(old: Any, new: Any) -> bool:
    """Whether it is the same value in its declared type, as 1 is for "1"."""
    with suppress(ValueError, TypeError):
        return old is not None and type(new) in SCALARS and converted(old, type(new)) == new
    return False


def _dropped_keys(data: Any, new: Any, path: KeyPath) -> Iterator[Loss]:
    """The keys for which a dataclass has no field. A Pydantic model has its own rules for them."""
    if type(data) is list and isinstance(new, list | tuple):
        for index, (part, made) in enumerate(zip(data, new, strict=False)):
            yield from _dropped_keys(part, made, (*path, index))
    elif type(data) is dict and not is_model(new) and (fields := fields_of(new)) is not None:
        for key, part in data.items():
            if key in fields:
                yield from _dropped_keys(part, fields[key], (*path, key))
            else:
                yield f"a key that {type(new).__name__} has no field for", (*path, key)


def _field_differences(
    record: Any, old: dict[str, Any], new: dict[str, Any], path: KeyPath, dumped: bool
) -> Iterator[Loss]:
    declared = _declared(record)
    for name, part in old.items():
        inner = (*path, name)
        if name in declared and name in new:
            hint = declared[name]
            yield from _differences(part, new[name], inner, hint, dumped or is_model(record))
        elif name not in new or not _same_leaves(part, new[name]):
            yield _NOT_KEPT, inner


def _same_leaves(old: Any, new: Any) -> bool:
    """For a private attribute, which may lead back to its owner."""
    ours, theirs = dict(leaves(old)), dict(leaves(new))
    if isinstance(old, Set) or type(old) is not type(new) or ours.keys() != theirs.keys():
        return _equal(old, new)
    return all(_equal(leaf, theirs[path]) for path, leaf in ours.items())


def _declared(record: Any) -> dict[str, Any]:
    if is_model(record):
        fields = {name: field.annotation for name, field in type(record).model_fields.items()}
        return dict.fromkeys(record.__pydantic_extra__ or (), Any) | fields
    try:
        declared = hints.declared_fields(type(record)) or {}
    except NameError:  # Pydantic can look up local names in annotations, and we cannot
        return dict.fromkeys(fields_of(record) or (), Any)
    return {name: field.hint for name, field in declared.items()}


def _class_of(record: Any) -> type:
    """`Page[int]` and `Page` are two classes to Pydantic, and one to its users."""
    generic = getattr(record, "__pydantic_generic_metadata__", {})
    return generic.get("origin") or type(record)


def _names(hint: Any, kind: type) -> bool:
    return hint is kind or any(_names(part, kind) for part in get_args(hint))


def _equal(old: Any, new: Any) -> bool:
    has_equality = any("__eq__" in vars(base) for base in type(old).__mro__[:-1])
    if type(old) is type(new) and not has_equality and not isinstance(old, Enum):
        # It has no equality, as a lock or a client that each instance makes for itself.
        return _plain_attributes(old) == _plain_attributes(new)
    with suppress(ValueError):  # arrays compare item by item
        return bool(old == new)
    return repr(old) == repr(new)


def _plain_attributes(item: Any) -> dict[str, Any]:
    held = getattr(item, "__dict__", {})
    return {name: part for name, part in held.items() if type(part) in SCALARS}


def _left_out(value: Any, data: Any, path: KeyPath) -> Iterator[Loss]:
    """The parts of a value that are nowhere in what Pydantic wrote for it."""
    written = Counter(leaf for _, leaf in leaves(data))
    for inner, leaf in leaves(value, path):
        if leaf is None:
            continue
        try:
            wanted = Counter(part for _, part in leaves(models.jsonable(leaf)))
        except ValueError:
            wanted = Counter([object()])
        if any(written[part] < count for part, count in wanted.items()):
            yield _NOT_KEPT, inner
        written.subtract(wanted)
