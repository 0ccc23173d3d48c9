"""The runs whose handlers a worker keeps parked, so that a live conversation is not replayed.

The worker does not hold such a run. It has a hold of another name, for which other workers leave
the run to it for a moment.
"""

import math
import time
from collections.abc import Set
from contextlib import ExitStack, suppress

from .._define.parking import MAX_PARKED
from .._errors import RunBusyError, StoreError
from .._locks import ForkSafeLock
from .._log.repository import Repository, RunSummary
from .journal import Journal
from .requests import hold_for

_HEAD_START = 0.55  # seconds, which is more than a worker takes between two looks


class LiveRuns:
    def __init__(self, store: Repository) -> None:
        self._store, self._lock = store, ForkSafeLock()
        self._kept: dict[str, tuple[Journal, ExitStack]] = {}  # oldest first
        self._latest = -math.inf  # when one was last kept

    def keep(self, journal: Journal) -> None:
        with self._lock:
            if (kept := self._kept.pop(journal.run_id, None)) is None:
                kept = journal, ExitStack()
                with suppress(RunBusyError, StoreError):
                    kept[1].enter_context(self._store.hold(hold_for("live", journal.run_id)))
            self._kept[journal.run_id], self._latest = (journal, kept[1]), time.monotonic()

    def journal_of(self, run: RunSummary) -> Journal | None:
        journal, _ = self._kept.get(run.run_id, (None, None))
        if not (journal and journal.session.has_parked and journal.run.started == run.started):
            return None
        journal.committed = 0
        journal.session.claimed.clear()
        return journal

    def is_elsewhere(self, run: RunSummary) -> bool:
        """Whether a message has just woken the run, and another worker has its handler."""
        is_fresh = run.reason and abs(time.time() - run.updated) < _HEAD_START
        is_others = is_fresh and run.run_id not in self._kept
        return bool(is_others) and self._store.is_held(hold_for("live", run.run_id))

    def gap(self) -> float:
        """Seconds to the next look. The next message often comes soon after an answer."""
        return max((time.monotonic() - self._latest) / 4, 0.02)

    def sweep(self, at_work: Set[str]) -> None:
        with self._lock:
            for age, (run_id, (journal, _)) in enumerate(reversed(list(self._kept.items()))):
                if run_id not in at_work and (age >= MAX_PARKED or not journal.session.has_parked):
                    self._drop(run_id)

    def close(self) -> None:
        with self._lock:
            for run_id in list(self._kept):
                self._drop(run_id)

    def _drop(self, run_id: str) -> None:
        journal, held = self._kept.pop(run_id)
        journal.session.unpark()
        with suppress(StoreError):
            held.close()
