"""The `state.yaml` beside each run's log, for people and agents to read.

The file is written whole each time, so in a long run of quick steps it is written less often, and
the total stays linear. It is never synced or read back: the log is the truth.
"""

import logging
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from fsm import CorruptRunError, RunSummary, Status
from fsm.host import StateText

from .disk import OWNER_ONLY

_NAME = "state.yaml"
_RUNS_KEPT = 256  # in memory. A host that steps its runs never says that it has left one.

# Within all of these a run is ordinary, and its file never lags.
_ORDINARY_STAGES = 100
_ORDINARY_ENTRIES = 2_000  # stages, tasks, attempts and failures
_ORDINARY_ITEMS = 100
_ORDINARY_ATTEMPTS = 50  # of one stage or task, whose text is made anew at each

# Beyond them, the file is written after a step that took real time, or once it is paid for.
_REAL_TIME = 0.05  # seconds
_ENTRIES_AN_APPEND = 16
# Items are many and often slow, so among them real time is counted by the size of the run.
_SECONDS_AN_ENTRY = 0.002

_logger = logging.getLogger("fsm.store")


class _StateFile:
    def __init__(self, run_id: str, lines: Sequence[str]) -> None:
        self._text = StateText(run_id)
        self.history = self._text.history
        self.history.read(lines)
        self._unwritten = 0  # appends
        self._writing = 0.0  # seconds that the last append spent on the file
        self._written_at = 0.0  # by the log's clock
        self._due = True

    def follow(self, events: Sequence[str]) -> None:
        run, text = self.history.run, self._text
        before = run.updated
        self.history.read(events)
        self._unwritten += 1
        ordinary = (
            len(run.plan.stages) <= _ORDINARY_STAGES
            and text.entries <= _ORDINARY_ENTRIES
            and text.items <= _ORDINARY_ITEMS
            and text.most_attempts <= _ORDINARY_ATTEMPTS
        )
        # Writing delays the next event, and again when the disk takes it. That is not the step's.
        step = run.updated - before - 2 * self._writing
        self._writing = 0.0
        took_time = step >= _REAL_TIME
        if text.items > _ORDINARY_ITEMS:
            took_time = run.updated - self._written_at >= text.entries * _SECONDS_AN_ENTRY
        self._due = (
            ordinary
            or run.status is not Status.RUNNING
            or run.paused
            or took_time
            or self._unwritten * _ENTRIES_AN_APPEND >= text.entries
        )

    def write_if_due(self, folder: Path) -> None:
        if not self._due:
            return
        self._unwritten, began = 0, time.perf_counter()
        self._written_at = self.history.run.updated
        draft = folder / f".{_NAME}.new"  # one name will do, under the append lock
        try:
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, OWNER_ONLY)
            with os.fdopen(descriptor, "wb") as file:
                file.write(self._text.render())
            draft.replace(folder / _NAME)
        except OSError as error:
            _logger.warning("%s is out of date: %s", folder / _NAME, error)
            draft.unlink(missing_ok=True)
        self._writing = time.perf_counter() - began


class StateFiles:
    """Keeps the `state.yaml` files of one store. It has no lock, which a fork could inherit."""

    def __init__(self) -> None:
        self._files: dict[Path, _StateFile] = {}  # the least recently used first

    def appended(
        self,
        folder: Path,
        summary: RunSummary,
        events: Sequence[str],
        read: Callable[[], Sequence[str]],
    ) -> None:
        """Called after each durable append, under the append lock. `read` gives the whole log."""
        # Taken out meanwhile, so that one left halfway through an event is never used again.
        file = self._files.pop(folder, None)
        try:
            if file is None or not _caught_up(file, summary, events, read):
                file = _StateFile(summary.run_id, read())
            file.write_if_due(folder)
        except Exception as error:  # the events are durable, so the append has succeeded
            _logger.warning("%s is out of date: %s", folder / _NAME, error)
            return
        if summary.status is Status.RUNNING:
            self._files[folder] = file
            for oldest in list(self._files)[:-_RUNS_KEPT]:
                self._files.pop(oldest, None)

    def forget(self, folder: Path) -> None:
        """Called when the run is deleted, and when a hold on it ends."""
        self._files.pop(folder, None)


def _caught_up(
    file: _StateFile, summary: RunSummary, events: Sequence[str], read: Callable[[], Sequence[str]]
) -> bool:
    """Another process may have appended in between, or even made a new run under the same id."""
    known = file.history.version
    if known >= summary.version:
        return False
    try:
        file.follow(events if known + len(events) == summary.version else read()[known:])
    except CorruptRunError:
        return False
    return True
