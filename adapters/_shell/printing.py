"""Emits what a command prints, and passes it to the terminal's display.

The log only grows, so lines are emitted in batches, each of a bounded size. The more has been
emitted, the longer the next batch waits, and so a flood costs only the logarithm of its duration.
"""

import asyncio
import codecs
import io
import re
from collections import deque
from contextlib import suppress
from contextvars import ContextVar
from itertools import count, groupby
from typing import NamedTuple, Protocol

from fsm import Attempt, emit
from fsm.ports.handle import redact

from .._text import counted

LINE = 4_000  # characters kept of one line
HEAD, TAIL = 8_000, 24_000  # characters of each stream in one batch: the first, and the last
FIRST_WAIT = 0.05  # seconds from a line to its batch, so that a secret's lines stay together
DOUBLING = 64_000  # characters in the log, after each of which that wait doubles
_PIECE = 300  # what the log needs for a piece beside its text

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


class _Piece(NamedTuple):
    order: int
    stream: str
    text: str


class _Stream:
    """One stream's lines that are not in the log yet, less the middle if there are too many."""

    def __init__(self, name: str) -> None:
        utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._name, self._decoder = name, io.IncrementalNewlineDecoder(utf8, translate=True)
        self._open_line = ""
        self._head: list[_Piece] = []
        self._tail: deque[_Piece] = deque()
        self._head_size = self._tail_size = self._left_out = 0

    def lines(self, chunk: bytes) -> str:
        """The lines that `chunk` completes. An empty chunk is the end."""
        text = self._open_line + self._decoder.decode(chunk, final=not chunk)
        end = text.rfind("\n") + 1
        text, self._open_line = text[:end], text[end:][: LINE + 1]
        if self._open_line and not chunk:
            text, self._open_line = f"{text}{self._open_line}\n", ""
        return _LONG_LINE.sub(_cut, text) if len(text) > LINE else text

    def add(self, order: int, text: str) -> None:
        if not self._tail and (end := text.rfind("\n", 0, HEAD - self._head_size) + 1):
            self._head.append(_Piece(order, self._name, text[:end]))
            self._head_size, text = self._head_size + end, text[end:]
        if text:
            self._tail.append(_Piece(order, self._name, text))
            self._tail_size += len(text)
        while (excess := self._tail_size - TAIL) > 0:
            oldest = self._tail.popleft()
            end = oldest.text.find("\n", excess - 1) + 1 or len(oldest.text)
            self._tail_size -= end
            self._left_out += oldest.text.count("\n", 0, end)
            if rest := oldest.text[end:]:
                self._tail.appendleft(oldest._replace(text=rest))

    def take(self) -> list[_Piece]:
        pieces = self._head
        if self._left_out:
            gap = f"[{counted(self._left_out, 'line')} left out]\n"
            pieces.append(self._tail[0]._replace(text=gap))
        pieces += self._tail
        self._head, self._tail = [], deque()
        self._head_size = self._tail_size = self._left_out = 0
        return pieces


def _cut(line: re.Match[str]) -> str:
    """Half a secret could not be recognised, so the word that the cut splits goes too."""
    return re.sub(r"^\S{0,512}", "", line[1][::-1])[::-1] + " [...]"


class Printout:
    """What one command prints. Use it on the event loop, and always close it."""

    def __init__(self, attempt: Attempt, command: str) -> None:
        self._attempt, self._command, self._onlooker = attempt, command, onlooker.get()
        self._streams = {name: _Stream(name) for name in ("stdout", "stderr")}
        self._order = count()
        self._written = 0
        self._due: asyncio.TimerHandle | None = None

    def add(self, stream: str, chunk: bytes) -> None:
        if text := self._streams[stream].lines(chunk):
            self._streams[stream].add(next(self._order), text)
            if self._due is None:
                wait = FIRST_WAIT * 2 ** (self._written / DOUBLING)
                self._due = asyncio.get_running_loop().call_later(wait, self._emit)
            if self._onlooker:
                self._onlooker.printing(self._attempt, text)

    def close(self) -> None:
        for stream in self._streams:
            self.add(stream, b"")
        if self._due:
            self._due.cancel()
            self._emit()

    def _emit(self) -> None:
        self._due = None
        pieces = [piece for stream in self._streams.values() for piece in stream.take()]
        pieces.sort(key=lambda piece: piece.order)
        for stream, together in groupby(pieces, key=lambda piece: piece.stream):
            text = redacted("".join(piece.text for piece in together))
            self._written += _PIECE + len(text)
            emit({"command": self._command, "stream": stream, "text": text})
            if self._onlooker:
                with suppress(OSError):  # a closed stderr must not stop the run
                    self._onlooker.printed(self._attempt, text)
