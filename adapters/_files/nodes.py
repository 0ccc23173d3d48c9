"""A file as a tree of text that knows its lines.

No scalar is given a type here. Only its place can say whether `no` is a name or a flag.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

import yaml
from attrs import define

from fsm._errors import DefinitionError
from fsm._limits import MAX_DEPTH

MAX_SIZE = 16 * 1024 * 1024  # bytes of a file, and characters once its aliases are expanded
MAX_VALUES = 500_000  # once its aliases are expanded
TOO_DEEP = f"the file is nested deeper than the limit of {MAX_DEPTH}"

_NULLS = ("", "~", "null", "Null", "NULL")
_CORE_TAGS = [f"tag:yaml.org,2002:{t}" for t in ("str", "int", "float", "bool", "map", "seq")]


class Mistake(Exception):
    def __init__(self, line: int, cause: str) -> None:
        self.line, self.cause = line, cause


@define(eq=False)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    line: int
    plain: bool = False  # a scalar without quotes
    key_line: int = 0  # of the key that it stands under

    # With aliases expanded.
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


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a word that is not known."""
    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word[:100].lower(), spellings, n=1)
    if close:
        return f"; did you mean {spellings[close[0]]!r}?"
    return f"; there are: {', '.join(spellings.values())}" if 0 < len(spellings) <= 20 else ""


@contextmanager
def located(node: Node) -> Iterator[None]:
    """Gives the node's line to a mistake that the library finds."""
    try:
        yield
    except DefinitionError as error:
        raise Mistake(node.line, str(error)) from None


def grow(events: Iterator[tuple[Any, int]]) -> Node:
    """The tree that these YAML events, each with its line, describe."""
    grower = _Grower(events)
    documents = (grower.node(*first, 0) for first in events if isinstance(first[0], yaml.NodeEvent))
    filled = (document for document in documents if not document.is_null)
    if (root := next(filled, None)) is None:
        raise Mistake(1, "the file is empty")
    if (second := next(filled, None)) is not None:
        raise Mistake(second.line, "a second document begins here; a file holds one")
    return root


class _Grower:
    def __init__(self, events: Iterator[tuple[Any, int]]) -> None:
        self.events = events
        self.anchors: dict[str, Node] = {}

    def node(self, event: Any, line: int, level: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), line)
        if event.tag is not None and event.tag not in _CORE_TAGS:
            cause = f"YAML takes {quoted(event.tag)} for a tag; put the whole value in quotes"
            raise Mistake(line, cause)
        if isinstance(event, yaml.ScalarEvent):
            plain = not event.style and event.tag != _CORE_TAGS[0]
            node = Node(event.value, line, plain, characters=len(event.value))
        else:
            node = self._collection(event, line, level + 1)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _alias(self, anchor: str, line: int) -> Node:
        if (node := self.anchors.get(anchor)) is None:
            raise Mistake(line, f"the alias {quoted('*' + anchor)} has no finished anchor above it")
        return Node(node.value, line, node.plain, 0, node.values, node.characters, node.depth)

    def _collection(self, start: Any, line: int, level: int) -> Node:
        children: list[Node] = []
        node = Node(children, line, depth=1)
        _check_limits(node, level, line)
        for event, at in self.events:  # pragma: no branch
            if isinstance(event, yaml.CollectionEndEvent):
                break
            children.append(child := self.node(event, at, level))
            node.values += child.values
            node.characters += child.characters
            node.depth = max(node.depth, child.depth + 1)
            _check_limits(node, level, at)
        if isinstance(start, yaml.MappingStartEvent):
            node.value = _mapping(children)
        return node


def _check_limits(node: Node, level: int, line: int) -> None:
    if level + node.depth - 1 > MAX_DEPTH:
        raise Mistake(line, TOO_DEEP)
    if node.values > MAX_VALUES or node.characters > MAX_SIZE:
        limit = f"{MAX_VALUES:,} values or {MAX_SIZE >> 20} MB"
        raise Mistake(line, f"with its aliases expanded, the file is past the limit of {limit}")


def _mapping(children: list[Node]) -> dict[str, Node]:
    entries: dict[str, Node] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise Mistake(key.line, f"a key must be text, not {key}")
        if first := entries.get(key.value):
            raise Mistake(key.line, f"the key {key} is repeated from line {first.key_line}")
        value.key_line = key.line
        entries[key.value] = value
    if (merged := entries.pop("<<", None)) is not None:
        for source in merged.value if isinstance(merged.value, list) else [merged]:
            if not isinstance(source.value, dict):
                raise Mistake(source.line, f"<< merges mappings, not {source}")
            entries = source.value | entries
    return entries
