"""Reads what an error says, by the attributes that libraries have in common."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from errno import errorcode
from typing import Any

from attrs import field, frozen

from .patterns import compiled
from .redaction import clip

LONGEST_CHAIN = 32
LONGEST_TEXT = 64_000  # characters read of one error: its two ends
# A mistake in the program. Its message quotes names and values, which prove nothing.
_BUG = (
    r"(?:Key|Index|Attribute|Name|UnboundLocal|Syntax|Assertion|ZeroDivision|Recursion|Reference)"
    r"Error\b|TypeError: .{0,200}"
    r"(?:argument|object|operand|propert|not a function|(?:must|should) be|(?i:unsupported))"
    r"|[\w.: ]{0,80}APIConnectionError: '\w{1,64}'$"  # LiteLLM's wrapping of a KeyError
    r"|ValueError: (?:invalid literal|could not convert|substring|.{0,12}values to unpack)"
)
_STATUS_FIELDS = (
    "status_code",
    "status",
    "http_status",
    "response.status_code",
    "response.status",
    "response.ResponseMetadata.HTTPStatusCode",
    "code",
)
_STATUS = r"([45]\d\d)(?!\w|[.,:/-]\d)"
# After a mere "error", a number that goes on as "500 rows" or "512 MB" is a count.
_NO_COUNT = r"(?! (?!(?:models/|status|error|page))[a-z]+\b(?![.-]\w)| [KMG]i?B\b)"
_STATUS_PLACES = (
    rf"\s\[{_STATUS}(?:\]: | \])",
    rf"(?<!ValueError): {_STATUS} (?:[A-Z][a-z]+ [a-z]|(?:- )?\[?\{{)",
    r"(?i:(?<!exit )(?:status|code)(?: of| was)?|http(?:/[\d.]{1,3}|.?error|.?exception)?|"
    rf"(?:api|returned) error|(?:responded|failed) with)\W{{1,6}}{_STATUS}(?! (?:rows|items|ms))",
    rf"(?:(?i:(?<!value)error|exception|response|returned|failed)\W{{1,4}}|^\W{{0,2}})"
    rf"{_STATUS}{_NO_COUNT}",
    rf"(?<![\w.]){_STATUS}\W{{1,3}}(?i:client error|server error|bad (?:req|gate)|unauthorized|"
    r"payment req|forbidden|(?-i:Not Found)|too many req|internal server|service unav|"
    r"gateway time|status code|error resp)",
)
_QUOTED = (
    r"\b(?:[a-z]{2,12}://|url: /)[^\s\"'\\]+|(?<![\w/.-])\.{0,2}//?[\w.-]++/[\w./-]+|host='[^'\s]*"
    r"|\[(?:SQL|parameters): .*|\btest_\w+|(?<![\w-])[\w-]++\.(?:py|[jt]s|go|rs|rb|sh)\b"
    # Types that libraries raise for anything, and the keys that every JSON error body has.
    r"|\b(?:Value|Runtime|Internal|litellm\.(?:exceptions\.)?APIConnection)Error\b"
    r"|(?<=[\"'])(?:message\\?[\"']:|param\\?[\"']: ?(?:None|null))"
)
_NEGATION = (
    r"(?:\b(?:ca|wo))?n\\?['\u2019]t\b|\b(?:cannot|(?:unable|not able|failed|impossible) to)\b"
)
_PER = r"(?:\b(?:each|every) |/ ?)(?=(?:sec|second|min|minute|day|week|month)\b)"
_FILLER = frozenset(
    {"a", "an", "any", "the", "its", "that", "is", "are", "was", "were", "be", "been"}
    | {"being", "has", "had", "do", "does", "did", "can", "could"}
)


@frozen
class Evidence:
    """An error's `text`, the same as plain `words`, and any HTTP statuses and headers."""

    text: str
    words: str = ""
    statuses: frozenset[int] = frozenset()
    headers: Mapping[str, str] = field(factory=dict)


def of_text(text: str) -> Evidence:
    if compiled(_BUG).match(text):
        return Evidence(text)
    return Evidence(text, _words(text), _statuses(text))


def of_exception(error: BaseException, length: int) -> Evidence:
    response = attribute(error, "response")
    said = of_text(clip("\n".join(filter(None, [describe(error), _body(error, response)])), length))
    if not said.words:
        return said
    headers = (
        attribute(response, "headers")
        or attribute(response, "ResponseMetadata", "HTTPHeaders")
        or attribute(error, "headers")
    )
    return Evidence(
        said.text,
        said.words + _words(". ".join(_labels(error))),
        said.statuses | _status(error),
        _headers(headers) | _own_wait(error),
    )


