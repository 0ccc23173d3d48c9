"""Markdown in which users' text stays text."""

import re
from collections.abc import Mapping
from typing import Any

from ..text import visible
from .wording import Data, in_words, label, table_of

# An underscore within a word means nothing to Markdown, and names are full of them.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


def text(value: Any) -> str:
    """For use after other words on a line, or in a table's cell."""
    escaped = _SPECIAL.sub(r"\\\g<0>", visible(in_words(value)).strip())
    return escaped.replace("\n", "<br>")


def _ticks(around: str, least: int) -> str:
    return "`" * max(least, *(len(run) + 1 for run in re.findall("`*", around)))


def code(words: str) -> str:
    words = visible(words).replace("\n", " ")
    ticks = _ticks(words, 1)
    padding = " " if len(ticks) > 1 else ""
    return f"{ticks}{padding}{words}{padding}{ticks}"


def block(words: str, language: str = "text") -> str:
    fence = _ticks(words, 3)
    return f"{fence}{language}\n{visible(words)}\n{fence}"


def fields(values: Mapping[str, Any]) -> str:
    """Less those that are empty."""
    return "\n".join(
        f"- **{label(k)}**: {text(value)}" for k, value in values.items() if value != ""
    )


def table(records: list[Data]) -> str:
    keys, rows = table_of(records)
    cells = map(label, keys), ["---"] * len(keys), *(map(text, row) for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)
