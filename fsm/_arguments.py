"""Strict checks of what users pass in, each failing with the argument's name."""

import math
import re
import unicodedata
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, SupportsFloat, TypeVar

from ._durations import seconds_in
from ._errors import DefinitionError
from ._limits import MAX_NAME

_E = TypeVar("_E", bound=StrEnum)

# `str.isprintable` refuses these, though they are a part of ordinary words and emoji.
_JOINERS_AND_EMOJI = (
    "[\u200c\u200d]"  # the zero-width non-joiner and joiner: Persian, Hindi, an emoji family
    "|(?<=\U0001f3f4)[\U000e0030-\U000e007a]{3,7}\U000e007f"  # the flag of a region, as of Wales
    "|[\U0001f300-\U0001faff]"  # emoji that are newer than this Python
)
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"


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


def score(value: object, what: str) -> int:
    """A threshold of ratings. A small decimal was most likely meant on another scale."""
    if isinstance(value, float) and 0 < value <= 10:
        scale = 1 if value < 1 else 10
        raise DefinitionError(
            f"{what} is {value}: is that on a scale of {scale}? Ratings are whole numbers on a "
            f"scale of 100, where it would be {round(value * 100 / scale)}"
        )
    return whole(value, what, 0, 100)


def seconds(value: object, what: str, *, zero: bool = True) -> float:
    number = value if isinstance(value, int | float) and not isinstance(value, bool) else -1
    if not 0 <= number <= 1e9 or (number == 0 and not zero):
        least = "0 or more" if zero else "above 0"
        raise DefinitionError(f"{what} must be a number of seconds, {least}, not {value!r}")
    return float(number)


def duration(text: str, what: str, *, zero: bool = True) -> float:
    if (number := seconds_in(text)) is None:
        raise DefinitionError(
            f"{what} must be seconds, or have a unit (500ms, 90s, 5m, 1h, 7d), not {text!r:.60}"
        )
    return seconds(number, what, zero=zero)


def amount(value: object, what: str, *, zero: bool = True) -> float:
    """Takes a `Decimal` too, as libraries give prices."""
    is_number = isinstance(value, SupportsFloat) and not isinstance(value, bool)
    number = float(value) if is_number else -1  # type: ignore[arg-type]
    if not 0 <= number <= 1e15 or (number == 0 and not zero):
        least = "0 or more" if zero else "above 0"
        raise DefinitionError(f"{what} must be a number, {least}, not {value!r:.60}")
    return number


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
    if not printable(value):
        raise DefinitionError(
            f"{what} must not hold control characters or invisible ones: {value!r}"
        )
    return value


def printable(text: str) -> bool:
    """Like `str.isprintable`, but joiners are allowed if the text has something visible."""
    if text.isprintable():
        return True
    return re.sub(_JOINERS_AND_EMOJI, "", text).isprintable() and any(map(_is_visible, text))


def _is_visible(character: str) -> bool:
    category = unicodedata.category(character)
    return category not in ("Cf", "Mn", "Zs") and character not in _BLANK_LETTERS


def several(value: Any) -> tuple[Any, ...]:
    """Takes one item where a list is expected, so that "abc" never means three names."""
    if value is None:
        return ()
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (value,)
    return tuple(value)
