"""What a handler saves while it works, on its way to the workflow as signals.

An execution cannot continue as new while an action is under way, and Temporal ends one that has
had 10,000 signals or 51,200 events. So what is emitted goes in ever rarer batches, until it can.
"""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from itertools import accumulate
from typing import Any

from temporalio.client import WorkflowHandle
from temporalio.service import RPCError

from fsm import Kind, StageError

from . import _protocol as protocol
from ._log import Log
from ._protocol import Input, News, excess, pack

SMALL = 32_000  # bytes of news that even a full log takes, so that its run can be wound up
FIRST_DELAY = 0.002  # seconds for which what is emitted is held back in a new execution
DOUBLING = 100  # batches after which that is twice as long: 1 s at 900, and a minute at 1,500


class Copy(Log):
    """A worker's copy of one execution's log."""

    final = False
    batches = 0  # of what was emitted, that this worker has sent
    reach = 0  # bytes that the log has at least, with what was sent since it was read

    @property
    def room(self) -> int:
        return min(protocol.MAX_MESSAGE, protocol.MAX_LOG - max(self.reach, len(self.text)))


class Outbox:
    """Serves one action. A signal is durable once the server has it, so it waits for no worker."""

    def __init__(self, handle: WorkflowHandle[Any, Any], log: Copy, action: str) -> None:
        self._handle, self._log, self._action = handle, log, action
        self._lock = threading.Lock()
        self._pieces: list[Any] = []
        self._restart = False
        self._timer: threading.Timer | None = None

    def save(self, notes: list[Input]) -> None:
        """Returns once the notes are durable, except for what was emitted."""
        if others := [note for note in notes if note["type"] != "emitted"]:
            self._send(others, max(self._log.room, SMALL))
        with self._lock:
            self._hold(notes)
            if self._has_output and not self._timer:
                delay = FIRST_DELAY * 2 ** (self._log.batches / DOUBLING)
                self._timer = threading.Timer(delay, self._flush)
                self._timer.daemon = True
                Context().run(self._timer.start)  # or it would count as a thread of the handler's

    def close(self, reports: list[Input]) -> list[Input]:
        """The action's last reports, with what is still held back."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._hold(reports)
        if len(json.dumps(self._pieces)) > SMALL:  # it would take room from the result
            self._flush()
        with self._lock:
            held = [self._batch(self._pieces)] if self._has_output else []
            self._pieces, self._restart = [], False
        return held + [report for report in reports if report["type"] != "emitted"]

    @property
    def _has_output(self) -> bool:
        return bool(self._pieces or self._restart)

    def _hold(self, notes: list[Input]) -> None:
        for note in (note for note in notes if note["type"] == "emitted"):
            if note.get("restart"):
                self._pieces, self._restart = [], True
            self._pieces += note["pieces"]

    def _batch(self, pieces: list[Any]) -> Input:
        return {
            "type": "emitted",
            "action": self._action,
            "pieces": pieces,
            "restart": self._restart,
        }

    def _flush(self) -> None:
        """What cannot be sent stays, and goes with the next batch or the result."""
        with self._lock, suppress(StageError, RPCError):
            self._timer = None
            while self._has_output:
                sizes = accumulate(len(json.dumps(piece)) + 1 for piece in self._pieces)
                count = sum(size <= protocol.HISTORY_PAGE for size in sizes) or 1
                self._send([self._batch(self._pieces[:count])], self._log.room)
                self._pieces, self._restart = self._pieces[count:], False
                self._log.batches += 1

    def _send(self, notes: list[Input], room: int) -> None:
        log, packed = self._log, pack(News(notes))
        if reason := excess(packed, "what must be logged first", room):
            raise StageError(Kind.RESOURCE, reason)
        log.reach = max(log.reach, len(log.text)) + len(packed.payload.data)
        with ThreadPoolExecutor(1) as thread:  # the handler may be on the worker's own loop
            thread.submit(asyncio.run, self._handle.signal(protocol.NOTE, packed)).result()
