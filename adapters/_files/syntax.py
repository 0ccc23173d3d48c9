"""Turns the text of a YAML or JSON file into nodes, within the limits on size and depth."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import yaml
from attrs import evolve

from .nodes import Mistake, Node, quoted

MAX_SIZE = 16 * 1024 * 1024  # bytes of a file, and characters once its aliases are expanded
MAX_VALUES = 500_000  # once its aliases are expanded
MAX_DEPTH = 100
_TOO_DEEP = f"the file is nested deeper than the limit of {MAX_DEPTH}"

_CORE_TAGS = [f"tag:yaml.org,2002:{t}" for t in ("str", "int", "float", "bool", "map", "seq")]
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"({_STRING}|[\[{{,:]\s*+,)|,(?=\s*+[\]}}])")
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_FENCE = "```"
_COMMON_MISTAKES = {
    r"[ -]*\t": "a tab indents this line; YAML needs spaces",
    r"[ -]*(\w+:)?\xa0": "this line has a no-break space; YAML needs a plain one",
    _FENCE: "this line is a Markdown fence; take it out",
}


def parse(text: str, *, is_json: bool) -> Node:
    """The one document in `text`. Raises `Mistake`."""
    text = text.lstrip("\ufeff")  # an editor may have saved a second byte-order mark as text
    if (is_json and text.strip()) or text.lstrip().startswith("{"):
        try:
            text = _json_as_yaml(text)
        except json.JSONDecodeError as error:
            if text.lstrip().startswith(_FENCE):
                raise Mistake(error.lineno, _COMMON_MISTAKES[_FENCE]) from None
            if is_json:
                cause = error.msg.removesuffix(" at").removesuffix(" starting")
                cause = f"this is not JSON: {cause[0].lower()}{cause[1:]}"
                raise Mistake(error.lineno, cause) from None
        except RecursionError:
            pass  # the composer refuses it, with the line
    if odd := _UNPRINTABLE.search(text):
        line = text.count("\n", 0, odd.start()) + 1
        raise Mistake(line, f"the control character {odd[0]!r} cannot stand in YAML")
    filled = (document for document in _Composer(text).documents() if not document.is_null)
    try:
        root, second = next(filled, None), next(filled, None)
    except yaml.MarkedYAMLError as error:
        raise _yaml_mistake(error, text.rstrip("\n").split("\n")) from None
    if root is None:
        raise Mistake(1, "the file is empty")
    if second is not None:
        raise Mistake(second.line, "a second document begins here; a file holds one")
    return root


class _Composer:
    """Makes nodes of the parser's events. PyYAML's own composer has no limits."""

    def __init__(self, text: str) -> None:
        self._events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._lines = text.split("\n")
        self._anchors: dict[str | None, Node] = {}
        self._values = self._characters = 0

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, "the file", 0)

    def _node(self, event: Any, what: str, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                alias = quoted(f"*{event.anchor}")
                raise Mistake(line, f"the alias {alias} has no finished anchor above it")
            self._count(self._anchors[event.anchor].value, line, depth)
            return evolve(self._anchors[event.anchor], line=line, what=what)
        if event.tag is not None and event.tag not in _CORE_TAGS:
            cause = f"YAML takes {quoted(event.tag)} for a tag; put the whole value in quotes"
            raise Mistake(line, cause)
        self._anchors.pop(event.anchor, None)  # an anchor may be used again
        self._count(getattr(event, "value", []), line, depth)
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, line, what)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = [self._node(item, f"each of {what}", depth + 1) for item in self._inside()]
            node = Node(items, line, what)
        else:
            node = Node(_mapping(self._pairs(depth + 1)), line, what)
        self._anchors[event.anchor] = node
        return node

    def _inside(self) -> Iterator[Any]:
        return takewhile(lambda event: not isinstance(event, yaml.CollectionEndEvent), self._events)

    def _pairs(self, depth: int) -> Iterator[tuple[Node, Node]]:
        for event in self._inside():
            key = self._node(event, "a key", depth)
            yield key, self._node(next(self._events), str(key).strip("'"), depth)

    def _scalar(self, event: Any, line: int, what: str) -> Node:
        # YAML silently joins an item that is indented too far to the value above it.
        for index in range(line, event.end_mark.line + 1):
            if not event.style and self._lines[index].lstrip().startswith("- "):
                cause = "this item is indented so that it continues the value above"
                raise Mistake(index + 1, cause)
        return Node(event.value, line, what, plain=not event.style and event.tag != _CORE_TAGS[0])

    def _count(self, value: str | list[Node] | dict[str, Node], line: int, depth: int) -> None:
        """Counts a value and all that it holds against the limits."""
        self._values += 1
        self._characters += len(value) if isinstance(value, str) else 0
        if self._values > MAX_VALUES or self._characters > MAX_SIZE:
            limit = f"{MAX_VALUES:,} values or {MAX_SIZE >> 20} MB"
            raise Mistake(line, f"with its aliases expanded, the file is past the limit of {limit}")
        if isinstance(value, str):
            return
        if depth >= MAX_DEPTH:
            raise Mistake(line, _TOO_DEEP)
        for key in value if isinstance(value, dict) else ():
            self._count(key, line, depth + 1)
        for item in value.values() if isinstance(value, dict) else value:
            self._count(item.value, line, depth + 1)


def _mapping(pairs: Iterator[tuple[Node, Node]]) -> dict[str, Node]:
    entries: dict[str, Node] = {}
    for key, value in pairs:
        if not isinstance(key.value, str):
            raise key.must_be("text")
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


def _json_as_yaml(text: str) -> str:
    """The same lines as YAML. Read directly, some valid JSON fails and some broken JSON passes."""
    bare = _LAST_COMMA.sub(_blank, _COMMENT.sub(_blank, text))
    json.loads(bare, parse_int=len, object_pairs_hook=len)  # only the syntax matters
    return re.sub(rf"({_STRING})(?=(\s*+:)?)", _yaml_string, bare.replace("\t", " "))


def _blank(match: re.Match[str]) -> str:
    """Takes out a comment or a last comma, which editors allow in JSON, and keeps the lines."""
    return match[1] or " " + "\n" * match[0].count("\n")


def _yaml_string(match: re.Match[str]) -> str:
    """A JSON string for YAML, which escapes emoji differently and needs `?` before a long key."""
    text: str = json.loads(match[1])
    if re.search("[\ud800-\udfff]", text):
        line = match.string.count("\n", 0, match.start()) + 1
        raise Mistake(line, "a \\u escape here is half of a character")
    escaped = text.encode("unicode_escape").decode().replace('"', '\\"')
    return f'? "{escaped}"' if match[2] else f'"{escaped}"'


def _yaml_mistake(error: yaml.MarkedYAMLError, lines: list[str]) -> Mistake:
    assert error.problem_mark
    index = min(error.problem_mark.line, len(lines) - 1)
    if "nesting depth" in str(error.problem):  # newer parsers look ahead, and give up first
        return Mistake(index + 1, _TOO_DEEP)
    above = [at for at in range(index) if not re.match(r" *(#|$)", lines[at])]
    for at in index, *above[-1:]:  # the parser may trip on the next line that is no comment
        for pattern, cause in _COMMON_MISTAKES.items():
            if re.match(pattern, lines[at]):
                return Mistake(at + 1, cause)
    cause = f"this is not YAML: {error.problem}"
    if "mapping values" in cause:
        cause += "; check the indentation, and quote a value that holds ': '"
    elif error.context_mark and error.context_mark.line < index:
        cause += f" ({error.context} that began on line {error.context_mark.line + 1})"
    return Mistake(index + 1, cause)
