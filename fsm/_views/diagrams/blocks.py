"""The marked blocks of a Markdown file, each of which holds a generated diagram."""

import re
from collections.abc import Callable

from ..._errors import DefinitionError

_OPENING = re.compile(r"<!--\s*fsm diagram(?::(?P<subject>.*?))?\s*-->")
_CLOSING = re.compile(r"<!--\s*/fsm diagram\s*-->")
_FENCE = re.compile(r"(`{3,})[^`]*|(~{3,}).*")


def refresh(text: str, draw: Callable[[str], str], name: str) -> str:
    """`text` with `draw(subject)` in each block. Markers inside code fences are only examples."""
    result: list[str] = []
    fence, opened, blocks = "", 0, 0
    for number, line in enumerate(re.findall(r"[^\n]*\n|[^\n]+", text), 1):
        bare = line.lstrip("\ufeff").strip()
        opening, closing = _OPENING.fullmatch(bare), _CLOSING.fullmatch(bare)
        if opened:
            if opening:
                break
            if closing:
                opened = 0
                result.append(line)
            continue
        result.append(line)
        if fence:
            if bare.startswith(fence) and not bare.strip(fence[0]):
                fence = ""
        elif found := _FENCE.fullmatch(bare):
            fence = found[1] or found[2]
        elif opening:
            opened, blocks = number, blocks + 1
            result += _fenced(draw((opening["subject"] or "").strip()), like=line)
        elif closing:
            raise DefinitionError(f"{name}, line {number}: this closes a block that is not open")
    if opened:
        raise DefinitionError(f"{name}, line {opened}: the block has no <!-- /fsm diagram -->")
    if not blocks:
        raise DefinitionError(
            f"{name} has no block: add the lines <!-- fsm diagram --> and <!-- /fsm diagram -->"
        )
    return "".join(result)


def _fenced(diagram: str, *, like: str) -> list[str]:
    """With the indentation and the line end of the marker."""
    indent = like[: len(like) - len(like.lstrip())]
    end = "\r\n" if like.endswith("\r\n") else "\n"
    return [indent + line + end for line in ("```mermaid", *diagram.splitlines(), "```")]
