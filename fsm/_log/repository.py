"""What the machine needs from a store. A store keeps lines of text and knows no rules."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Self

from attrs import frozen

from .._errors import DefinitionError
from .._machine.vocabulary import Status


@frozen
class RunSummary:
    """What a listing shows of a run. `version` counts its events; times are Unix seconds."""

    run_id: str
    workflow: str
    status: Status
    version: int
    started: float
    updated: float


class Repository(ABC):
    """Append-only logs, one a run. Every method may be called from any thread.

    An event is one line of ASCII JSON with no line break, and comes back exactly as it went in.
    Trouble with the medium is raised as `StoreError`.
    """

    @abstractmethod
    def append(self, summary: RunSummary, events: Sequence[str], *, expected: int) -> None:
        """Adds all of `events` and the new `summary`, or nothing, and returns once that is durable.

        Raises `ConflictError` unless the log holds exactly `expected` events (0 for a new run).
        """

    @abstractmethod
    def read(self, run_id: str, *, after: int = 0) -> Sequence[str]:
        """The run's events in order, less the first `after`. Raises `RunNotFoundError`."""

    @abstractmethod
    def list(self) -> Sequence[RunSummary]:
        """The latest summary of every run, oldest run first."""

    @abstractmethod
    def delete(self, run_id: str) -> None:
        """Removes the run. Raises `RunNotFoundError`."""

    @abstractmethod
    def hold(self, run_id: str) -> AbstractContextManager[Future[None] | None]:
        """Reserves the run, which need not exist yet, until the block or the process ends.

        Entering raises `RunBusyError` at once if anyone holds it, even this thread. The block
        may be left from another thread. Reading and appending need no hold.

        A store that can lose a hold, such as a lease that it fails to renew, yields a future, and
        fails it with a `StoreError` before anyone else can take the run. The driver then stops.
        """

    def require_room(self, size: int) -> None:  # noqa: B027 - a store may have no way to tell
        """Raises `StoreError` if an append of `size` bytes would not fit now."""

    def close(self) -> None:  # noqa: B027 - a store may have nothing to close
        """Frees what the store has open."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def check_store(store: Repository) -> Repository:
    if not isinstance(store, Repository):
        raise DefinitionError(
            f"the store must come from open_store(), not be a {type(store).__name__}"
        )
    return store
