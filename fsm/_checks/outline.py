"""Reads an output, Markdown or structured, as one outline of plain lines.

Headings, labels, list items, table rows and the keys of structured data all become lines, and each
line holds the lines after it that rank below it. So every check is written once, for all of them.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from itertools import pairwise
from typing import Any

from attrs import define

from .._limits import MAX_DEPTH, MAX_NAME
from .._values import read_json

# Ranks within one text. Markdown's headings are 1 to 6, and each space of indent adds two.
_BOLD, _LABEL, _PARAGRAPH, _ITEM = 7, 8, 9, 10

_FENCE = re.compile(r"(`{3,}+|~{3,}+)\s*+(\w*+)")
_MARKER = re.compile(r"(?:[-*+•]|\d{1,3}[.)])\s++(?:\[[ xX]\]\s*+)?")
_ALL_BOLD = re.compile(r"[^\w*]{0,4}(?:\*\*[^*]++\*\*|__[^_]++__):?")
_BOLD_OPENING = re.compile(r"\*\*[A-Za-z]++\*\* \w")  # such as "**Then** it is paid"
_MARKUP = re.compile(r"[*`]++|(?<!\w)_++|(?<!_)_++(?!\w)|</?[a-z]{1,8} ?/?>")
_NUMBERING = re.compile(r"\W*+(?:(?:\d++(?:\.\d++)*+[.):]?|[IVX]{1,4}[.)]|[A-Z][.)])\s++\W*+)?")
_WORD_GAP = re.compile(r"_++|(?<=[a-z])(?=[A-Z])")


class Form(Enum):
    """What a line was before its markup was taken off."""

    HEADING = auto()  # also a key that holds a list, a mapping or several lines
    RECORD = auto()  # a table row, or a mapping in a list: it has no text of its own
    ITEM = auto()
    TEXT = auto()
    CODE = auto()
    RULE = auto()  # leaves only a mark on the next line


@define(eq=False)
class Line:
    """`label` and `value` are the halves of "Priority: high". A heading is all label."""

    form: Form
    rank: int
    text: str = ""
    label: str = ""
    value: str = ""
    after_rule: bool = False  # a horizontal one
    parent: "Line | None" = None
    start: int = 0
    end: int = 0  # the lines that it holds are those after `start` and before `end`

    def ancestors(self) -> Iterator["Line"]:
        line = self.parent
        while line:
            yield line
            line = line.parent


def outline(output: Any) -> list[Line]:
    if isinstance(output, str):
        output = _data_in(output)
    found = list(_structure(output, 0))
    for before, line in pairwise(found):
        line.after_rule = before.form is Form.RULE
    lines = [line for line in found if line.form is not Form.RULE]
    above: list[Line] = []
    for index, line in enumerate(lines):
        while above and above[-1].rank >= line.rank:
            above.pop().end = index
        line.start, line.end = index, len(lines)
        line.parent = above[-1] if above else None
        above.append(line)
    return lines


def unfenced(text: str) -> str:
    """Takes off the code fence that models put around a whole answer, and a byte-order mark."""
    text = text.lstrip("\ufeff")
    first, _, rest = text.strip().partition("\n")
    fence = _FENCE.fullmatch(first.strip())
    if fence and fence[2].lower() in ("", "json", "markdown", "md") and rest.endswith(fence[1]):
        return rest.removesuffix(fence[1])
    return text


def _data_in(text: str) -> Any:
    """A command's output is always text, even where it spells out JSON."""
    try:
        data = read_json(unfenced(text))
    except ValueError:
        return text
    return data if isinstance(data, dict | list) else text


def _structure(data: Any, depth: int) -> Iterator[Line]:
    if data is None or depth > 2 * MAX_DEPTH:
        return
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _field(_WORD_GAP.sub(" ", str(key)), value, depth)
    elif isinstance(data, list | tuple):
        for item in data:
            if _is_one_line(item):
                yield _labelled(Form.ITEM, depth, _plain(str(item)))
            else:
                yield Line(Form.RECORD, depth)
                yield from _structure(item, depth + 1)
    else:
        for line in _markdown(unfenced(str(data))):
            line.rank += depth
            yield line


