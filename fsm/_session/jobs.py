"""An action together with the handlers that carry it out."""

from collections.abc import Awaitable, Callable, Sequence
from copy import deepcopy
from inspect import iscoroutinefunction, isfunction
from typing import Any

from attrs import define, evolve

from .. import _clock as clock
from .._define.attempt import Attempt, running
from .._define.workflow import Handler, Stage, Workflow
from .._errors import DefinitionError
from .._machine.inputs import Report
from .._machine.state import Run, Unit
from .._machine.vocabulary import Role
from .actions import Action, action_of
from .interpret import interpret, noted, passes_through

# Gives what the handler returned, or the exception that it raised.
Call = Callable[[Handler, Attempt], Awaitable[Any]]


@define
class Settled:
    """How a job ended. `passing` is an interruption that must go on to the caller."""

    action: str
    reports: list[Report]
    passing: BaseException | None


@define
class Job:
    action: Action
    handlers: Sequence[Handler]
    workflow: Workflow
    tasks: dict[str, Unit]
    since: float

    def wait_left(self) -> float:
        assert self.action.until is not None
        return clock.current.time_to(self.action.until, self.since)

    async def perform(self, call: Call) -> Settled:
        attempt, results = self.action.attempt, []
        for handler in self.handlers:
            given = _own(attempt) if self.handlers[1:] else attempt
            token = running.set(given)
            try:
                results.append(await call(handler, given))
            finally:
                running.reset(token)
            if isinstance(results[-1], BaseException):
                return self.settle(results[-1])
        return self.settle(results if self.action.role is Role.CHECK else results[0])

    def settle(self, result: Any) -> Settled:
        action, rules = self.action, self.workflow.rules
        report = interpret(action, result, tasks=self.tasks, rules=rules, now=clock.current.now())
        reports = [*noted(action.id, action.attempt._notes), report]
        return Settled(action.id, reports, result if passes_through(result) else None)


def _own(attempt: Attempt) -> Attempt:
    """Checks share an action, but one must not see what another did to its data."""
    data = {
        name: deepcopy(getattr(attempt, name)) for name in ("inputs", "needs", "output", "forks")
    }
    return evolve(attempt, **data)


def job_for(workflow: Workflow, run: Run, unit: Unit, context: Any) -> Job:
    action = action_of(run, unit, context)
    tasks = run.stages[unit.stage].tasks
    return Job(action, _handlers(workflow, unit, action), workflow, tasks, unit.since)


def _handlers(workflow: Workflow, unit: Unit, action: Action) -> Sequence[Handler]:
    defined = workflow._units[unit.stage, unit.task]
    match action.role:
        case Role.WAIT:
            return ()
        case Role.CHECK:
            return defined.verify
        case Role.RATE:
            handler = defined.rate
        case Role.WORK if not unit.fallback:
            handler = defined.run
        case Role.WORK:
            assert isinstance(defined, Stage)
            handler = next(f.run for f in defined.fallbacks if f.name == unit.fallback)
        case _:
            assert isinstance(defined, Stage)
            gates = defined.forks if action.role is Role.FORK else defined.reviews
            gate = next(gate for gate in gates if gate.name == action.gates[0])
            handler = getattr(gate, action.stand_in or "run")
    return () if handler is None else (handler,)


def check_runnable(workflow: Workflow) -> None:
    for (stage, task), unit in workflow._units.items():
        if unit.run is None and not unit._plan.tasks:
            where = f"stage {stage!r}" + (f", task {task!r}" if task else "")
            raise DefinitionError(f"{where} has no `run`; only a host that steps the run can do it")


def is_async(handler: Callable[..., Any]) -> bool:
    if iscoroutinefunction(handler):
        return True
    return not isfunction(handler) and iscoroutinefunction(type(handler).__call__)
