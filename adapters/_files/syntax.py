"""YAML and JSON as one stream of events.

JSON is not left to the YAML parser, which refuses some valid JSON (an escaped emoji, a tab) and
reads some broken JSON as something else.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from .tree import TOO_DEEP, Mistake, Node, grow

_Events = Iterator[tuple[Any, int]]

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"({_STRING}|[\[{{,:]\s*+,)|,(?=\s*+[\]}}])")
_TOKEN = re.compile(rf"{_STRING}|[\[\]{{}}\n]|[^\s,:\[\]{{}}]+")
_BRACKETS = {
    "{": yaml.MappingStartEvent(None, None, True),
    "[": yaml.SequenceStartEvent(None, None, True),
    "}": yaml.MappingEndEvent(),
    "]": yaml.SequenceEndEvent(),
}
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_SLIPS = {
    r"[ -]*\t": "a tab indents this line; YAML needs spaces",
    r"[ -]*(\w+:)?\xa0": "this line has a no-break space; YAML needs a plain one",
    r"```": "this line is a Markdown fence; take it out",
}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def parse(text: str, *, is_json: bool) -> Node:
    if (is_json and text.strip()) or text.lstrip().startswith("{"):
        bare = _LAST_COMMA.sub(_blank, _COMMENT.sub(_blank, text))
        if (mistake := _json_mistake(bare)) is None:
            return grow(_json_events(bare))
        if is_json:
            raise mistake
    return grow(_yaml_events(text))


def _blank(match: re.Match[str]) -> str:
    """Takes out what editors allow in JSON, and keeps the lines."""
    return match[1] or " " + "\n" * match[0].count("\n")


def _json_mistake(text: str) -> Mistake | None:
    try:
        json.loads(text, parse_int=len, object_pairs_hook=len)  # only the syntax matters
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        return Mistake(error.lineno, f"this is not JSON: {cause[0].lower()}{cause[1:]}")
    except RecursionError:
        pass  # the tree refuses it, with the line
    return None


def _json_events(text: str) -> _Events:
    line = 1
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in _BRACKETS:
            yield _BRACKETS[token], line
        elif token.startswith('"'):
            yield yaml.ScalarEvent(None, None, (False, True), _string(token, line), style='"'), line
        else:
            yield yaml.ScalarEvent(None, None, (True, False), token), line


def _string(token: str, line: int) -> str:
    text: str = json.loads(token)
    if re.search("[\ud800-\udfff]", text):
        raise Mistake(line, "a \\u escape here is half of a character")
    return text


def _yaml_events(text: str) -> _Events:
    if odd := _UNPRINTABLE.search(text):
        line = text.count("\n", 0, odd.start()) + 1
        raise Mistake(line, f"the control character {odd[0]!r} cannot stand in YAML")
    lines = text.rstrip("\n").split("\n")
    event: Any
    try:
        for event in yaml.parse(text, _LOADER):
            if isinstance(event, yaml.ScalarEvent) and not event.style:
                _check_folding(event, lines)
            yield event, event.start_mark.line + 1
    except yaml.MarkedYAMLError as error:
        raise _yaml_mistake(error, lines) from None


def _check_folding(scalar: Any, lines: list[str]) -> None:
    """YAML joins an item that is indented too far to the value above it, without a word."""
    for index in range(scalar.start_mark.line + 1, scalar.end_mark.line + 1):
        if lines[index].lstrip().startswith("- "):
            raise Mistake(index + 1, "this item is indented so that it continues the value above")


def _yaml_mistake(error: yaml.MarkedYAMLError, lines: list[str]) -> Mistake:
    assert error.problem_mark
    index = min(error.problem_mark.line, len(lines) - 1)
    if "nesting depth" in str(error.problem):  # newer parsers look ahead, and give up first
        return Mistake(index + 1, TOO_DEEP)
    for at in range(index, max(index - 2, -1), -1):  # the parser may trip on the line after
        for pattern, cause in _SLIPS.items():
            if re.match(pattern, lines[at]):
                return Mistake(at + 1, cause)
    cause = f"this is not YAML: {error.problem}"
    if "mapping values" in cause:
        cause += "; check the indentation, and quote a value that holds ': '"
    elif error.context_mark and error.context_mark.line < index:
        cause += f" ({error.context} that began on line {error.context_mark.line + 1})"
    return Mistake(index + 1, cause)
