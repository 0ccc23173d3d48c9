"""Strict checks of what users pass in, each failing with the argument's name."""

import math
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, TypeVar

from ._errors import DefinitionError
from ._limits import MAX_NAME

_E = TypeVar("_E", bound=StrEnum)


def one_of(value: object, allowed: Iterable[str], what: str) -> str:
    allowed = list(allowed)
    if not isinstance(value, str) or value not in allowed:
        raise DefinitionError(f"{what} must be one of {', '.join(allowed)}, not {value!r}")
    return value


def member(value: object, enum: type[_E], what: str) -> _E:
    return value if isinstance(value, enum) else enum(one_of(value, enum, what))


def whole(value: object, what: str, least: int, most: float = math.inf) -> int:
    if type(value) is not int or not least <= value <= most:
        bounds = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        raise DefinitionError(f"{what} must be a whole number {bounds}, not {value!r}")
    return value


def seconds(value: object, what: str, *, zero: bool = True) -> float:
    number = value if isinstance(value, int | float) and not isinstance(value, bool) else -1
    if not 0 <= number <= 1e9 or (number == 0 and not zero):
        least = "0 or more" if zero else "above 0"
        raise DefinitionError(f"{what} must be a number of seconds, {least}, not {value!r}")
    return float(number)


def flag(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise DefinitionError(f"{what} must be true or false, not {value!r:.60}")
    return value


def name(value: object, what: str) -> str:
    """A name is shown in terminals, files and diagrams, so it is one short printable line."""
    if not isinstance(value, str) or not value.strip():
        raise DefinitionError(f"{what} must be text that is not empty, not {value!r}")
    if len(value) > MAX_NAME:
        raise DefinitionError(f"{what} has {len(value):,} characters; the limit is {MAX_NAME}")
    if not value.isprintable():
        raise DefinitionError(
            f"{what} must not hold control characters or invisible ones: {value!r}"
        )
    return value


def several(value: Any) -> tuple[Any, ...]:
    """Takes one item where a list is expected, so that "abc" never means three names."""
    if value is None:
        return ()
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (value,)
    return tuple(value)
