"""A session in a store: reads its log, and commits its decisions before anyone acts on them."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Self

from .. import _arguments as check, _clock as clock
from .._define.declaring import is_async
from .._define.recording import refuse_in_a_rerun
from .._define.workflow import Workflow
from .._errors import (
    ConflictError,
    DefinitionError,
    RefusedError,
    RunBusyError,
    RunNotFoundError,
    StoreError,
)
from .._log.chain import Chain
from .._log.repository import Repository, check_store
from .._machine.inputs import EffectBegun, Input, Report, Sent
from .._machine.state import Owner, Run
from .._machine.vocabulary import Status
from .._procedures import Procedure, naps, run_calls
from .._runtime import runtime_of
from .._services.access import Services
from .._session.actions import Action
from .._session.answers import Answers
from .._session.session import Session
from .._views.transitions import Hook, Transition, announce, logger
from . import recent
from .edits import run_ended

Inputs = Callable[[], Iterable[Input]]

_RACES = 50  # lost to other writers in a row, before a host hears of the conflict
_MOMENT = 2.0  # seconds


def check_hook(hook: Hook | None) -> Hook | None:
    if hook is not None and (not callable(hook) or is_async(hook)):
        raise DefinitionError(f"on_transition must be a plain function, not {hook!r:.60}")
    return hook


class Journal:
    def __init__(
        self,
        store: Repository,
        run_id: str,
        workflow: Workflow | None = None,
        *,
        context: Any = None,
        hook: Hook | None = None,
        owner: Owner = Owner.DRIVER,
    ) -> None:
        refuse_in_a_rerun("work on another run")
        self.store, self.run_id = check_store(store), check.name(run_id, "a run id")
        self.services, self.block = Services(store), runtime_of(store).block
        self.session = Session(
            run_id, workflow, context=context, owner=owner, save=self._save, services=self.services
        )
        self.lost_hold: Future[None] | None = None  # fails if the store takes the hold away
        self.unwritten = 0  # the bytes of the latest append, if the store refused it
        self.committed = 0  # the version that the latest append made
        self._hook = check_hook(hook)
        self._stale = False  # the session may have decided what the store does not have
        self._has_left = False  # it held the run, and no longer does
        self._unannounced: deque[Transition] = deque()
        self._lock = threading.RLock()  # handlers commit notes from their own threads

    @property
    def run(self) -> Run:
        return self.session.run

    @contextmanager
    def hold(self) -> Iterator[Self]:
        """Reserves the run, and reads it if it exists. `run` is valid only inside the block."""
        with self.store.hold(self.run_id) as lost:
            self.lost_hold = lost if isinstance(lost, Future) else None
            if not self.session.has_parked:  # which goes on only with the log that it has
                self.session.log = recent.take(self.store, self.run_id) or self.session.log
            try:
                self._has_left = False
                yield self.refresh(missing_ok=True)
            finally:
                with self._lock:
                    self._has_left = True
                    is_free = not (self._stale or self.session.has_parked)
                    if is_free and recent.keep(self.store, self.session.log):
                        self.session.log, self._stale = Chain(self.session.log.name), True

    def hold_when_free(self, held: ExitStack, *, even_if_at_work: bool = False) -> Procedure:
        """Enters `hold` on `held`. A run that rests is held only for a moment, so this waits.

        For one that is at work it raises `RunBusyError`, or else waits for as long as it takes.
        """
        enter = self.block(lambda: held.enter_context(self.hold()))
        for nap in naps(math.inf if even_if_at_work else _MOMENT):
            with suppress(RunBusyError):
                return (yield enter)
            if (
                not even_if_at_work
                and (yield self.block(self.refresh)).run.status is Status.RUNNING
            ):
                break
            yield nap
        return (yield enter)

    def reporting(self, action: Action | str, result: Any) -> list[Input]:
        """What a host's result amounts to, once its service has been told of it."""
        return self.session.reporting(action, result, clock.now(), judge=self.services.judge)

    def refresh(self, *, missing_ok: bool = False) -> Self:
        """Catches up with the store."""
        with self._lock:
            log = Chain(self.session.log.name) if self._stale else self.session.log
            self._stale = True  # until the reading is through
            try:
                log.catch_up(self.store, self.run_id)
            except RunNotFoundError:
                if log.version or not missing_ok:
                    raise
            self.session.log, self._stale = log, False
        return self

    def commit(self, inputs: Inputs) -> None:
        """Decides on the inputs, and appends them as one batch.

        A host holds no lock, so it reads the store first, and tries again if it loses a race.
        """
        if self.session.owner is Owner.DRIVER:
            return self._commit(inputs)
        for races_left in reversed(range(_RACES)):
            try:
                return self.refresh(missing_ok=not self.session.exists)._commit(inputs)
            except ConflictError:
                if not races_left:
                    raise
        return None

    def take(self, request: Sent | Answers) -> None:
        """Records what another has asked for, from any thread. An answer pauses the run."""
        with self._lock:
            if self._has_left:
                raise RunBusyError(f"run {self.run_id!r} is no longer held here")
            if isinstance(request, Sent):
                return self.commit(lambda: self.session.sending(request))
            return self.commit(lambda: self._answers_due(request))

    def _answers_due(self, request: Answers) -> Iterable[Input]:
        run = self.run
        if run.started != request.started:
            raise RefusedError(f"run {self.run_id!r} is not the one that was answered")
        if any(event.input == request.inputs[0] for event in run.events[request.version :]):
            return ()
        if self.session.owner is Owner.DRIVER and run.status is not Status.RUNNING:
            raise RunBusyError(f"the driver of run {self.run_id!r} is leaving it")
        return self.session.together(request.inputs)

    def announce(self) -> None:
        """Tells the hook and the logger of what has been committed, in the caller's thread."""
        while self._unannounced:
            announce(self._unannounced.popleft(), self._hook)

    def _save(self, notes: list[Report]) -> None:
        """Once the action is closed, only what its handler finishes or spends is taken."""
        with self._lock:
            if not self._has_left:
                return self.commit(partial(self._with_late_news, notes))
        late = Journal(self.store, self.run_id)
        with ExitStack() as held:  # in the thread of a handler that was given up, which has time
            run_calls(late.hold_when_free(held, even_if_at_work=True))
            return late.refresh().commit(partial(late._with_late_news, notes))

    def _with_late_news(self, notes: list[Report]) -> Iterable[Report]:
        """Raises `RefusedError` for an effect that is to begin, which stops such a handler."""
        is_kept = not any(isinstance(note, EffectBegun) for note in notes)
        return self.session.hearing(notes) if is_kept else notes

    def _commit(self, inputs: Inputs) -> None:
        with self._lock:
            if self._stale:
                self.refresh(missing_ok=True)
            log, watched = self.session.log, self._hook or logger.isEnabledFor(logging.INFO)
            expected, self._stale = log.version, True
            transitions: list[Transition] | None = [] if watched else None
            try:
                lines = self.session.decide(inputs(), clock.current.now(), transitions)
            except RefusedError:
                self._stale = log.version != expected
                raise
            if lines:
                self._append(lines, expected)
                self.committed = log.version
            self._stale, self.unwritten = False, 0
            self._unannounced += transitions or ()
        if log.version:
            run_ended(log.run)

    def _append(self, lines: list[str], expected: int) -> None:
        try:
            self.store.append(self.session.log.summary(), lines, expected=expected)
        except ConflictError:
            raise
        except (StoreError, OSError) as error:
            if self._landed(lines, expected):
                return
            self.unwritten = sum(map(len, lines))
            if isinstance(error, StoreError):
                raise
            raise StoreError(f"cannot write run {self.run_id!r}: {error}") from error

    def _landed(self, lines: list[str], expected: int) -> bool:
        """A write can succeed and still report a failure."""
        try:
            return list(self.store.read(self.run_id, after=expected)[: len(lines)]) == lines
        except (StoreError, RunNotFoundError, OSError):
            return False
