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
    save: Save | None = None  # with none, everything goes in with the action's result
    unsaved: list[Report] = Factory(list)
    halt: Halt | None = None  # fails the attempt even if the handler swallows it
    trouble: StoreError | None = None  # of the store, which is no failure of the work
    _lock: threading.Lock = field(factory=threading.Lock, init=False)

    def add(self, topic: str, data: Any) -> None:
        self.unsaved.append(Noted(self.action, topic, data))

    def record(self, reports: list[Report]) -> None:
        """Saves these with all that is unsaved, in one commit."""
        if not self.save:
            self.unsaved += reports
        elif batch := self.take() + reports:
            try:
                self.save(batch)
            except StoreError as error:
                self.trouble = error
                raise

    def try_saving(self) -> None:
        """What cannot be saved now goes in with the result, and costs no work."""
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
        with self._lock:
            reports = self.unsaved[:]
            del self.unsaved[: len(reports)]
        return reports

    def __reduce__(self) -> tuple[Any, ...]:
        """An attempt may go to another process, where there is no log to save to."""
        return Notes, (self.action, self.earlier)
