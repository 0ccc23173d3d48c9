"""What `wrap` and the framework adapters do alike with a model's requests and conversations."""

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any
from urllib.parse import urlsplit

from fsm import Attempt, Kind
from fsm.ports.handle import as_text, calling, read_json

Steps = Generator[Any, Any, Any]

STANDS = "The tool calls above have been made, and stand. Go on from them."

_PASSING = Kind.TRANSIENT, Kind.TRANSIENT_IPC
_FAULTS_OF_A_CONVERSATION = Kind.INVALID_INPUT, Kind.CONTEXT_DRIFT  # such as a full context window


def service_of(url: str | None, model: str, provider: str = "") -> str:
    """The name of a model's service. It is stored, so it has no password from the address."""
    host = urlsplit(url or "").netloc.rpartition("@")[2] or provider
    return f"{host}/{model}".lstrip("/")[:200]


def next_of(stream: Any) -> Steps:
    """The next piece of a plain or async iterator, or `None` at its end."""
    return calling(lambda: (anext if hasattr(stream, "__anext__") else next)(stream, None))


def asking_for_usage(send: Callable[[bool], Steps]) -> Steps:
    """A chat stream has no usage unless it is asked for, and some servers refuse that."""
    try:
        return (yield from send(True))
    except Exception as error:
        if "stream_options" not in str(error):
            raise
    return (yield from send(False))


def as_object(data: Any) -> dict[str, Any]:
    """A tool call's arguments or its result, which may be JSON text."""
    if isinstance(data, str):
        with suppress(ValueError):
            data = read_json(data or "{}")
    return data if isinstance(data, dict) else {"input": data}


def since_answer(messages: Sequence[Any], is_answer: Callable[[Any], Any]) -> list[Any]:
    """What a request adds to its conversation. The log has the rest, and the tools' results."""
    return list(takewhile(lambda message: not is_answer(message), reversed(messages)))[::-1]


def must_start_afresh(attempt: Attempt) -> bool:
    """Whether the last conversation was itself the cause of the failure."""
    kinds = (each.kind for each in reversed(attempt.history) if each.kind not in _PASSING)
    return next(kinds, None) in _FAULTS_OF_A_CONVERSATION


def rejected_answer(attempt: Attempt) -> str:
    return as_text(attempt.previous or attempt.output or "(No answer.)")
