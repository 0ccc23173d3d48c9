"""Running today's handlers on an exported run: a session with no store, and recorded calls."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from os import PathLike
from typing import Any, cast

from attrs import evolve

from .. import _clock as clock
from .._define.failures import Failures
from .._define.recording import Recording
from .._define.workflow import Workflow, check_workflow
from .._errors import DefinitionError, RefusedError
from .._machine.inputs import Failed, Input, Produced, Report, Suspended, Waited
from .._machine.queries import is_undo_or_lookup
from .._machine.state import Unit
from .._machine.vocabulary import Role
from .._procedures import Procedure, run_calls
from .._session.execution import Execution
from .._session.session import Session
from .._views.exports import must_fit, read_export
from .._views.state import RunState, state_of
from .._views.view import View
from .executor import Executor
from .recorded import Places, Recorded


def rerun(
    workflow: Workflow | Callable[..., Any], path: str | PathLike[str], *, context: Any = None
) -> RunState:
    """Runs today's handlers on an exported run's inputs, calls, messages and answers.

    Each step, effect and model request gives what it gave then, or raises what it raised, and is
    not made. No store is written, nobody is notified, and nothing is waited for. The handlers' own
    code does run, with whatever it does outside those calls.

    Args:
        workflow: Today's, of the same name as the run's. Or a function with `@fsm.stage`.
        path: A file that `fsm export` wrote.
        context: What handlers get as `attempt.context`. For such a function, a mapping of the
            arguments that the log lacks, such as those that it ignores.

    Returns:
        Today's run, once it is done, or rests where the export has no answer or message for it.

    Raises:
        AssertionError: A handler has made a call that was not recorded. It has a diff against the
            nearest one that was.
        CorruptRunError: The export is damaged.
        DefinitionError: It is of another workflow, or this one works on files.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    events = View.of(read_export(path), str(path)).events
    recorded = Recorded(events[0])
    for event in events:
        with must_fit(str(path), event.seq):
            recorded.read(event)
    if for_rerun := getattr(workflow, "_fsm_rerun", None):
        workflow, context = for_rerun(recorded.run.first_inputs, context or {})
    workflow = check_workflow(cast(Workflow, workflow), runnable=True)
    _check_has_no_files(workflow)
    if (name := recorded.run.plan.name) != workflow.name:
        raise DefinitionError(f"{path} is a run of the workflow {name!r}, not {workflow.name!r}")
    today = _Rerun(workflow, recorded, context)
    if failure := run_calls(today.drive()):
        raise AssertionError(f"{path}: {failure}")
    return state_of(today.session.run)


def _check_has_no_files(workflow: Workflow) -> None:
    units = workflow._units.values()
    if workflow._plan.workspace or any(unit._plan.output_file for unit in units):
        raise DefinitionError(
            f"{workflow.name!r} cannot be rerun: it has a workspace or an output file, and an "
            "export has no files. `assert_replays` decides such a run again"
        )
    for child in (unit.run for unit in units if isinstance(unit.run, Workflow)):
        _check_has_no_files(child)


class _Rerun:
    """Carries out one action at a time, so that a test always takes the same course."""

    def __init__(self, workflow: Workflow, recorded: Recorded, context: Any) -> None:
        self.session = Session(recorded.run.run_id, workflow, context=context, save=self._save)
        self._recorded, self._places, self._lock = recorded, Places(), threading.Lock()
        # By handler and key: the number of that work, and the tactic and feedback it began with.
        self._begun: defaultdict[Hashable, dict[str, tuple[int, Any]]] = defaultdict(dict)
        self._skipped = 0.0  # seconds of waits

    def drive(self) -> Procedure:
        """Gives why the rerun fails, if it does."""
        session, recorded = self.session, self._recorded
        self._decide([*session.opening(recorded.run.first_inputs), *recorded.unread()])
        while True:
            if due := session.unclaimed():
                if failure := (yield from self._carry_out(session.run.open[due[0]])):
                    return failure
            elif woken := session.waking(self._now()):
                self._decide(woken)
            elif answer := recorded.answer(session.run, self._places):
                with suppress(RefusedError):  # it does not fit today's run
                    self._decide([answer])
                self._decide(session.resuming())
            else:
                return None

    def _carry_out(self, unit: Unit) -> Procedure:
        action = unit.action
        assert action
        if action.role is Role.WAIT:
            self._skipped += max((action.until or 0) - self._now(), 0)
            return self._decide([Waited(action.id)])
        if is_undo_or_lookup(unit):
            return self._decide([Produced(action.id)])
        execution, executor = self.session.execution(action.id), Executor()
        recording = self._equip(execution, unit)
        try:
            yield executor.work([execution])
        finally:
            yield from executor.interrupt()
        [finished] = executor.finished
        if isinstance(recording.ending, str):
            return recording.ending
        if recording.ending:
            finished.reports[-1] = _for_today(recording.ending, action.id)
        elif finished.interruption:
            raise finished.interruption
        return self._save(finished.reports)

    def _equip(self, execution: Execution, unit: Unit) -> Recording:
        """A handler's nth piece of work stands for the last execution of its nth in the export."""
        attempt, ledger = execution.action.attempt, execution.ledger
        place = self._places.of_handler(unit)
        begun, works = self._begun[place], self._recorded.works[place]
        number, first = begun.setdefault(attempt.key, (len(begun), (unit.tactic, unit.feedback)))
        if work := works[number] if number < len(works) else None:
            attempt.key = ledger.key = work.key
            ledger.notes.earlier, ledger.failures = work.notes, Failures(ledger.notes, work.key)
            for name, value in work.last.items() if first == work.first else ():
                setattr(attempt, name, value)  # as its outages and crashes had left them
        ledger.recording = Recording(unit, ledger.notes, ledger.reached, work, works)
        execution.may_park = False
        return ledger.recording

    def _now(self) -> float:
        return clock.now() + self._skipped

    def _save(self, reports: list[Report]) -> None:
        self._decide(self.session.hearing(reports))

    def _decide(self, inputs: Iterable[Input]) -> None:
        with self._lock:  # a handler's threads save too
            self.session.decide(inputs, self._now())


def _for_today(end: Report, action: str) -> Report:
    """Without the times of then."""
    if isinstance(end, Failed):
        end = evolve(end, holdup=None)
    if isinstance(end, Suspended):
        end = evolve(end, waits=tuple(evolve(wait, until=None) for wait in end.waits))
    return evolve(end, action=action)
