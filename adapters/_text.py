"""Reads text files as people save them."""

import codecs
from pathlib import Path

from fsm._errors import DefinitionError

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# With no mark, the zero bytes of two leading ASCII characters give UTF-16 away.
_ZEROS = {(False, True, False, True): "utf-16-le", (True, False, True, False): "utf-16-be"}


def read_text(path: Path | str, *, limit: int) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file of at most `limit` bytes, with Unix line ends."""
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
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise DefinitionError(
            f"{path}, line {line}: is not {encoding.upper()} text; save the file as UTF-8"
        ) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    zeros = tuple(byte == 0 for byte in data[:4])
    return next((name for pattern, name in _ZEROS.items() if pattern == zeros), "utf-8")