def describe(error: BaseException) -> str:
    name, message = type(error).__name__, text_of(error)
    return f"{name}: {message}" if message else name


def text_of(value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    try:
        return "" if value is None else clip(str.__str__(str(value)), LONGEST_TEXT)
    except (Exception, SystemExit):
        return ""


def attribute(value: Any, *path: str) -> Any:
    """Follows attributes or keys, giving `None` where one is missing or raises."""
    try:
        for name in path:
            value = value[name] if isinstance(value, dict) else getattr(value, name)
    except (Exception, SystemExit):
        return None
    return value


def chain(error: BaseException) -> list[BaseException]:
    """The error, then what it was raised from, and so on."""
    links = [error]
    while len(links) < LONGEST_CHAIN:
        cause = attribute(links[-1], "__cause__")
        if not isinstance(cause, BaseException) or id(cause) in map(id, links):
            break
        links.append(cause)
    return links


def handled(error: BaseException) -> BaseException | None:
    """What was being handled when `error` was raised, unless `error` is a fault of the handler."""
    faulty = type(error) in (ValueError, TypeError) or compiled(_BUG).match(type(error).__name__)
    if faulty or attribute(error, "__suppress_context__"):
        return None
    context = attribute(error, "__context__")
    return context if isinstance(context, BaseException) else None


def outline(error: BaseException) -> tuple[object, ...]:
    """What errors that differ only in their ids and counts have in common."""
    if isinstance(error, BaseExceptionGroup) or attribute(error, "stderr") is not None:
        return (id(error),)
    text = text_of(error)
    ends = compiled(r"\b(?![45]\d\d\b)[^\W\d]*+\d\w*").sub("", text[:200] + text[200:][-100:])
    return type(error), ends, attribute(error, "status_code")


def _words(text: str) -> str:
    """Spells `RateLimitError`, `rate_limit_error` and `Rate-limit error` alike.

    Every word has a space on each side, and a full stop stands where a sentence ends. Grammar is
    levelled, so that "couldn't be found" and "was not found" are both "not found". Addresses,
    files, tests and SQL are left out: `/docs/rate-limits` is not a rate limit.
    """
    text = compiled(_QUOTED).sub(" ", text).replace("\\n", " ")
    text = compiled(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})").sub(" ", text).lower()
    text = compiled(_PER).sub(" per ", compiled(_NEGATION).sub(" not", text))
    sentences = dict.fromkeys(compiled(r"[.!?]\s").split(text))
    return " " + " . ".join(map(_without_filler, sentences)) + " . "


def _without_filler(sentence: str) -> str:
    return " ".join(word for word in compiled(r"[^\W_]+").findall(sentence) if word not in _FILLER)


def _statuses(text: str) -> frozenset[int]:
    return frozenset(int(n) for place in _STATUS_PLACES for n in compiled(place).findall(text))


def _status(error: BaseException) -> set[int]:
    for path in _STATUS_FIELDS:
        value = attribute(error, *path.split("."))
        if isinstance(value, int) and 100 <= value < 600:
            return {int(value)}
    return set()


def _body(error: BaseException, response: object) -> str:
    """The response's body, if it has been read already (we never wait for it) and is no page."""
    body = text_of(attribute(error, "body") or attribute(response, "_content") or None)
    return "" if body.lstrip()[:5].lower() in ("<html", "<!doc") else body


def _headers(headers: Any) -> dict[str, str]:
    with suppress(Exception):
        return {text_of(name).lower(): text_of(value).strip() for name, value in headers.items()}
    return {}


def _own_wait(error: BaseException) -> dict[str, str]:
    """Some clients parse `Retry-After` for us, and keep no headers."""
    wait = attribute(error, "retry_after")
    return {"retry-after": f"{wait:f}"} if type(wait) in (int, float) and wait < 1e9 else {}


def _labels(error: BaseException) -> Iterator[str]:
    """What the error's base classes and fields say, beside its message."""
    yield from (base.__name__ for base in type(error).__mro__[1:])
    if isinstance(number := attribute(error, "errno"), int):
        yield errorcode.get(number, "")
    # Beside a status, `code` only repeats it or the body, and aiohttp warns when it is read.
    if not _status(error) and isinstance(code := attribute(error, "code"), int | str):
        yield f"code {text_of(code)}"
    if attribute(error, "is_retryable") is True:
        yield "retryable true"
