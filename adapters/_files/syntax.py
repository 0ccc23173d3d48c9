"""Turns the text of a YAML or JSON file into nodes, within the limits on size and depth."""

import json
import re
from typing import Any

import yaml
from attrs import evolve
from yaml.composer import Composer
from yaml.resolver import BaseResolver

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
    documents: Any = yaml.compose_all(text, _Composer)  # type: ignore[arg-type]
    filled = (document for document in documents if not document.is_null)
    try:
        root: Node | None = next(filled, None)
        second = next(filled, None)
    except yaml.MarkedYAMLError as error:
        raise _yaml_mistake(error, text.rstrip("\n").split("\n")) from None
    if root is None:
        raise Mistake(1, "the file is empty")
    if second is not None:
        raise Mistake(second.line, "a second document begins here; a file holds one")
    return root


class _Composer(Composer, BaseResolver):
    """PyYAML's composer, over its fast parser. The composer in C has no hook for limits."""

    anchors: dict[Any, Any]

    def __init__(self, text: str) -> None:
        Composer.__init__(self)
        BaseResolver.__init__(self)
        parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text)
        self.check_event, self.peek_event = parser.check_event, parser.peek_event
        self.get_event, self.dispose = parser.get_event, parser.dispose
        self.lines = text.split("\n")
        self.level = self.values = self.characters = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if not isinstance(node := self.anchors.get(self.get_event().anchor), Node):
                alias = quoted(f"*{event.anchor}")
                raise Mistake(line, f"the alias {alias} has no finished anchor above it")
            self._count(line, node.values, node.characters, node.depth)
            return evolve(node, line=line)
        if event.tag is not None and event.tag not in _CORE_TAGS:
            cause = f"YAML takes {quoted(event.tag)} for a tag; put the whole value in quotes"
            raise Mistake(line, cause)
        self.anchors.pop(event.anchor, None)  # YAML lets an anchor be reused; PyYAML does not
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(self.get_event(), line)
        else:
            node = self._collection(parent, index, line)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _collection(self, parent: Any, index: Any, line: int) -> Node:
        values, characters = self.values, self.characters
        self._count(line, depth=1)
        self.level += 1
        composed: Any = super().compose_node(parent, index)
        self.level -= 1
        is_mapping, items = isinstance(composed, yaml.MappingNode), composed.value
        node = Node(_mapping(items) if is_mapping else items, line)
        node.values, node.characters = self.values - values, self.characters - characters
        node.depth = 1 + max(((item[1] if is_mapping else item).depth for item in items), default=0)
        return node

    def _scalar(self, event: Any, line: int) -> Node:
        # YAML silently joins an item that is indented too far to the value above it.
        for index in range(line, event.end_mark.line + 1):
            if not event.style and self.lines[index].lstrip().startswith("- "):
                cause = "this item is indented so that it continues the value above"
                raise Mistake(index + 1, cause)
        self._count(line, characters=len(event.value))
        plain = not event.style and event.tag != _CORE_TAGS[0]
        return Node(event.value, line, plain, characters=len(event.value))

    def _count(self, line: int, values: int = 1, characters: int = 0, depth: int = 0) -> None:
        self.values += values
        self.characters += characters
        if self.level + depth > MAX_DEPTH:
            raise Mistake(line, _TOO_DEEP)
        if self.values > MAX_VALUES or self.characters > MAX_SIZE:
            limit = f"{MAX_VALUES:,} values or {MAX_SIZE >> 20} MB"
            raise Mistake(line, f"with its aliases expanded, the file is past the limit of {limit}")


def _mapping(pairs: list[tuple[Node, Node]]) -> dict[str, Node]:
    entries: dict[str, Node] = {}
    for key, value in pairs:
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
    for at in range(index, max(index - 2, -1), -1):  # the parser may trip on the line after
        for pattern, cause in _COMMON_MISTAKES.items():
            if re.match(pattern, lines[at]):
                return Mistake(at + 1, cause)
    cause = f"this is not YAML: {error.problem}"
    if "mapping values" in cause:
        cause += "; check the indentation, and quote a value that holds ': '"
    elif error.context_mark and error.context_mark.line < index:
        cause += f" ({error.context} that began on line {error.context_mark.line + 1})"
    return Mistake(index + 1, cause)
