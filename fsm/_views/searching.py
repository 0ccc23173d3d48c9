"""The text that a search looks through: a run's id, and its inputs with their secrets masked."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from unicodedata import normalize

from .. import _classify

_GIVING = '"input":{"type":"started"', '"input":{"type":"answered"'
_ESCAPE = re.compile(r"\\(?:u....|.)")


def folded(text: str) -> bytes:
    """The same in any letter case, and however its accents are composed.

    Going through upper case, and dropping the dot that `İ` leaves, does that for Turkish too.
    """
    plain = normalize("NFC", text).upper().casefold().replace("i\u0307", "i")
    return normalize("NFC", plain).encode(errors="surrogatepass")


def gives_inputs(event: str) -> bool:
    """Each commit asks, so the line is not parsed."""
    return event.startswith(_GIVING, event.find('"input":')) and '"inputs":{"' in event


def search_text(run_id: str, log: Iterable[str], limit: int | None = None) -> bytes:
    """What `Repository.search_runs` looks in. Only an event that `gives_inputs` changes it.

    It is empty if the inputs have more characters than `limit`.
    """
    inputs = _inputs_in(log)
    return b"" if limit and len(inputs) > limit else folded(f"{run_id}\0{_masked(inputs)}")


def has_text(run_id: str, log: Iterable[str], part: bytes) -> bool:
    """Whether the `search_text` has this part. Masking is slow, so it comes last."""
    inputs = _inputs_in(log)
    return part in folded(run_id) or (
        part in folded(_ESCAPE.sub(_unescaped, inputs)) and part in folded(_masked(inputs))
    )


def _inputs_in(log: Iterable[str]) -> str:
    inputs: dict[str, Any] = {}
    for event in filter(gives_inputs, log):
        with suppress(ValueError, LookupError, TypeError):  # a damaged run is found by its id
            inputs |= json.loads(event)["input"]["inputs"]
    return json.dumps(inputs, ensure_ascii=False) if inputs else ""


def _masked(inputs: str) -> str:
    """As JSON, where a name can mark a secret, and then with each text as it was typed."""
    masked = inputs and _classify.redact(inputs)
    return _classify.redact(_ESCAPE.sub(_unescaped, masked)) if "\\" in masked else masked


def _unescaped(escape: re.Match[str]) -> str:
    with suppress(ValueError):  # a mask may have cut into it
        return str(json.loads(f'"{escape[0]}"'))
    return escape[0]
