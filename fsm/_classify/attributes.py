"""Reads the attributes in which client libraries keep what a server said.

These are `requests`, `httpx`, `urllib`, `aiohttp`, `botocore`, `openai`, `anthropic`, LiteLLM and
`google-api-core`. `urllib` and `aiohttp` have not read the body yet, so theirs does not count.
"""

from collections.abc import Iterator
from contextlib import suppress
from errno import errorcode
from itertools import islice
from traceback import walk_tb
from types import FrameType
from typing import Any

from .patterns import compiled
from .redaction import clip

LONGEST_TEXT = 64_000  # characters read of one error: its two ends
_MOST_HEADERS = 200
_STATUS_PATHS = (
    "status_code",
    "status",
    "http_status",
    "response.status_code",
    "response.status",
    "response.ResponseMetadata.HTTPStatusCode",
    "code",
)
_HEADER_PATHS = (
    "headers",
    "response.headers",
    "response.ResponseMetadata.HTTPHeaders",
    "litellm_response_headers",
)
# google.rpc.RetryInfo on the wire: its name, two lengths, then seconds and nanoseconds as varints.
_VARINT = r"([\x80-\xff]{0,4}[\x00-\x7f])"
_RETRY_INFO = rf"(?s)google\.rpc\.RetryInfo\x12.\n.(?:\x08{_VARINT})?(?:\x10{_VARINT})?"


def attribute(value: Any, *path: str) -> Any:
    """Follows attributes or keys, giving `None` where one is missing or raises."""
    try:
        for name in path:
            value = value[name] if isinstance(value, dict) else getattr(value, name, None)
            if value is None:
                break
    except (Exception, SystemExit):
        return None
    return value


def text_of(value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    try:
        return "" if value is None else clip(str.__str__(str(value)), LONGEST_TEXT)
    except (Exception, SystemExit):
        return ""


def status(source: object) -> int | None:
    """The HTTP status of an error or a response."""
    for path in _STATUS_PATHS:
        value = attribute(source, *path.split("."))
        if isinstance(value, int) and 100 <= value < 600:
            return int(value)
    return None


def body(error: BaseException) -> str:
    """The response's body, if it has been read already (we never wait for it) and is no page."""
    text = text_of(attribute(error, "body") or attribute(error, "response", "_content") or None)
    return "" if is_page(text) else text


def is_page(text: str) -> bool:
    return bool(compiled(r"(?i)\s*<(?:html|!doctype|head|body|title|h1)\b").match(text))


def headers(source: object) -> dict[str, str]:
    """By lower-case name. A wait that came by another way is given as `retry-after`."""
    found: dict[str, str] = {}
    for path in _HEADER_PATHS:
        if (given := attribute(source, *path.split("."))) is None:
            continue
        with suppress(Exception):
            pairs = islice(given.items(), _MOST_HEADERS)
            found |= {text_of(name).lower(): text_of(value).strip() for name, value in pairs}
    wait: Any = attribute(source, "retry_after") or _retry_info(source)
    if type(wait) in (int, float) and wait < 1e9:
        found["retry-after"] = f"{wait:f}"
    return found


def _retry_info(error: object) -> float | None:
    """The wait in a gRPC error's trailers."""
    with suppress(Exception):
        details = dict(iter(attribute(error, "trailing_metadata")()))["grpc-status-details-bin"]
        seconds, nanoseconds = compiled(_RETRY_INFO).findall(details.decode("latin-1"))[0]
        return _varint(seconds) + _varint(nanoseconds) / 1e9
    return None


def _varint(digits: str) -> int:
    return sum((ord(digit) & 0x7F) << 7 * index for index, digit in enumerate(digits))


def sqlstate(error: BaseException) -> str:
    """As psycopg and asyncpg, or psycopg2, give it."""
    return text_of(attribute(error, "sqlstate") or attribute(error, "pgcode"))


def labels(error: BaseException) -> Iterator[str]:
    """What the error's base classes and fields say, beside its message."""
    yield from (base.__name__ for base in type(error).__mro__[1:])
    if isinstance(number := attribute(error, "errno"), int):
        yield errorcode.get(number, "")
    # Beside a status, `code` only repeats it or the body, and aiohttp warns when it is read.
    if not status(error) and isinstance(code := attribute(error, "code"), int | str):
        yield f"code {text_of(code)}"
    if any(attribute(error, name) is True for name in ("is_retryable", "retryable")):
        yield "retryable true"


def frames(error: BaseException) -> list[FrameType]:
    """The last few calls that led to the error, the innermost first."""
    return [frame for frame, _ in walk_tb(error.__traceback__)][:-9:-1]
