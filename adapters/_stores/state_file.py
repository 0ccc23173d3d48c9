"""The `state.yaml` beside each run's log, for people and agents to read.

The file is written whole each time, so in a long run of quick events it is written less often, and
the total stays linear. It is never synced or read back: the log is the truth.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from fsm import Activity, CorruptRunError, RunSummary, Status
from fsm.ports.store import StateText

from .disk import write_whole

_NAME = "state.yaml"
_RUNS_KEPT = 256  # in memory. A host that steps its runs never says that it has left one.

# Within all of these a run is small, and its file never lags.
_SMALL_STAGES = 100
_SMALL_ENTRIES = 2_000  # stages, tasks, attempts and failures
_SMALL_ITEMS = 100
_SMALL_ATTEMPTS = 50  # of one stage or task, whose text is made anew at each

# A larger run's file is written when the run stops, and otherwise at gaps that grow with its size.
_SECONDS_PER_ENTRY = 0.002

_logger = logging.getLogger("fsm.store")

Read = Callable[[int], Sequence[str]]  # gives the events that follow so many


class StateFiles:
    """Keeps the `state.yaml` files of one store. It has no lock, which a fork could inherit."""

    def __init__(self) -> None:
        # Each run's text, and when it was last written. The least recently used comes first.
        self._texts: dict[Path, tuple[StateText, float]] = {}

    def update(self, folder: Path, run: RunSummary, events: Sequence[str], log: Read) -> None:
        """Called after each durable append, under the append lock."""
        # Taken out meanwhile, so that one left halfway through an event is never used again.
        text, written_at = self._texts.pop(folder, (None, 0.0))
        try:
            text = _brought_up_to_date(text, run, events, log)
            is_due = _is_due(text, run, written_at)
            if run.status is Status.RUNNING:
                self._texts[folder] = text, run.updated if is_due else written_at
            if is_due:
                write_whole(folder / _NAME, text.render())
        except Exception as error:  # the events are durable, so the append has succeeded
            _logger.warning("%s is out of date: %s", folder / _NAME, error)
        for oldest in list(self._texts)[:-_RUNS_KEPT]:
            self._texts.pop(oldest, None)


def _brought_up_to_date(
    text: StateText | None, run: RunSummary, events: Sequence[str], log: Read
) -> StateText:
    with suppress(CorruptRunError):  # the hash chain breaks if another process made the run anew
        if text and text.version < run.version:
            is_next = text.version + len(events) == run.version  # else a sender has appended too
            text.read(events if is_next else log(text.version))
            return text
    text = StateText(run.run_id)
    text.read(log(0))
    return text


def _is_due(text: StateText, run: RunSummary, written_at: float) -> bool:
    is_small = (
        text.stages <= _SMALL_STAGES
        and text.entries <= _SMALL_ENTRIES
        and text.items <= _SMALL_ITEMS
        and text.most_attempts <= _SMALL_ATTEMPTS
    )
    has_stopped = run.status is not Status.RUNNING or run.activity is Activity.READY
    return is_small or has_stopped or run.updated - written_at >= text.entries * _SECONDS_PER_ENTRY
