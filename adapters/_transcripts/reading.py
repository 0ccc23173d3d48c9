"""Reads a file of JSON, or of JSON Lines, within stated limits."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fsm import DefinitionError
from fsm.ports.read import visible

from .._text import read_text

MAX_TRANSCRIPT = 256 * 1024 * 1024  # bytes
MAX_DEPTH = 100  # of nesting, since the readers recurse

# Files that were joined keep a byte-order mark each, and DOS ends a file with Ctrl-Z.
_NEXT_VALUE = re.compile(r"[^\s\ufeff\x1a]")


def documents(path: Path) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the file, with the line on which it starts."""
    text = read_text(path, limit=MAX_TRANSCRIPT)
    decoder = json.JSONDecoder(strict=False)
    line, start, position = 1, 0, 0
    while value_at := _NEXT_VALUE.search(text, position):
        line += text.count("\n", start, value_at.start())
        start = value_at.start()
        try:
            value, position = decoder.raw_decode(text, start)
            _check_depth(value)
        except json.JSONDecodeError as error:
            where = f"{path}, line {error.lineno}, column {error.colno}"
            found = visible(" ".join(text[error.pos : error.pos + 20].split())) or "the end"
            raise DefinitionError(f"{where}: not JSON: {error.msg}, at {found!r}") from None
        except RecursionError:
            message = f"nested deeper than the limit of {MAX_DEPTH}"
            raise DefinitionError(f"{path}, line {line}: {message}") from None
        except ValueError:
            raise DefinitionError(f"{path}, line {line}: a number is too long to read") from None
        yield line, value


def _check_depth(value: Any, depth: int = 1) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise RecursionError
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, depth + 1)
