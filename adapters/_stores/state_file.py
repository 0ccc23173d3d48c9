"""The `state.yaml` beside each run's log, for people and agents to read.

The file is written whole each time, so in a long run of quick events it is written less often, and
the total stays linear. It is never synced or read back: the log is the truth.
"""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from fsm import Activity, CorruptRunError, RunSummary, Status
from fsm.ports.read import StateText

from .disk import write_whole

_NAME = "state.yaml"
_RUNS_KEPT = 256  # in memory. A host that steps its runs never says that it has left one.

# Within all of these a run is small, and its file never lags.
_SMALL_STAGES = 100
_SMALL_ENTRIES = 2_000  # stages, tasks, attempts and failures
_SMALL_ITEMS = 100
_SMALL_ATTEMPTS = 50  # of one stage or task, whose text is made anew at each

# A larger run's file is written when the run stops, and otherwise at gaps that grow with its size.
_ENTRIES_PER_APPEND = 16
_SECONDS_PER_ENTRY = 0.002

_logger = logging.getLogger("fsm.store")

WholeLog = Callable[[], Sequence[str]]


class StateFiles:
    """Keeps the `state.yaml` files of one store. It has no lock, which a fork could inherit."""

    def __init__(self) -> None:
        self._files: dict[Path, _StateFile] = {}  # the least recently used first

    def appended(self, folder: Path, run: RunSummary, events: Sequence[str], log: WholeLog) -> None:
        """Called after each durable append, under the append lock."""
        # Taken out meanwhile, so that one left halfway through an event is never used again.
        file = self._files.pop(folder, None)
        try:
            if file is None or not file.catch_up(run, events, log):
                file = _StateFile(run, log())
            file.write_if_due(folder / _NAME)
        except Exception as error:  # the events are durable, so the append has succeeded
            _logger.warning("%s is out of date: %s", folder / _NAME, error)
            return
        if run.status is Status.RUNNING:
            self._files[folder] = file
            for oldest in list(self._files)[:-_RUNS_KEPT]:
                self.forget(oldest)

    def forget(self, folder: Path) -> None:
        self._files.pop(folder, None)


class _StateFile:
    def __init__(self, run: RunSummary, lines: Sequence[str]) -> None:
        self._text = StateText(run.run_id)
        self._text.read(lines)
        self._run, self._written_at = run, run.updated
        self._unwritten = 0  # appends

    def catch_up(self, run: RunSummary, events: Sequence[str], log: WholeLog) -> bool:
        """Another process may have appended in between. False if it made a new run of this id."""
        known = self._run.version
        if known >= run.version:
            return False
        try:
            self._text.read(events if known + len(events) == run.version else log()[known:])
        except CorruptRunError:
            return False
        self._run = run
        self._unwritten += 1
        return True

    def write_if_due(self, path: Path) -> None:
        run, text = self._run, self._text
        is_small = (
            text.stages <= _SMALL_STAGES
            and text.entries <= _SMALL_ENTRIES
            and text.items <= _SMALL_ITEMS
            and text.most_attempts <= _SMALL_ATTEMPTS
        )
        has_stopped = run.status is not Status.RUNNING or run.activity is Activity.READY
        has_waited = (
            self._unwritten * _ENTRIES_PER_APPEND >= text.entries
            or run.updated - self._written_at >= text.entries * _SECONDS_PER_ENTRY
        )
        if is_small or has_stopped or has_waited:
            self._written_at, self._unwritten = run.updated, 0
            try:
                write_whole(path, text.render())
            except OSError as error:  # caught here, so that the next append need not read the log
                _logger.warning("%s is out of date: %s", path, error)
