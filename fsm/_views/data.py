"""Records as JSON data."""

from typing import Any

import attrs

from .._values import bytes_as_json


def not_in_json(default: Any) -> Any:
    """A field that `as_json`, `repr` and `==` leave out, since the documented JSON lacks it."""
    return attrs.field(
        default=default, repr=False, eq=False, kw_only=True, metadata={"json": False}
    )


def as_json(record: Any) -> Any:
    """A `RunState`, `Transition` or other record of the library, as its documented JSON data."""
    if not attrs.has(type(record)):
        return bytes_as_json(record)
    return attrs.asdict(
        record,
        filter=_is_shown,
        value_serializer=lambda _record, _attribute, value: bytes_as_json(value),
    )


def _is_shown(field: "attrs.Attribute[Any]", value: Any) -> bool:
    shown = field.metadata.get("json", True)
    is_public = field.name[0] != "_" and (value is not None if shown == "unless None" else shown)
    return is_public and (field.name, value) not in (("traceback", ""), ("waits_for", None))
