"""One stretch for which this server holds a run. Everything here blocks on the store.

A server lets go of a run only when none of its own actions is open. So a handler's action that is
open when a shift begins has lost its process, while the agent's may stay open from shift to shift.
"""

from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from fsm import _clock as clock
from fsm._define.workflow import Workflow
from fsm._drivers.api import journal_for
from fsm._drivers.stepping import Stepper
from fsm._errors import RefusedError
from fsm._log.repository import Repository
from fsm._machine.admit import holder
from fsm._machine.vocabulary import Role
from fsm._session.interpret import Overdue

from .standing import agents_actions, check_served, is_agents, servers_actions


class Shift:
    def __init__(self, workflow: Workflow, store: Repository, run_id: str) -> None:
        self._workflow, self._store, self._run_id = workflow, store, run_id
        self._journal = journal = journal_for(store, run_id)
        self._stepper: Stepper | None = None
        self.spare_steppers: list[Stepper] = []
        with ExitStack() as held:
            held.enter_context(store.hold(run_id))
            if journal.refresh(missing_ok=True).exists:
                check_served(journal.run, workflow)
            self._begun = set(journal.run.open if journal.exists else ())
            self.end = held.pop_all().close

    def join(self, inputs: Mapping[str, Any] | None = None) -> Stepper:
        """Starts the run if it is new, and records a change of the workflow."""
        return Stepper(self._workflow, self._store, run_id=self._run_id, inputs=inputs)

    def rejoin(self) -> Stepper:
        """Joins a run that must exist, once in a shift."""
        if self._stepper is None:
            self._journal.refresh()
            self._stepper = self.join()
        return self._stepper

    def report(self, action: str, result: Any) -> None:
        stepper = self.rejoin()
        if not is_agents(holder(self._journal.refresh().run, action)):
            raise RefusedError(f"action {action!r} is the server's own, and not yours to report")
        stepper.report(action, result)

    def take_up(self, under_way: Collection[str]) -> dict[str, Stepper]:
        """The server's actions that are to begin now, each with a stepper to itself."""
        stepper = self.rejoin()
        for action in self._abandoned(under_way):
            with suppress(RefusedError):  # an action under way may just have halted it
                stepper.lost(action)
        for action in self._overdue():
            with suppress(RefusedError):
                stepper.report(action, Overdue())
        due = [a.id for a in servers_actions(self._journal.refresh().run) if a.id not in under_way]
        self._begun.update(due)
        spares = self.spare_steppers
        return {action: spares.pop() if spares else self.join() for action in due}

    def agent_has_work(self) -> bool:
        return any(map(is_agents, self._journal.run.open.values()))

    def _abandoned(self, under_way: Collection[str]) -> list[str]:
        return [
            action.id
            for action in servers_actions(self._journal.refresh().run)
            if action.role is not Role.WAIT
            and action.id in self._begun
            and action.id not in under_way
        ]

    def _overdue(self) -> list[str]:
        now = clock.current.now()
        return [a.id for a in agents_actions(self._journal.run) if a.until and now > a.until]
