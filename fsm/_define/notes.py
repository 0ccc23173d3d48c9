"""What a handler writes to the log while it works, and what is waiting to be written."""

import threading
from collections.abc import Callable
from typing import Any

from attrs import Factory, define, field

from .._errors import ConflictError, StoreError
from .._machine.inputs import Noted, Report
from .._results import Halt

Save = Callable[[list[Report]], None]  # returns once the reports are durable


@define
class Notes:
    """Saves its notes, and the reports of its steps, effects and spending."""

    action: str = ""
    earlier: tuple[tuple[str, Any], ...] = ()  # (topic, data) that this stage or task has logged
    pending: list[tuple[str, Any]] = Factory(list)
    save: Save | None = None  # with none, everything goes in with the action's result
    unsaved: list[Report] = Factory(list)
    halt: Halt | None = None  # fails the attempt even if the handler swallows it
    trouble: StoreError | None = None  # of the store, which is no failure of the work
    _lock: threading.Lock = field(factory=threading.Lock, init=False)

    def add(self, topic: str, data: Any) -> None:
        """Logs JSON `data` together with the action's result, whatever that is."""
        self.pending.append((topic, data))

    def commit(self, topic: str, data: Any) -> None:
        """Logs JSON `data` now, and blocks until it is durable."""
        self.add(topic, data)
        self.record([])

    def offer(self, topic: str, data: Any) -> None:
        """As `commit`, but what cannot be saved now goes in with the result, and costs no work."""
        self.add(topic, data)
        if not self.save:
            return
        with self._lock:
            notes = self.pending[:]
            del self.pending[: len(notes)]
        try:
            self.save([Noted(self.action, *note) for note in notes])
        except ConflictError as error:
            self.trouble = error  # someone else is writing this log
        except Exception:  # each host has its own errors
            with self._lock:
                self.pending[:0] = notes

    def record(self, reports: list[Report]) -> None:
        """Saves these with all that is pending, in one commit."""
        if not self.save:
            self.unsaved += reports
        elif batch := self.take() + reports:
            try:
                self.save(batch)
            except StoreError as error:
                self.trouble = error
                raise

    def take(self) -> list[Report]:
        with self._lock:
            notes, reports = self.pending[:], self.unsaved[:]
            del self.pending[: len(notes)], self.unsaved[: len(reports)]
        return [*(Noted(self.action, topic, data) for topic, data in notes), *reports]

    def __reduce__(self) -> tuple[Any, ...]:
        """An attempt may go to another process, where there is no log to save to."""
        return Notes, (self.action, self.earlier, self.pending)
