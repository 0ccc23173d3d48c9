"""Errors of parsers and validators: whose data they refused, and the feedback for a model.

Not every such error is a model's bad output. A response's `json()` that fails goes by the
response's status, or else is `unknown` for a web page and `transient` for a broken body. Settings
and a function's arguments are `invalid_input`, but a missing key is `permission`.
"""

from contextlib import suppress
from traceback import extract_tb
from typing import Any

from .attributes import attribute, frames, text_of
from .patterns import compiled
from .redaction import clean, redact

_MOST_FIELDS = 20
_CUT_OFF = "LengthFinishReason|TokenLimitExceeded|IncompleteToolCall|IncompleteOutput"
_SETTINGS_FILE = r"(?i)(?:conf|setting|credential|secret|package)[^/\\]*$"
_LOADS_SETTINGS = (  # a line of source that hands a parser the environment or a file of settings
    r"""(?i)(?:loads|validate_json)\((?:os\.(?:environ|getenv)|(?:(?:path|open)\(\W)?"""
    r"""[\w./~-]{0,80}(?:conf|setting|credential|secret)[\w.]{0,40}\W{0,3}read)"""
)
_NOISE = (
    r"(?:For (?:further information|troubleshooting),? visit:? )?https?://\S+"
    r"| \[type=\w+, input_value=.{0,200}?input_type=\w+\]"
)


def flaws(error: BaseException) -> str | None:
    """What a parser or validator found wrong, on one line. `None` for any other error."""
    name = type(error).__name__
    with suppress(Exception):  # another library's class may have the same name
        if name == "JSONDecodeError":
            return f"{name}: {_json_flaw(error)}"
        if name == "ValidationError":
            from_jsonschema = hasattr(error, "json_path")
            return f"{name}: {_schema_flaw(error) if from_jsonschema else _field_flaws(error)}"
    if compiled(_CUT_OFF).search(name):
        return f"{name}: the answer was cut off at the token limit, so give a shorter one"
    return None


def without_noise(reason: str) -> str:
    return compiled(_NOISE).sub("", reason).strip()


def response_read(error: BaseException) -> object | None:
    """The HTTP response, or event of a stream, whose `json()` raised `error`."""
    called = (frame for frame in frames(error) if frame.f_code.co_name == "json")
    return next((frame.f_locals.get("self") for frame in called), None)


def is_about_settings(error: BaseException) -> bool:
    """Whether it came from loading the program's own settings."""
    lines = (call.line or "" for call in extract_tb(error.__traceback__, limit=-8))
    return any(map(compiled(_LOADS_SETTINGS).search, lines)) or any(
        text_of(frame.f_globals.get("__name__")).startswith("pydantic_settings")
        or (
            frame.f_globals.get("__name__") == "json"
            and compiled(_SETTINGS_FILE).search(
                text_of(attribute(frame.f_locals.get("fp"), "name"))  # not a dict since 3.13
            )
        )
        for frame in frames(error)
    )


def _json_flaw(error: Any) -> str:
    if not error.doc.strip():
        return "not valid JSON: it is empty"
    flaw = f"not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})"
    around = error.doc[max(error.pos - 1_000, 0) : error.pos + 1_000]
    if redact(around) != around:  # an excerpt could hold half a secret
        return flaw
    return f"{flaw}, near {error.doc[max(error.pos - 30, 0) : error.pos + 30]!r}"


def _schema_flaw(error: Any) -> str:
    value = repr(error.instance)
    if not error.message.startswith(value):
        return f"does not fit the schema: {error.json_path}: {error.message}"
    return f"does not fit the schema: {_given(error.json_path, value)}{error.message[len(value) :]}"


def _field_flaws(error: Any) -> str:
    """Pydantic's."""
    found, shows_input = error.errors(), "input_value=" in text_of(error)
    parts = []
    for flaw in found[:_MOST_FIELDS]:
        path = ".".join(map(str, flaw["loc"])) or "the whole"
        if shows_input and not isinstance(flaw["input"], dict | list):
            path = _given(path, repr(flaw["input"]))
        parts.append(f"{path}: {flaw['msg']}")
    if len(found) > _MOST_FIELDS:
        parts.append(f"and {len(found) - _MOST_FIELDS} more")
    title = attribute(error, "title") or error.model.__name__
    return f"not a valid {title}: {'; '.join(parts)}"


def _given(path: str, value: str) -> str:
    """Written as an assignment, so that a secret is known by its field's name."""
    said = clean(f"{path} = {value}")
    return said if len(said) <= len(path) + 80 else f"{said[: len(path) + 77]}..."
