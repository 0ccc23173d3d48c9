"""The marked blocks of a Markdown file, each of which holds a generated diagram."""

import io
import re
from collections.abc import Callable

from fsm import DefinitionError

_OPENING = re.compile(r"<!--\s*fsm diagram(?::(?P<subject>.*?))?\s*-->")
_CLOSING = re.compile(r"<!--\s*/fsm diagram\s*-->")


def refresh(text: str, draw: Callable[[str], str], name: str) -> str:
    """`text` with `draw(subject)` in each block. Markers inside code fences are only examples."""
    result: list[str] = []
    examples = _lines_in_fences(text)
    opened, blocks = 0, 0
    for number, line in enumerate(io.StringIO(text, newline=""), 1):
        marker = "" if number in examples and not opened else line.strip()
        if opening := _OPENING.fullmatch(marker):
            if opened:
                break
            opened, blocks = number, blocks + 1
            result += [line, *_fenced(draw((opening["subject"] or "").strip()), like=line)]
        elif _CLOSING.fullmatch(marker):
            if not opened:
                raise DefinitionError(
                    f"{name}, line {number}: this closes a block that is not open"
                )
            opened = 0
        if not opened:
            result.append(line)
    if opened:
        raise DefinitionError(f"{name}, line {opened}: the block has no <!-- /fsm diagram -->")
    if not blocks:
        raise DefinitionError(
            f"{name} has no block: add the lines <!-- fsm diagram --> and <!-- /fsm diagram -->"
        )
    return "".join(result)


def _lines_in_fences(text: str) -> set[int]:
    from markdown_it import MarkdownIt  # slow to import

    tokens = MarkdownIt("js-default").disable(["code", "inline"]).parse(text)
    spans = (token.map for token in tokens if token.type == "fence" and token.map)
    return {index + 1 for span in spans for index in range(*span)}


def _fenced(diagram: str, *, like: str) -> list[str]:
    """With the indentation and the line end of the marker."""
    indent = like[: len(like) - len(like.lstrip())]
    end = "\r\n" if like.endswith("\r\n") else "\n"
    return [indent + line + end for line in ("```mermaid", *diagram.splitlines(), "```")]
