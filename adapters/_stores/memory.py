"""A store that lasts as long as its object: for tests, and runs that need not outlive a crash."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from fsm import RunSummary
from fsm.ports.store import ForkSafeLock, Query

from .common import Store, busy, check_batch, conflict, not_found


class MemoryStore(Store):
    name = "memory:"

    def __init__(self) -> None:
        self._mutex = ForkSafeLock()
        self._logs: dict[str, list[str]] = {}
        self._summaries: dict[str, RunSummary] = {}
        self._held: set[str] = set()

    def append(self, summary: RunSummary, events: Sequence[str], *, expected: int) -> None:
        check_batch(summary, events, expected)
        with self._mutex:
            if len(self._logs.get(summary.run_id, ())) != expected:
                raise conflict(self.name, summary.run_id, expected)
            self._logs.setdefault(summary.run_id, []).extend(events)
            self._summaries[summary.run_id] = summary

    def read(self, run_id: str, *, after: int = 0) -> Sequence[str]:
        with self._mutex:
            if run_id not in self._logs:
                raise not_found(self.name, run_id)
            return self._logs[run_id][after:]

    def delete(self, run_id: str) -> None:
        with self._mutex:
            if run_id not in self._logs:
                raise not_found(self.name, run_id)
            del self._logs[run_id], self._summaries[run_id]

    def is_held(self, run_id: str) -> bool:
        return run_id in self._held

    @contextmanager
    def hold(self, run_id: str) -> Iterator[None]:
        with self._mutex:
            if run_id in self._held:
                raise busy(self.name, run_id)
            self._held.add(run_id)
        try:
            yield
        finally:
            with self._mutex:
                self._held.remove(run_id)

    def _candidates(self, query: Query) -> Iterable[RunSummary]:
        with self._mutex:
            return [*self._summaries.values()]
