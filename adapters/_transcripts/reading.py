"""Finds a run's entries in a file: a JSON list, a list inside an object, or an entry a line."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fsm import DefinitionError
from fsm.ports.read import visible

from .._text import read_text
from .entries import Entry
from .formats import format_of

MAX_TRANSCRIPT = 256 * 1024 * 1024  # bytes
MAX_DEPTH = 100  # of nesting, since the readers recurse

# Files that were joined keep a byte-order mark each, and DOS ends a file with Ctrl-Z.
_NEXT_VALUE = re.compile(r"[^\s\ufeff\x1a]")
# SWE-agent has both a trajectory and a history, and only the first holds the results.
_WRAPPERS = ("trajectory", "traj", "history", "messages", "events", "conversation")


def documents(path: Path) -> Iterator[tuple[str, Any]]:
    """Each JSON value in the file, or each run of a batch, after the position of its start."""
    text = read_text(path, limit=MAX_TRANSCRIPT)
    decoder = json.JSONDecoder(strict=False)
    line, start, position = 1, 0, 0
    while value_at := _NEXT_VALUE.search(text, position):
        line += text.count("\n", start, value_at.start())
        start, where = value_at.start(), f"{path}, line {line}"
        try:
            value, position = decoder.raw_decode(text, start)
            _check_depth(value)
        except json.JSONDecodeError as error:
            where = f"{path}, line {error.lineno}, column {error.colno}"
            found = visible(" ".join(text[error.pos : error.pos + 20].split())) or "the end"
            raise DefinitionError(f"{where}: not JSON: {error.msg}, at {found!r}") from None
        except RecursionError:
            raise DefinitionError(f"{where}: nested deeper than the limit of {MAX_DEPTH}") from None
        except ValueError:
            raise DefinitionError(f"{where}: a number is too long to read") from None
        for document in value if _is_batch(value) else [value]:
            yield where, document


def _check_depth(value: Any, depth: int = 1) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise RecursionError
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, depth + 1)


def _is_batch(document: Any) -> bool:
    """Benchmarks save a list of runs, each wrapped in an object."""
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and _listed(first) is not None


def entries_in(where: str, document: Any) -> Iterator[tuple[str, Entry]]:
    items = _listed(document)
    if items is None:
        if not isinstance(document, dict):
            raise DefinitionError(f"{where}: expected a JSON object or list")
        yield where, document
    for number, item in enumerate(items or (), 1):
        # Early OpenHands histories are pairs of an action and its observation.
        for entry in item if isinstance(item, list) else [item]:
            if not isinstance(entry, dict):
                raise DefinitionError(f"{where}, entry {number}: expected a JSON object")
            yield f"{where}, entry {number}", entry


def _listed(document: Any) -> list[Any] | None:
    """The entries of a whole run; None for a document that is itself one entry."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or format_of([document]):
        return None
    for key in (*_WRAPPERS, *document):
        value = document.get(key)
        if isinstance(value, list) and value and (key in _WRAPPERS or _is_run(value)):
            return value
    return None


def _is_run(items: list[Any]) -> bool:
    return all(isinstance(item, dict) for item in items) and format_of(items) is not None
