"""Compares and shows whatever tools take and return, without keeping it."""

import hashlib
import json
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Any

from .._arguments import printable
from .._classify.redaction import clean, clip
from .._limits import MAX_REASON
from .._values import read_json

_BRIEF = 300  # characters shown of an argument, a result or a line of a log


def decoded(value: Any) -> Any:
    """The data that JSON text spells out, so that spacing and the order of keys do not count."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError):
            return read_json(value)
    return value


def as_text(value: Any) -> str:
    """The same text for equal values. Never raises."""
    if isinstance(value, str):
        return value
    with suppress(Exception):
        return json.dumps(value, sort_keys=True, ensure_ascii=False, default=_as_data)
    with suppress(Exception):  # keys of mixed types, or a cycle
        return repr(value)
    return object.__repr__(value)


def _as_data(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(map(as_text, value))
    if hasattr(value, "tolist"):  # an array's repr leaves out its middle
        return value.tolist()
    text = repr(value)
    return getattr(value, "__dict__", text) if text == object.__repr__(value) else text


def fingerprint(*texts: str) -> str:
    data = "\0".join(texts).encode(errors="backslashreplace")
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def shortened(text: str) -> str:
    """Its two ends, which are long enough that a secret in what `brief` shows is whole."""
    return clip(text, 4 * MAX_REASON)


def brief(value: Any) -> str:
    """One short line, redacted, and safe to print."""
    text = " ".join(clean(shortened(as_text(value))).split())
    text = text if len(text) <= _BRIEF else f"{text[:_BRIEF]}..."
    if printable(text):
        return text
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in text)
