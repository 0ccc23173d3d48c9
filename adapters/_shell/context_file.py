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
from fsm.host import Published

from .context import as_bytes, earlier_output
from .guard import current_guard
from .stamps import mark, stamp

# The files that no command is using, by run and depth. They go when the run leaves memory.
_spares: "weakref.WeakKeyDictionary[Any, dict[int, list[ContextFile]]]" = (
    weakref.WeakKeyDictionary()
)


class ContextFile:
    def __init__(self) -> None:
        # Where it rests between commands.
        self._spare = current_guard().scratch / f"context-{os.urandom(8).hex()}"
        self._spare.touch(mode=0o600)
        self._stamp = stamp(self._spare)
        self._inputs: dict[str, Any] | None = None  # the run's own, which an answer replaces
        self._outputs: list[tuple[str, Any]] = []  # each one's stage, and its place in the log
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
        if isinstance(attempt._outputs, Published) and stamp(path) == self._stamp:
            with suppress(OSError):
                path.rename(self._spare)
                self._stamp = stamp(self._spare)
                _spares_for(attempt._outputs).append(self)

    def _write(self, attempt: Attempt) -> None:
        published = attempt._outputs
        inputs = published.run.root.inputs if isinstance(published, Published) else attempt.inputs
        if inputs is not self._inputs:
            opening = b'{"inputs": %b, "outputs": {' % as_bytes(attempt.inputs)
            self._inputs, self._outputs, self._ends = inputs, [], [self._spare.write_bytes(opening)]
        outputs = _places(attempt)
        if outputs[: len(self._outputs)] != self._outputs:  # after a rollback, or another child
            pairs = zip(outputs, self._outputs, strict=False)
            kept = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
            del self._outputs[kept:], self._ends[kept + 1 :]
        rest = attrs.asdict(attempt, filter=lambda field, _: _is_data(field.name))
        with self._spare.open("r+b") as file:
            file.seek(self._ends[-1])
            for stage, place in outputs[len(self._outputs) :]:
                file.write(b", " if self._outputs else b"")
                file.write(as_bytes({stage: earlier_output(attempt, stage)})[1:-1])
                self._outputs.append((stage, place))
                self._ends.append(file.tell())
            file.write(b"}, " + as_bytes(rest)[1:])
            file.truncate()


def _is_data(field: str) -> bool:
    return field not in ("context", "inputs", "role", "idempotent") and not field.startswith("_")


def _spares_for(outputs: Published) -> list[ContextFile]:
    """Children share theirs, but leave the parent's alone, which may hold a long list of items."""
    return _spares.setdefault(outputs.run.root, {}).setdefault(len(outputs.run.path), [])


def _take_spare(attempt: Attempt) -> ContextFile | None:
    if isinstance(attempt._outputs, Published):
        with suppress(LookupError):
            file = _spares_for(attempt._outputs).pop()
            return file if stamp(file._spare) == file._stamp else None
    return None


def _places(attempt: Attempt) -> list[tuple[str, Any]]:
    outputs = attempt._outputs
    if isinstance(outputs, Published):
        return list(outputs.places.items())[: outputs.count]
    return list(outputs.items())


def _remove(path: Path, creator: int) -> None:
    if os.getpid() == creator:  # a forked child leaves it to its parent
        path.unlink(missing_ok=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_spares.clear)
