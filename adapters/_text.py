"""Text as people save it, and times as people read them."""

import io
import json
import time
from pathlib import Path

from fsm import DefinitionError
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


def place(stage: str, task: str | None) -> str:
    return f"{stage}/{task}" if task else stage
