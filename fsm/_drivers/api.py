"""Running a workflow, looking at a run, and answering it."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from attrs import evolve

from .. import _arguments as check
from .._define.workflow import Workflow
from .._errors import DefinitionError, RefusedError
from .._limits import MAX_VALUE
from .._log.repository import Repository
from .._machine.inputs import Answered, Input, RolledBack
from .._machine.state import Run
from .._machine.vocabulary import Choice
from .._session import interpret
from .._session.jobs import check_runnable, is_async
from .._session.journal import Journal
from .._values import to_data
from .._views.state import RunState, state_of
from .._views.transitions import Hook
from .blocking import Blocking, finish
from .driver import Driver
from .termination import sigterm_exits


def new_run_id() -> str:
    return os.urandom(6).hex()


def check_workflow(workflow: Workflow) -> Workflow:
    if not isinstance(workflow, Workflow):
        raise DefinitionError(f"the workflow must be an fsm.Workflow, not {workflow!r:.60}")
    return workflow


def journal_for(store: Repository, run_id: str, hook: Hook | None = None) -> Journal:
    if not isinstance(store, Repository):
        raise DefinitionError(
            f"the store must come from open_store(), not be a {type(store).__name__}"
        )
    if hook is not None and (not callable(hook) or is_async(hook)):
        raise DefinitionError(f"on_transition must be a plain function, not {hook!r:.60}")
    return Journal(store, check.name(run_id, "a run id"), hook)


def run(
    workflow: Workflow,
    store: Repository,
    *,
    run_id: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    context: Any = None,
    on_transition: Hook | None = None,
) -> RunState:
    """Starts the run, or resumes it if `run_id` exists, and returns when it is done or rests."""
    check_runnable(check_workflow(workflow))
    journal = journal_for(store, new_run_id() if run_id is None else run_id, on_transition)
    driver = Driver(workflow, journal, Blocking(), context)
    with sigterm_exits():
        return state_of(finish(driver.drive(interpret.run_inputs(inputs))))


async def arun(
    workflow: Workflow,
    store: Repository,
    *,
    run_id: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    context: Any = None,
    on_transition: Hook | None = None,
) -> RunState:
    """`run`, awaited. Commits and plain handlers run in threads, off the event loop."""
    from asyncio import get_running_loop

    from .concurrent import Crew

    check_runnable(check_workflow(workflow))
    journal = journal_for(store, new_run_id() if run_id is None else run_id, on_transition)
    driver = Driver(workflow, journal, Crew([]), context)
    with sigterm_exits(get_running_loop().call_soon_threadsafe):
        return state_of(await driver.drive(interpret.run_inputs(inputs)))


def load(store: Repository, run_id: str) -> RunState:
    """The run as its log has it. Needs no workflow, and imports none of your code."""
    return state_of(journal_for(store, run_id).refresh().run)


def resolve(
    store: Repository,
    run_id: str,
    choice: Choice | str,
    *,
    note: str = "",
    inputs: Mapping[str, Any] | None = None,
    output: Any = interpret.NOT_GIVEN,
    escalation: str | None = None,
    task: str | None = None,
    assignee: str | None = None,
    drop_need: str | None = None,
    on_transition: Hook | None = None,
) -> RunState:
    """Records an answer to the run's escalation. Nothing executes until the next `run`."""
    names = {"escalation": escalation, "task": task, "assignee": assignee, "drop_need": drop_need}
    answer = interpret.answer(choice, note=note, given=inputs, output=output, **names)
    journal = journal_for(store, run_id, on_transition)
    return _record(journal, lambda run: _with_output_file(run, answer))


def rollback(
    store: Repository, run_id: str, stage: str, *, note: str = "", on_transition: Hook | None = None
) -> RunState:
    """Reopens `stage` and withdraws all later ones. Nothing executes until the next `run`."""
    request = RolledBack(check.name(stage, "the stage"), interpret.note_text(note))
    return _record(journal_for(store, run_id, on_transition), lambda _: request)


def _record(journal: Journal, request: Callable[[Run], Input]) -> RunState:
    journal.refresh()  # before the hold, which would leave traces of a run that does not exist
    with journal.store.hold(journal.run_id):
        journal.refresh().commit(lambda: [request(journal.run)])
    journal.announce()
    return state_of(journal.run)


def _with_output_file(run: Run, answer: Answered) -> Answered:
    """A person may have mended a command's output file, so `accept` reads it afresh."""
    unit = run.current and (run.current.tasks.get(answer.task) if answer.task else run.current)
    path = unit and not unit.fallback and unit.plan.output_file
    if answer.choice is not Choice.ACCEPT or answer.has_value or not path:
        return answer
    try:
        with Path(path).open("rb") as file:
            text = file.read(MAX_VALUE + 1).decode(errors="replace")
    except FileNotFoundError:
        return answer
    except OSError as error:
        raise RefusedError(f"cannot accept {path}: {error.strerror}") from error
    return evolve(answer, has_value=True, value=to_data(text, path))
