"""A file as a tree of text, with line numbers.

No scalar is given a type here. Only its key can say whether `no` is a name or a flag.
"""

import math
import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from attrs import define

FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULLS = ("", "~", "null", "Null", "NULL")
_DECIMAL = r"[-+]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,3})?"


class Mistake(Exception):
    """What is wrong, and on which line. The loader adds the file's name."""

    def __init__(self, line: int, cause: str) -> None:
        self.line, self.cause = line, cause


@define(eq=False)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    line: int
    what: str = ""  # what a message calls it, such as "timeout" or "each of stages"
    plain: bool = False  # a scalar without quotes
    key_line: int = 0  # of the key that it stands under

    @property
    def is_null(self) -> bool:
        return self.plain and self.value in _NULLS

    @property
    def is_empty(self) -> bool:
        return self.is_null or (isinstance(self.value, str) and not self.value.strip())

    @property
    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.must_be("a single value")
        if self.is_null:
            raise self.mistake(f"must have a value; put {self} in quotes if it is one")
        return self.value

    def mistake(self, cause: str) -> Mistake:
        return Mistake(self.line, f"{self.what} {cause}")

    def must_be(self, wanted: str, hint: str = "") -> Mistake:
        return self.mistake(f"must be {wanted}, not {self}{hint}")

    def refuse_bare_list(self) -> None:
        """Without brackets, `a, b` could be meant as one value or as two."""
        if self.plain and "," in self.value:
            raise self.mistake(f"is {self}: put it in [brackets] if it is a list, else in quotes")

    def __str__(self) -> str:
        if isinstance(self.value, str):
            return quoted(self.value) if self.value else "nothing"
        return "a list" if isinstance(self.value, list) else "a mapping"


def as_number(text: str) -> Any:
    """An int where the number is whole, else a float; `None` if it is no number."""
    if not re.fullmatch(_DECIMAL, text := text.strip()) or not math.isfinite(number := float(text)):
        return None
    if text.lstrip("+-").isdigit():
        return int(text)
    return int(number) if number.is_integer() else number


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a word that is not known."""
    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word[:100].lower(), spellings, n=1)
    if close:
        return f"; did you mean {spellings[close[0]]!r}?"
    return f"; there are: {', '.join(spellings.values())}" if 0 < len(spellings) <= 25 else ""
