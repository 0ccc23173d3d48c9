"""Reads text files as people save them, and words what the command line and console both show."""

import io
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from fsm import Address, DefinitionError
from fsm.ports.drive import now


def read_bytes(path: Path | str, *, limit: int) -> bytes:
    """The content of a file of at most `limit` bytes."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(limit + 1)
    except FileNotFoundError:
        raise DefinitionError(f"{path}: there is no such file") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DefinitionError(f"{path}: cannot be read: {cause}") from None
    if len(data) > limit:
        raise DefinitionError(f"{path}: is larger than the limit of {limit:,} bytes")
    return data


def read_text(path: Path | str, *, limit: int) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file of at most `limit` bytes, with Unix line ends."""
    return decode(read_bytes(path, limit=limit), path)


def decode(data: bytes, path: Path | str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise DefinitionError(
            f"{path}, line {line}: is not {error.encoding.upper()} text; save the file as UTF-8"
        ) from None


def when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def briefly_when(moment: float) -> str:
    """Today needs no date, and another day no seconds."""
    day, _, hour = when(moment).partition(" ")
    return hour if when(now()).startswith(day) else f"{day} {hour[:-3]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], between: str = ", ", most: int = 10) -> str:
    rest = len(names) - most
    return between.join([*names[:most], *[f"and {rest:,} more"] * (rest > 0)])


def by_command(pieces: Iterable[Any]) -> Iterator[tuple[str, Iterator[Any]]]:
    """Groups what `View.printed` gives by the command that printed it, each with a heading."""
    for (_, heading), group in groupby(pieces, lambda piece: (piece.action, _heading(piece))):
        yield heading, group


def _heading(piece: Any) -> str:
    parts = [
        piece.attempt and f"attempt {piece.attempt}",
        piece.revision and f"revision {piece.revision}",
        piece.role != "work" and " ".join(filter(None, [piece.role, piece.gate])),
    ]
    what = ", ".join(part for part in parts if part)
    return f"[{Address(piece.stage, piece.task)}] {what}: {piece.command}"
