"""A file as a tree of text, with line numbers.

No scalar is given a type here. Only its key can say whether `no` is a name or a flag.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from attrs import define

from fsm import DefinitionError

_NULLS = ("", "~", "null", "Null", "NULL")


class Mistake(Exception):
    """What is wrong, and on which line. The loader adds the file's name."""

    def __init__(self, line: int, cause: str) -> None:
        self.line, self.cause = line, cause


@define(eq=False)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    line: int
    plain: bool = False  # a scalar without quotes
    key_line: int = 0  # of the key that it stands under

    # Its size with aliases expanded, for the limits.
    values: int = 1
    characters: int = 0
    depth: int = 0

    @property
    def is_null(self) -> bool:
        return self.plain and self.value in _NULLS

    @property
    def is_empty(self) -> bool:
        return self.is_null or (isinstance(self.value, str) and not self.value.strip())

    def __str__(self) -> str:
        if isinstance(self.value, str):
            return quoted(self.value) if self.value else "nothing"
        return "a list" if isinstance(self.value, list) else "a mapping"


def is_mapping(node: Node) -> bool:
    return isinstance(node.value, dict)


def refuse_bare_list(node: Node, what: str) -> None:
    """Without brackets, `a, b` could be meant as one value or as two."""
    if node.plain and "," in node.value:
        cause = f"{what} is {node}: put it in [brackets] if it is a list, or else in quotes"
        raise Mistake(node.line, cause)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a word that is not known."""
    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word[:100].lower(), spellings, n=1)
    if close:
        return f"; did you mean {spellings[close[0]]!r}?"
    return f"; there are: {', '.join(spellings.values())}" if 0 < len(spellings) <= 25 else ""


@contextmanager
def located(node: Node) -> Iterator[None]:
    """Gives the node's line to a mistake that the library finds."""
    try:
        yield
    except DefinitionError as error:
        raise Mistake(node.line, str(error)) from None
