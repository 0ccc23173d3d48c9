"""A store that lasts as long as its object: for tests, and runs that need not outlive a crash."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fsm import Repository, RunSummary
from fsm.host import ForkSafeLock, Query

from . import common
from .common import age, busy, check_batch, conflict, not_found

_NAME = "memory:"


class MemoryStore(Repository):
    def __init__(self) -> None:
        self._mutex = ForkSafeLock()
        self._logs: dict[str, list[str]] = {}
        self._summaries: dict[str, RunSummary] = {}
        self._held: set[str] = set()

    def __repr__(self) -> str:
        return f"<store {_NAME}>"

    def append(self, summary: RunSummary, events: Sequence[str], *, expected: int) -> None:
        check_batch(summary, events, expected)
        with self._mutex:
            if len(self._logs.get(summary.run_id, ())) != expected:
                raise conflict(_NAME, summary.run_id, expected)
            self._logs.setdefault(summary.run_id, []).extend(events)
            self._summaries[summary.run_id] = summary

    def read(self, run_id: str, *, after: int = 0) -> Sequence[str]:
        with self._mutex:
            if run_id not in self._logs:
                raise not_found(_NAME, run_id)
            return self._logs[run_id][after:]

    def list(self) -> Sequence[RunSummary]:
        with self._mutex:
            runs = sorted(self._summaries.values(), key=age)
        return common.with_details(self, runs)

    def delete(self, run_id: str) -> None:
        with self._mutex:
            if run_id not in self._logs:
                raise not_found(_NAME, run_id)
            del self._logs[run_id], self._summaries[run_id]

    def is_held(self, run_id: str) -> bool:
        return run_id in self._held

    @contextmanager
    def hold(self, run_id: str) -> Iterator[None]:
        with self._mutex:
            if run_id in self._held:
                raise busy(_NAME, run_id)
            self._held.add(run_id)
        try:
            yield
        finally:
            with self._mutex:
                self._held.remove(run_id)

    def select_runs(self, **filters: Any) -> Sequence[RunSummary]:
        query = Query(**filters)
        with self._mutex:
            runs = [*filter(query.may_match, self._summaries.values())]
        return query.pick(common.with_details(self, runs))
