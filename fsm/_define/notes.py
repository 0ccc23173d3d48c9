"""What a handler writes to the log while it works, and what is waiting to be written."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from attrs import Factory, define, field

from .._errors import ConflictError, StoreError
from .._machine.inputs import REUSED, Emitted, Noted, Report
from .._results import Halt

Save = Callable[[list[Report]], None]  # returns once the reports are durable


@define
class Notes:
    """Saves its notes, and the reports of its steps, effects and spending."""

    action: str = ""
    earlier: tuple[tuple[str, Any], ...] = ()  # (topic, data) that this stage or task has logged
    save: Save | None = None  # with none, everything goes in with the action's result
    unsaved: list[Report] = Factory(list)
    halt: Halt | None = None  # fails the attempt even if the handler swallows it
    trouble: StoreError | None = None  # of the store, which is no failure of the work
    _lock: threading.Lock = field(factory=threading.Lock, init=False)
    _saving: threading.RLock = field(factory=threading.RLock, init=False)  # so batches keep order
    _pieces: list[Any] = field(factory=list, init=False)  # emitted, and unsaved
    _restarts: bool = field(default=False, init=False)
    _reused: dict[int, int] = field(factory=dict, init=False)  # as given to `reuse`, and unsaved

    def add(self, topic: str, data: Any) -> None:
        self.unsaved.append(Noted(self.action, topic, data))

    def emit(self, pieces: list[Any], restart: bool) -> None:
        with self._lock:
            self._pieces = [] if restart else self._pieces
            self._pieces += pieces
            self._restarts |= restart

    def reuse(self, calls: Iterable[tuple[int, int]]) -> None:
        """Each has its place among the unit's calls, and its event."""
        with self._lock:
            self._reused.update(calls)

    def record(self, reports: list[Report]) -> None:
        """Saves these with all that is unsaved, in one commit."""
        if not self.save:
            self.unsaved += reports
            return
        with self._saving:
            try:
                if batch := self.take() + reports:
                    self.save(batch)
            except StoreError as error:
                self.trouble = error
                raise

    def try_saving(self) -> None:
        """What cannot be saved now goes in with the result, and costs no work."""
        with self._saving:
            if not (self.save and (batch := self.take())):
                return
            try:
                self.save(batch)
            except ConflictError as error:
                self.trouble = error  # someone else is writing this log
            except Exception:  # each host has its own errors
                with self._lock:
                    self.unsaved[:0] = batch

    def take(self) -> list[Report]:
        with self._saving, self._lock:
            reports = self.unsaved[:]
            del self.unsaved[: len(reports)]
            if self._reused:
                reports.insert(0, Noted(self.action, REUSED, _ranges(self._reused)))
                self._reused = {}
            if self._pieces or self._restarts:
                reports.append(Emitted(self.action, tuple(self._pieces), self._restarts))
                self._pieces, self._restarts = [], False
        return reports

    def __reduce__(self) -> tuple[Any, ...]:
        """An attempt may go to another process, where there is no log to save to."""
        return Notes, (self.action, self.earlier)


def _ranges(events: dict[int, int]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for place, event in sorted(events.items()):
        if place - 1 in events:
            ranges[-1][1] = event
        else:
            ranges.append([event, event])
    return ranges
