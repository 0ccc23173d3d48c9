"""Emits what a command prints, and passes it to the terminal's display.

The log only grows, so lines are emitted in batches, each of a bounded size. The more has been
emitted, the longer the next batch waits, and so a flood costs only the logarithm of its duration.
"""

import asyncio
import codecs
import io
import re
from contextlib import suppress
from contextvars import ContextVar
from typing import Protocol

from fsm import Attempt, emit
from fsm.ports.handle import redact

from .._text import counted

LINE = 4_000  # characters kept of one line
HEAD, TAIL = 8_000, 24_000  # characters of each stream in one batch: the first, and the last
FIRST_WAIT = 0.05  # seconds from a line to its batch, so that a secret's lines stay together
DOUBLING = 64_000  # characters in the log, after each of which that wait doubles
_OVERHEAD = 300  # characters that the log needs for a batch, beside its text

_LONG_LINE = re.compile(rf"(?m)^(.{{{LINE}}}).+")
# The middle of a private key, whose first and last lines may be in other batches.
_KEY_LINE = re.compile(r"(?m)^(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[A-Za-z\d+/]{64,76}$")


class Onlooker(Protocol):
    """Is called from any thread. All text is whole lines."""

    def printing(self, attempt: Attempt, text: str) -> None:
        """As it comes, and not yet redacted. This must not block."""

    def printed(self, attempt: Attempt, text: str) -> None:
        """As it is kept."""


onlooker: ContextVar[Onlooker | None] = ContextVar("fsm_onlooker", default=None)


def redacted(text: str) -> str:
    return _KEY_LINE.sub("[redacted]", redact(text))


class _Lines:
    """Makes whole lines of a stream's chunks, and cuts those that are too long."""

    def __init__(self) -> None:
        utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._decoder, self._open_line = io.IncrementalNewlineDecoder(utf8, translate=True), ""

    def completed_by(self, chunk: bytes) -> str:
        """An empty chunk is the end."""
        text = self._open_line + self._decoder.decode(chunk, final=not chunk)
        end = text.rfind("\n") + 1
        text, self._open_line = text[:end], text[end:][: LINE + 1]
        if self._open_line and not chunk:
            text, self._open_line = f"{text}{self._open_line}\n", ""
        return _LONG_LINE.sub(_cut, text) if len(text) > LINE else text


class _Batch:
    """One stream's lines that are not in the log yet, less the middle if there are too many."""

    def __init__(self) -> None:
        self._head, self._tail, self._left_out = "", "", 0

    def add(self, text: str) -> None:
        end = 0 if self._tail else text.rfind("\n", 0, HEAD - len(self._head)) + 1
        self._head, tail = self._head + text[:end], self._tail + text[end:]
        start = tail.find("\n", len(tail) - TAIL - 1) + 1 if len(tail) > TAIL else 0
        self._tail, self._left_out = tail[start:], self._left_out + tail.count("\n", 0, start)

    def __str__(self) -> str:
        gap = f"[{counted(self._left_out, 'line')} left out]\n" if self._left_out else ""
        return self._head + gap + self._tail


def _cut(line: re.Match[str]) -> str:
    """Half a secret could not be recognised, so the word that the cut splits goes too."""
    return re.sub(r"^\S{0,512}", "", line[1][::-1])[::-1] + " [...]"


class Printout:
    """What one command prints. Use it on the event loop, and always close it."""

    def __init__(self, attempt: Attempt, command: str) -> None:
        self._attempt, self._command, self._onlooker = attempt, command, onlooker.get()
        self._lines = {name: _Lines() for name in ("stdout", "stderr")}
        self._batches: dict[str, _Batch] = {}  # by stream
        self._written = 0
        self._due: asyncio.TimerHandle | None = None

    def add(self, stream: str, chunk: bytes) -> None:
        if not (text := self._lines[stream].completed_by(chunk)):
            return
        if stream not in self._batches and self._written < DOUBLING:
            self._emit()  # keeps the two streams in order, unless there is a flood
        self._batches.setdefault(stream, _Batch()).add(text)
        if self._due is None:
            wait = FIRST_WAIT * 2 ** (self._written / DOUBLING)
            self._due = asyncio.get_running_loop().call_later(wait, self._emit)
        if self._onlooker:
            self._onlooker.printing(self._attempt, text)

    def close(self) -> None:
        for stream in self._lines:
            self.add(stream, b"")
        self._emit()

    def _emit(self) -> None:
        if self._due:
            self._due.cancel()
        batches, self._batches, self._due = self._batches, {}, None
        for stream, batch in batches.items():
            text = redacted(str(batch))
            self._written += _OVERHEAD + len(text)
            emit({"command": self._command, "stream": stream, "text": text})
            if self._onlooker:
                with suppress(OSError):  # a closed stderr must not stop the run
                    self._onlooker.printed(self._attempt, text)
