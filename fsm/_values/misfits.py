"""The errors for a value that cannot be kept, and for data that does not fit a type or schema."""

import json
from collections.abc import Iterable
from typing import Any

from .._errors import DefinitionError
from .records import SCALARS, KeyPath

Fault = tuple[KeyPath, str]  # where, and what is wrong

_MOST_FAULTS = 20  # named in one message
_LONGEST_LIST = 3_000  # characters; a longer reason would be cut in the log


class NotData(DefinitionError):
    """The value cannot be kept as JSON data."""


class OverLimit(NotData):
    """The value is too large or too deep."""


def refusal(claim: str, found: str, path: KeyPath) -> NotData:
    where = "".join(f"[{part!r:.60}]" for part in path)
    return NotData(f"{claim}: {found}" + (f" at {where}" if where else ""))


class Misfit(DefinitionError, ValueError):
    """Data does not fit a type or a schema. The message is feedback for whoever wrote the data."""


def misfit(faults: Iterable[Fault]) -> Misfit:
    """Feedback goes into a prompt, so long faults and long lists are cut."""
    every = list(faults)
    named = [
        f"{_cut(_json_path(path), 80)}: {_cut(what, 200)}" for path, what in every[:_MOST_FAULTS]
    ]
    while sum(map(len, named)) > _LONGEST_LIST:
        named.pop()
    more = [f"and {len(every) - len(named):,} more"] if every[len(named) :] else []
    return Misfit(f"Make the output fit its schema: {'; '.join(named + more)}.")


def shown(data: Any) -> str:
    """A scalar as short JSON text, and other data by its JSON type."""
    if type(data) in SCALARS:
        return _cut(json.dumps(data, ensure_ascii=False), 40)
    kind = type(data).__name__
    return {"list": "an array", "dict": "an object"}.get(kind, kind)


def _json_path(path: KeyPath) -> str:
    return "$" + "".join(f"[{part}]" if type(part) is int else f".{part}" for part in path)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 3]} ... {text[2 - most // 2 :]}"