def _field(label: str, value: Any, depth: int) -> Iterator[Line]:
    if _is_one_line(value):
        text = _plain(str(value))
        yield Line(Form.TEXT, depth, f"{label}: {text}", label[:MAX_NAME], text)
    else:
        yield Line(Form.HEADING, depth, label, label[:MAX_NAME])
        yield from _structure(value, depth + 1)


def _is_one_line(value: Any) -> bool:
    return isinstance(value, str | int | float) and "\n" not in str(value).strip()


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt  # slow to import

    blocks = ["fence", "table", "heading", "lheading", "hr"]
    return MarkdownIt("zero").enable(blocks).disable("inline")


def _markdown(text: str) -> Iterator[Line]:
    """Models indent loosely, so the parser sees no indents, and `_prose` nests the lists."""
    rows = [row.expandtabs(4).rstrip() for row in text.splitlines()]
    tokens = _parser().parse("\n".join(row.lstrip("> ") for row in rows))
    columns: list[str] = []
    for index, token in enumerate(tokens):
        source = rows[slice(*token.map)] if token.map else []
        match token.type:
            case "fence":
                for row, code in zip(source[1:], token.content.splitlines(), strict=False):
                    yield Line(Form.CODE, _rank(row) + 1, code, value=code)
            case "heading_open" if token.markup.startswith("#"):
                title = _plain(tokens[index + 1].content)
                yield _titled(_labelled(Form.HEADING, len(token.markup), title))
            case "heading_open":  # underlined
                yield from map(_prose, source[:-2])
                yield (last := _prose(source[-2], underline=source[-1].strip()))
                if last.form is not Form.HEADING:
                    yield Line(Form.RULE, 0)
            case "hr":
                yield Line(Form.RULE, 0)
            case "table_open":
                columns = []
            case "th_open":
                columns.append(_plain(tokens[index + 1].content)[:MAX_NAME])
            case "tr_open" if columns and "|" in source[0]:
                yield Line(Form.RECORD, _ITEM)
                for number, column in enumerate(columns):
                    cell = tokens[index + 3 * number + 2].content  # a cell is three tokens
                    parts = re.split(r"<br ?/?>", cell)
                    yield from _field(column, parts if len(parts) > 1 else cell, _ITEM + 1)
            case "tr_open" if columns:  # Markdown takes text right under a table for a row
                yield _prose(source[0])
            case "paragraph_open":
                yield from map(_prose, source)


def _rank(row: str) -> int:
    return _ITEM + 2 * (len(row) - len(row.lstrip("> ")))


def _prose(row: str, underline: str = "") -> Line:
    body, rank = row.lstrip("> "), _rank(row)
    if marker := _MARKER.match(body):
        body = body[marker.end() :]
        item = _labelled(Form.ITEM, rank, _plain(body))
        return _titled(item) if _ALL_BOLD.fullmatch(body) else item
    line = _labelled(Form.TEXT, rank, _plain(body))
    if rank > _ITEM:
        line.rank -= 1  # so that it holds the items at its own indent
        return line
    # A sentence above "---" is a paragraph and then a rule, whatever Markdown makes of it.
    is_sentence = len(body.split()) > 6 or body[-1:] == "." or _BOLD_OPENING.match(body)
    if len(underline) > 2 and not line.label and not is_sentence:
        line.form, line.rank = Form.HEADING, 1 if "=" in underline else 2
    elif _ALL_BOLD.fullmatch(body) or (body.isupper() and not line.label):
        line.rank = _BOLD
    else:
        line.rank = _LABEL if line.label and not line.value else _PARAGRAPH
        return line
    return _titled(line)


def _titled(line: Line) -> Line:
    if not line.label:
        line.label, line.value = line.text[:MAX_NAME], ""
    return line


def _labelled(form: Form, rank: int, text: str) -> Line:
    label, colon, value = text.partition(":")
    if colon and len(label) <= 60 and value[:1] in ("", " "):
        return Line(form, rank, text, label.strip(), value.strip())
    return Line(form, rank, text, value=text)


def _plain(text: str) -> str:
    return " ".join(_MARKUP.sub("", text).replace("\u2019", "'").split())


def unnumbered(text: str) -> str:
    """Takes the emoji and the "2.1" off the front of a heading."""
    return _NUMBERING.sub("", text, count=1)
