"""For a host that owns the loop: ask for the open actions, and report each result."""

from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any

from .. import _arguments as check, _clock as clock
from .._define.workflow import Workflow, check_workflow
from .._errors import RefusedError
from .._locks import ForkSafeLock
from .._log.repository import Repository
from .._machine.inputs import Input
from .._machine.state import Owner
from .._procedures import Procedure, arun_calls, naps, run_calls
from .._session.actions import Action, resumption
from .._views.state import RunState, state_of
from .._views.transitions import Hook
from .api import run_id_or_new
from .executor import Executor
from .journal import Inputs, Journal
from .notifying import notifying

_one_probe = ForkSafeLock()  # or two of our own threads would take each other for the driver


class Stepper:
    """Starts a run, or joins it. It holds no lock, so any process may report any action.

    The arguments are those of `fsm.run`. A stage that only your host does needs no `run`.

    A new `Stepper` with a changed workflow changes the run. Older ones may still report work, but
    no longer perform or judge a changed stage.
    """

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
        self.run_id = run_id_or_new(run_id)
        self._journal = Journal(
            store,
            self.run_id,
            check_workflow(workflow),
            context=context,
            hook=on_transition,
            owner=Owner.HOST,
        )
        self._session = self._journal.session
        self._commit(lambda: self._session.opening(inputs))

    def state(self) -> RunState:
        """The run as the store has it now."""
        return state_of(self._journal.refresh().run)

    def actions(self) -> list[Action]:
        """What is open now; empty once the run is done or rests. Asking changes nothing."""
        return self._journal.refresh().session.actions()

    def report(self, action: Action | str, result: Any = None) -> None:
        """Settles an action. One that is overdue is settled as timed out.

        Args:
            action: The action, or its id.
            result: What its handler returned or raised. For checks, a list of those, one for each
                name in `action.gates`. For a wait, or an undo that is done, nothing.

        Raises:
            RefusedError: It is already settled.
        """

        @cache  # reporting takes the action's notes, and a lost race must not lose them
        def reports() -> Iterable[Input]:
            return self._journal.reporting(action, result)

        self._id(action)
        self._commit(reports)

    def lost(self, action: Action | str) -> None:
        """Reports that whoever had `action` is gone, which counts as a crash."""
        self._commit(lambda: [self._session.losing(self._id(action))])

    def expire(self) -> None:
        """Settles every overdue action as timed out."""
        self._commit(lambda: self._session.expiring(clock.current.now()))

    def perform(self, action: Action | str) -> None:
        """Carries `action` out as `run` would, with the workflow's handlers, and reports it.

        An action that `fsm.run` had is not done again: this raises `RunBusyError` while that
        driver lives, and reports a crash once it is dead.
        """
        run_calls(self._perform(self._id(action)))

    async def aperform(self, action: Action | str) -> None:
        """`perform`, awaited."""
        await arun_calls(self._perform(self._id(action)))

    def _perform(self, action: str) -> Procedure:
        block, executor = self._journal.block, Executor()
        yield block(self._journal.refresh)
        if action == resumption(self._session.run):
            yield block(partial(self.report, action))
            return
        if self._session.run.open.get(action) in self._session.run.awaiting:
            return (yield from self._wait_for_call(action))
        if self._session.is_drivers(action):
            yield block(partial(self._take_over, action))
            if action not in self._session.run.open:
                return
        try:
            yield executor.work([self._session.execution(action)])
        finally:
            yield from executor.interrupt()
            for finished in executor.finished:
                yield block(partial(self._commit, finished.reports.copy))
        if interruption := executor.finished[0].interruption:
            raise interruption

    def _wait_for_call(self, action: str) -> Procedure:
        """Any process may send the message, or end the wait."""
        for nap in naps():
            if (unit := self._session.run.open.get(action)) is None:
                return
            until = unit.action.until if unit.action else None
            if until is not None and not clock.current.time_to(until, clock.now()):
                break
            yield nap
            yield self._journal.block(self._journal.refresh)
        yield self._journal.block(partial(self.report, action))

    def _take_over(self, action: str) -> None:
        """Raises `RunBusyError` if the driver that has the action lives. If not, it has crashed."""
        with _one_probe, self._journal.store.hold(self.run_id):
            self._commit(
                lambda: [self._session.losing(action)] if action in self._session.at_work() else []
            )

    def _id(self, action: Action | str) -> str:
        if not isinstance(action, Action):
            return check.name(action, "an action's id")
        if action.attempt.run_id != self.run_id:
            raise RefusedError(
                f"action {action.id!r} is of run {action.attempt.run_id!r}, not {self.run_id!r}"
            )
        return action.id

    def _commit(self, inputs: Inputs) -> None:
        self._journal.commit(inputs)
        self._journal.announce()
        if notices := notifying(self._journal):
            run_calls(notices)
