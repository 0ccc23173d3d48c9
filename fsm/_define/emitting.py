"""Live output, which goes into the log in batches.

A handler that goes on after a wait emits again what it had emitted, and that is skipped while it is
the same. If it differs, or a call fails, the stream is taken back and begun again.
"""

import os
import threading
from collections.abc import Callable, Iterable
from functools import cache
from queue import SimpleQueue
from time import monotonic
from typing import Any

from attrs import define

from .._procedures import Nap, start_thread
from .notes import Notes

GAP = 0.08  # seconds between two commits of one handler's output
_SAVERS = 4  # threads in each process


@define(eq=False)
class _Piece:
    data: Any
    stands: bool = True


class Stream:
    """What one handler emits."""

    def __init__(self, notes: Notes, in_the_log: list[Any]) -> None:
        self._notes, self._lock = notes, threading.Lock()
        self._ahead = in_the_log[::-1]  # what the handler has yet to come to again
        self._pieces: list[_Piece] = []
        self._by_call: dict[object, list[_Piece]] = {}  # of the calls under way
        self._is_due = self._is_in_line = False  # to save what is queued
        self._saved = 0.0  # when it last began to

    def add(self, data: Iterable[Any], calls: list[Any]) -> None:
        """`calls` are those that it is emitted within."""
        with self._lock:
            for piece in map(_Piece, data):
                for pieces in self._pieces, *(self._by_call.setdefault(call, []) for call in calls):
                    pieces.append(piece)
                if not self._ahead:
                    self._queue([piece])
                elif self._ahead.pop() != piece.data:
                    self._restart()

    def within(self, call: object) -> tuple[Any, ...]:
        return tuple(piece.data for piece in self._by_call.get(call, ()) if piece.stands)

    def take_back(self, call: object) -> None:
        with self._lock:
            for piece in (failed := self._by_call.get(call, [])):
                piece.stands = False
            if failed:
                self._restart()

    def forget(self, call: object) -> None:
        self._by_call.pop(call, None)

    def end(self) -> None:
        """The handler has ended, and so will not come to the rest again."""
        with self._lock:
            if self._ahead:
                self._restart()

    def _restart(self) -> None:
        self._ahead = []
        self._queue(self._pieces, restart=True)

    def _queue(self, pieces: list[_Piece], restart: bool = False) -> None:
        self._notes.emit([piece.data for piece in pieces if piece.stands], restart)
        self._is_due = True
        if not self._is_in_line:
            self._is_in_line = True
            _line(os.getpid()).put(self._save)

    def _save(self) -> None:
        Nap(max(self._saved + GAP - monotonic(), 0)).blocking()
        self._is_due, self._saved = False, monotonic()
        self._notes.try_saving()
        with self._lock:
            self._is_in_line = self._is_due
            if self._is_due:
                _line(os.getpid()).put(self._save)


@cache
def _line(pid: int) -> SimpleQueue[Callable[[], None]]:
    """Streams take turns, so that many of them make larger batches and do not crowd the store."""
    line = SimpleQueue[Callable[[], None]]()

    def serve() -> None:
        while True:
            line.get()()

    for _ in range(_SAVERS):
        start_thread("emit", serve)
    return line
