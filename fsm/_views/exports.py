"""Reads a log that may come from anywhere, and checks it before anything is concluded from it."""

import io
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from .. import _arguments as check
from .._errors import DefinitionError, Error
from .._log import codec
from .._machine.inputs import Started
from .._machine.state import Event


def read_export(path: str | PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise DefinitionError(f"{path}: cannot be read: {error.strerror}") from None


def check_lines(lines: Sequence[str], events: Sequence[Event], name: str) -> None:
    """Raises `CorruptRunError` with the position of a damaged event."""
    for line, event in zip(lines, events, strict=True):
        if flaw := _flaw(event, line):
            raise codec.damage(name, event.seq, flaw)


def lines_in(export: bytes, name: str) -> list[str]:
    """Takes JSON Lines or one JSON array. Ignores a byte-order mark and blank lines."""
    text = _text_of(export).lstrip("\ufeff").lstrip()
    if text.startswith("["):
        try:
            lines = [json.dumps(event, separators=(",", ":")) for event in json.loads(text)]
        except (ValueError, RecursionError) as error:
            raise DefinitionError(f"{name} is not an exported run: {error}") from None
    else:
        lines = [line.strip() for line in text.split("\n") if line.strip()]
    if text.startswith("SQLite format") or (lines and not any(map(_is_numbered, lines))):
        raise DefinitionError(f"{name} is not an exported run: `fsm export ID` writes one")
    return lines


def _text_of(data: bytes) -> str:
    """Windows shells redirect as UTF-16. A byte that does not decode shows up as damage."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "replace").read()


def _is_numbered(line: str) -> bool:
    """Whether a line is an event, or what is left of one. If none is, nothing is damaged."""
    try:
        return "seq" in json.loads(line)
    except (ValueError, TypeError, RecursionError):
        return '"seq"' in line


def _flaw(event: Event, line: str) -> str | None:
    """What is wrong with an event whose hash is right, if anything. We never write these."""
    if not (line.isascii() and line.isprintable()):
        return "it is not one line of ASCII"
    if not math.isfinite(event.at):
        return "it has no time"
    if isinstance(event.input, Started):
        try:
            check.name(event.input.run_id, "the run id")
            check.name(event.input.plan.name, "the workflow's name")
        except DefinitionError as error:
            return str(error)
    return None


@contextmanager
def must_fit(name: str, position: int) -> Iterator[None]:
    """Reports an unexpected exception as damage: a hand-edited event can have a valid hash."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise codec.damage(name, position, f"it makes no sense here ({error!r:.200})") from error
