"""The `state.yaml` beside each run's log, for people and agents to read."""

from collections.abc import Callable, Sequence
from pathlib import Path

from fsm._log.repository import RunSummary


class StateFiles:
    """Keeps the `state.yaml` files of one store."""

    def appended(
        self,
        folder: Path,
        summary: RunSummary,
        events: Sequence[str],
        read: Callable[[], Sequence[str]],
    ) -> None:
        """Called after each durable append, under the append lock. `read` gives the whole log."""

    def forget(self, folder: Path) -> None:
        """Called when the run is deleted, and when a hold on it ends."""
