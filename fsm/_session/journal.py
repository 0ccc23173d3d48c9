"""One run in one store: reads its log, and commits decisions before anyone acts on them."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable

from .. import _clock as clock
from .._errors import ConflictError, RefusedError, RunNotFoundError, StoreError
from .._log import codec
from .._log.chain import Chain
from .._log.repository import Repository
from .._machine.inputs import Input
from .._machine.state import Run
from .._views.transitions import Hook, Recorder, Transition, announce, logger


class Journal:
    def __init__(self, store: Repository, run_id: str, hook: Hook | None = None) -> None:
        self.store, self.run_id, self._hook = store, run_id, hook
        self._chain = Chain(f"run {run_id!r}")
        self._ahead_of_store = False
        self._unannounced: deque[Transition] = deque()
        self._lock = threading.RLock()  # handlers commit notes from their own threads

    @property
    def exists(self) -> bool:
        return self._chain.version > 0

    @property
    def run(self) -> Run:
        return self._chain.run

    def refresh(self, *, missing_ok: bool = False) -> "Journal":
        """Catches up with the store."""
        with self._lock:
            chain = Chain(self._chain.name) if self._ahead_of_store else self._chain
            self._ahead_of_store = True  # until the reading is through
            try:
                chain.read(self.store.read(self.run_id, after=chain.version))
            except RunNotFoundError:
                if chain.version or not missing_ok:
                    raise
            else:
                if not chain.version:
                    raise codec.damage(chain.name, 1, "it is missing")
                if chain.run.run_id != self.run_id:
                    raise codec.damage(chain.name, 1, f"it is of run {chain.run.run_id!r}")
            self._chain, self._ahead_of_store = chain, False
        return self

    def commit(self, inputs: Callable[[], Iterable[Input]]) -> None:
        """Decides on each input and appends them as one batch.

        `inputs` is iterated as decisions are made, so it can look at `run` between two of them.
        """
        with self._lock:
            if self._ahead_of_store:
                self.refresh(missing_ok=True)
            chain, expected, now = self._chain, self._chain.version, clock.current.now()
            watched = self._hook or logger.isEnabledFor(logging.INFO)
            recorder = Recorder() if watched else None
            lines: list[str] = []
            transitions: list[Transition] = []
            self._ahead_of_store = True
            chain.observe(recorder)
            try:
                for received in inputs():
                    lines.append(chain.write(received, now)[1])
                    if recorder:
                        transitions += recorder.drain(chain.run)
            except RefusedError:
                self._ahead_of_store = bool(lines)
                raise
            finally:
                chain.observe(None)
            if lines:
                self._append(lines, expected)
            self._ahead_of_store = False
            self._unannounced += transitions

    def _append(self, lines: list[str], expected: int) -> None:
        try:
            self.store.append(self._chain.summary(), lines, expected=expected)
        except ConflictError:
            raise
        except (StoreError, OSError) as error:
            if self._landed(lines, expected):
                return
            if isinstance(error, StoreError):
                raise
            raise StoreError(f"cannot write run {self.run_id!r}: {error}") from error

    def _landed(self, lines: list[str], expected: int) -> bool:
        """A write can succeed and still report a failure."""
        try:
            return list(self.store.read(self.run_id, after=expected)[: len(lines)]) == lines
        except (StoreError, RunNotFoundError, OSError):
            return False

    def announce(self) -> None:
        """Tells the hook and the logger of what has been committed, in the caller's thread."""
        while self._unannounced:
            announce(self._unannounced.popleft(), self._hook)
