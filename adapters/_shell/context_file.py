"""The JSON file that tells a command of its whole attempt.

It holds every finished stage's output, so writing it afresh for each command would make a run's
cost quadratic. The inputs and outputs therefore come first, and the run's next command takes the
file over: only new outputs and the rest of the attempt are written.

    {"inputs": ..., "outputs": {"first": ..., "second": ...}, "run_id": ..., "stage": ...}
    |------------------------- kept -----------------------|------- written each time ----|

A file serves one command at a time, and is thrown away if that command may have changed it.
"""

import os
import weakref
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import attrs

from fsm import Attempt
from fsm.ports.handle import part_of

from .context import as_bytes, inputs_of
from .guard import current_guard
from .stamps import mark, stamp

# The attempt's fields that are not in the file's last part.
_LEFT_OUT = "inputs", "context", "role", "idempotent"


class ContextFile:
    def __init__(self) -> None:
        # Where it rests between commands.
        self._spare = current_guard().scratch / f"context-{os.urandom(8).hex()}"
        self._spare.touch(mode=0o600)
        self._stamp = stamp(self._spare)
        self._outputs: list[tuple[str, Any]] = []  # each one's stage, and its events in the log
        self._ends: list[int] = []  # the file's length with none of them, with one, and so on
        weakref.finalize(self, _remove, self._spare, os.getpid())

    @classmethod
    def written(cls, attempt: Attempt, path: Path) -> "ContextFile":
        """Puts the attempt at `path`, in one of its run's spare files if there is one."""
        file = _take_spare(attempt) or cls()
        file._write(attempt)
        file._spare.rename(path)
        file._stamp = mark(path)
        return file

    def keep_as_spare(self, attempt: Attempt, path: Path) -> None:
        """Takes the file back from `path`, unless the command has touched it."""
        if stamp(path) == self._stamp:
            with suppress(OSError):
                path.rename(self._spare)
                self._stamp = stamp(self._spare)
                _spares(attempt).append(self)

    def _write(self, attempt: Attempt) -> None:
        if not self._ends:
            opening = b'{"inputs": %b, "outputs": {' % as_bytes(inputs_of(attempt))
            self._ends = [self._spare.write_bytes(opening)]
        values = attrs.evolve(attempt).outputs  # a copy that no handler has changed
        events = part.view.output_events if (part := part_of(attempt)) else values
        outputs = list(events.items())[: len(values)]
        if outputs[: len(self._outputs)] != self._outputs:  # after a rollback, or another child
            pairs = zip(outputs, self._outputs, strict=False)
            kept = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
            del self._outputs[kept:], self._ends[kept + 1 :]
        rest = attrs.asdict(attempt, filter=lambda field, _: _is_written(field.name))
        with self._spare.open("r+b") as file:
            file.seek(self._ends[-1])
            for stage, event in outputs[len(self._outputs) :]:
                file.write(b", " if self._outputs else b"")
                file.write(as_bytes({stage: values.pop(stage)})[1:-1])
                self._outputs.append((stage, event))
                self._ends.append(file.tell())
            file.write(b"}, " + as_bytes(rest)[1:])
            file.truncate()


def _is_written(field: str) -> bool:
    return field not in _LEFT_OUT and not field.startswith("_")


def _spares(attempt: Attempt) -> list[ContextFile]:
    """The files that no command is using. They go when the run leaves memory.

    Children share theirs, but leave the parent's alone, which may hold a long list of items.
    """
    key = ContextFile, os.getpid(), len(attempt.address.lineage)
    spares: list[ContextFile] = attempt.cache.setdefault(key, [])
    return spares


def _take_spare(attempt: Attempt) -> ContextFile | None:
    with suppress(IndexError):
        file = _spares(attempt).pop()
        return file if stamp(file._spare) == file._stamp else None
    return None


def _remove(path: Path, creator: int) -> None:
    if os.getpid() == creator:  # a forked child leaves it to its parent
        path.unlink(missing_ok=True)
