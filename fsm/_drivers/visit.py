"""A worker's driver: it takes only a run that no host has, and leaves once that has to wait."""

from collections.abc import Iterable, Sequence
from typing import Any

from .. import _clock as clock
from .._errors import RunBusyError, RunNotFoundError
from .._machine.activity import summary_of
from .._machine.inputs import Input, Report
from .._machine.service import Held
from .._machine.vocabulary import Status
from .._machine.waiting import is_over
from .._procedures import Procedure
from .._session.execution import Execution
from .driver import Driver
from .journal import Journal


class Visit(Driver):
    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self._is_ending = False
        self._may_have_a_permit = False  # it was waiting for a service when we came
        self._looking: set[str] = set()  # the waits that are finding that out

    def end(self) -> None:
        """Begins nothing more, and leaves once what is under way has finished."""
        self._is_ending = True
        self._watch.ring()

    def _leave(self) -> None:
        """The worker keeps the journal, and so its parked handlers, while the run waits."""
        if not self._session.exists or self._session.run.status is not Status.RUNNING:
            self._session.unpark()

    def _opening(self, inputs: Any) -> tuple[Iterable[Input], Sequence[Report]]:
        if not self._session.exists:
            raise RunNotFoundError(f"run {self._session.run_id!r} has been deleted")
        if (run := self._session.run).hosted:
            raise RunBusyError(f"run {run.run_id!r} is busy: a host steps it")
        self._may_have_a_permit = summary_of(run).service is not None
        return super()._opening(inputs) if run.status is Status.RUNNING else ((), ())

    def _due(self) -> Procedure:
        session = self._session
        if self._executor.finished:
            return ()
        if self._is_ending:
            if session.claimed.intersection(session.at_work()):
                return ()
            yield from self._commit(last=lambda: session.interrupting(session.at_work()))
            return None
        self._looking &= session.claimed
        if (
            session.run.at_work
            or self._may_have_a_permit
            or self._looking
            or self._has_a_wait_over()
        ):
            self._may_have_a_permit = False
            return (yield from super()._due())
        return None

    def _looks_briefly(self, wait: Execution, held: Held) -> bool:
        """While other work keeps us here anyway, a wait may as well join the queue."""
        if self._session.run.at_work or held.latest <= clock.now():
            return False
        self._looking.add(wait.action.id)
        return True

    def _has_a_wait_over(self) -> bool:
        for unit in self._session.run.open.values():
            assert unit.action
            end = unit.held.latest if unit.held and unit.action.gate else unit.action.until
            if is_over(end, clock.now()):
                return True
        return False
