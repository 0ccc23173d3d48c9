"""The JSON file that gives a command its whole attempt.

It holds every finished stage's output, so writing it afresh for each command would make a run's
cost quadratic. The inputs and outputs therefore come first, and the run's next command takes the
file over: only new outputs and the rest of the attempt are written.

    {"inputs": ..., "outputs": {"first": ..., "second": ...}, "run_id": ..., "stage": ...}
    |------------------------- kept -----------------------|------- written each time ----|

A file serves one command at a time, and is begun again if that command may have changed it.
"""

import os
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from fsm import Attempt

from .context import as_bytes, inputs_of, own_part
from .guard import current_guard
from .stamps import mark, stamp

# The attempt's fields that are not in the file's last part.
_LEFT_OUT = "inputs", "context", "role", "idempotent"


def spare_files(attempt: Attempt) -> "list[ContextFile]":
    """The run's files that no command is using. They go when the run leaves memory.

    Children share theirs, but leave the parent's alone, which may hold a long list of items.
    """
    key = ContextFile, os.getpid(), len(attempt.address.lineage)
    spares: list[ContextFile] = attempt.cache.setdefault(key, [])
    return spares


class ContextFile:
    def __init__(self) -> None:
        self._spare = current_guard().scratch / f"context-{os.urandom(8).hex()}"  # between commands
        self._stamp: str | None = None
        self._outputs: list[tuple[str, Any]] = []  # each one's stage, and its events in the log
        self._start = self._end = 0  # of the outputs in the file
        weakref.finalize(self, self._spare.unlink, missing_ok=True)

    def write(self, attempt: Attempt, path: Path) -> None:
        """Moves the file to `path`, and brings it up to date."""
        self._move_if_unchanged(self._spare, path)
        if not path.exists():
            path.touch(mode=0o600)
            opening = b'{"inputs": %b, "outputs": {' % as_bytes(inputs_of(attempt))
            self._start = self._end = path.write_bytes(opening)
            self._outputs = []
        values = attrs.evolve(attempt).outputs  # a copy that no handler has changed
        events = part.view.output_events if (part := own_part(attempt)) else values
        outputs = list(events.items())[: len(values)]
        if outputs[: len(self._outputs)] != self._outputs:  # after a rollback, or another child
            self._outputs, self._end = [], self._start
        rest = attrs.asdict(attempt, filter=lambda field, _: _is_written(field.name))
        with path.open("r+b") as file:
            file.seek(self._end)
            for stage, _ in outputs[len(self._outputs) :]:
                file.write(b", " if file.tell() > self._start else b"")
                file.write(as_bytes({stage: values.pop(stage)})[1:-1])
            self._outputs, self._end = outputs, file.tell()
            file.write(b"}, " + as_bytes(rest)[1:])
            file.truncate()
        self._stamp = mark(path)

    def take_back(self, path: Path) -> None:
        self._move_if_unchanged(path, self._spare)

    def _move_if_unchanged(self, source: Path, target: Path) -> None:
        if stamp(source) == self._stamp:
            with suppress(OSError):
                self._stamp = stamp(source.rename(target))


def _is_written(field: str) -> bool:
    return field not in _LEFT_OUT and not field.startswith("_")
