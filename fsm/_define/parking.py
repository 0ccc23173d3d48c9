"""A handler that is kept in place through a wait, so that it need not be replayed."""

from concurrent.futures import Future, InvalidStateError
from typing import Any

from attrs import Factory, define

MAX_PARKED = 256  # handlers of one run, or runs of one worker


@define
class Parking:
    """Serves one action. The driver offers it, and the handler takes it up when it has to wait."""

    task: Any = None  # in which the handler runs
    begun: Future[None] = Factory(Future)
    goes_on: Future[bool] = Factory(Future)

    def end(self, goes_on: bool) -> bool:
        """Decides whether the handler goes on. Gives False if that was decided already."""
        try:
            self.goes_on.set_result(goes_on)
        except InvalidStateError:
            return False
        return True

    @property
    def is_alive(self) -> bool:
        return self.begun.done() and not (self.goes_on.done() or self.task.done())
