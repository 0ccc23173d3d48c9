"""For a host that owns the loop: ask for the open actions, and report each result."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from .. import _arguments as check, _clock as clock
from .._define.workflow import Workflow
from .._errors import ConflictError, RefusedError
from .._log.repository import Repository
from .._machine.admit import holder
from .._machine.inputs import Input, Resumed
from .._machine.queries import at_work
from .._machine.state import Run, Unit
from .._machine.vocabulary import Role
from .._session import interpret
from .._session.actions import Action, action_of, deadline, open_actions, resumption, timeout_of
from .._session.jobs import Job, job_for
from .._views.state import RunState, state_of
from .._views.transitions import Hook
from .api import check_workflow, journal_for, new_run_id
from .blocking import Blocking, finish
from .driver import Runtime, opening

_RACES = 50  # lost to other writers in a row, before a conflict is the host's to handle


class Stepper:
    """Starts the run, or joins it. It holds no lock, so any process may report any action."""

    def __init__(
        self,
        workflow: Workflow,
        store: Repository,
        *,
        run_id: str | None = None,
        inputs: Mapping[str, Any] | None = None,
        context: Any = None,
        on_transition: Hook | None = None,
    ) -> None:
        self.run_id = new_run_id() if run_id is None else run_id
        self._workflow, self._context = check_workflow(workflow), context
        self._journal = journal_for(store, self.run_id, on_transition)
        given = interpret.run_inputs(inputs)
        self._commit(lambda: opening(self._journal, workflow, given))

    def state(self) -> RunState:
        return state_of(self._journal.refresh().run)

    def actions(self) -> list[Action]:
        """What is open now; empty once the run is done or rests. Asking changes nothing."""
        return open_actions(self._journal.refresh().run, self._context)

    def report(self, action: Action | str, result: Any = None) -> None:
        """Settles an action with what its handler returned or raised; for checks, a list of those.

        Raises `RefusedError` if it is already settled. An overdue action is settled as timed out.
        """

        @cache  # settling takes the action's notes, and a lost race must not lose them
        def reports() -> Iterable[Input]:
            run, id = self._journal.run, self._id(action)
            if id == resumption(run):
                return [Resumed()]
            unit = holder(run, id)
            # The host's own copy of the action carries what its watchdog has noted.
            done = action if isinstance(action, Action) else action_of(run, unit)
            if done.role not in (Role.WORK, Role.WAIT):  # finished work is never turned away
                self._check_unchanged(unit)
            job = Job(done, (), self._workflow, run.stages[unit.stage].tasks, unit.since)
            return job.settle(interpret.Overdue() if id in _overdue(run) else result).reports

        self._commit(reports)

    def lost(self, action: Action | str) -> None:
        """Reports that whoever had the action is gone, which counts as a crash."""
        self._commit(lambda: [interpret.lost(self._id(action))])

    def expire(self) -> None:
        """Settles every overdue action as timed out."""

        def timeouts() -> Iterator[Input]:
            run = self._journal.run
            for id in _overdue(run):
                yield interpret.overdue(id, timeout_of(run.open[id]))

        self._commit(timeouts)

    def perform(self, action: Action | str) -> None:
        """Carries an action out as `run` would, with the workflow's handlers, and reports it."""
        finish(self._perform(action, Blocking()))

    async def aperform(self, action: Action | str) -> None:
        """`perform`, awaited."""
        from .concurrent import Crew

        await self._perform(action, Crew([]))

    async def _perform(self, action: Action | str, runtime: Runtime) -> None:
        journal, id = self._journal, self._id(action)
        await runtime.offload(journal.refresh)
        if id == resumption(journal.run):
            await runtime.offload(lambda: self.report(id))
            return
        self._check_unchanged(unit := holder(journal.run, id))
        job = job_for(self._workflow, journal.run, unit, self._context)
        if not job.handlers and job.action.role is not Role.WAIT:
            raise RefusedError(f"action {id!r} has no handler: do it yourself, and report it")
        notes = job.action.attempt._notes
        notes.flush = lambda: self._commit(_constant(interpret.noted(id, notes)))
        try:
            await runtime.work([job])
        finally:
            await runtime.dismiss()
            for settled in runtime.settled:
                reports = _constant(settled.reports)
                await runtime.offload(lambda: self._commit(reports))  # noqa: B023 - awaited at once
        if passing := runtime.settled[0].passing:
            raise passing

    def _id(self, action: Action | str) -> str:
        if not isinstance(action, Action):
            return check.name(action, "an action's id")
        if action.attempt.run_id != self.run_id:
            raise RefusedError(
                f"action {action.id!r} is of run {action.attempt.run_id!r}, not {self.run_id!r}"
            )
        return action.id

    def _check_unchanged(self, unit: Unit) -> None:
        defined = self._workflow._units.get((unit.stage, unit.task))
        if defined is None or defined._plan != unit.plan:
            raise RefusedError(
                f"another host has changed {unit.plan.name!r} of run {self.run_id!r}: "
                "step it with the changed workflow"
            )

    def _commit(self, inputs: Callable[[], Iterable[Input]]) -> None:
        for races_left in reversed(range(_RACES)):
            try:
                self._journal.refresh(missing_ok=not self._journal.exists).commit(inputs)
                break
            except ConflictError:
                if not races_left:
                    raise
        self._journal.announce()


def _constant(inputs: Iterable[Input]) -> Callable[[], Iterable[Input]]:
    return lambda: inputs


def _overdue(run: Run) -> list[str]:
    now = clock.current.now()
    return [id for id in at_work(run) if now > (deadline(run.open[id]) or now)]
