"""Running a workflow, looking at a run, and answering it."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from .._define.workflow import Workflow, check_workflow
from .._log.repository import Repository
from .._machine.inputs import Input
from .._machine.vocabulary import Choice
from .._session.answers import NOT_GIVEN, Answer, checked, note_text
from .._session.session import Session
from .._views.state import RunState, repeat_warnings, state_of
from .._views.transitions import Hook, logger
from . import recent
from .blocking import BlockingRuntime, run_to_end
from .driver import Driver
from .finding import observe
from .journal import Journal
from .output_file import read_output_file
from .termination import sigterm_exits


def run_id_or_new(run_id: str | None) -> str:
    return os.urandom(6).hex() if run_id is None else run_id


def run(
    workflow: Workflow,
    store: Repository,
    *,
    run_id: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    context: Any = None,
    on_transition: Hook | None = None,
) -> RunState:
    """Starts or resumes a run, and returns when it is done or rests for a person.

    A failing stage raises nothing: the returned state says what happened.

    Args:
        workflow: What to run. On resuming, a change to it is recorded or refused.
        store: Where the run's log is kept, from `open_store`.
        run_id: The run to start or resume. The default is a new one.
        inputs: JSON data that handlers get as `attempt.inputs`. It is recorded.
        context: Any object, which handlers get as `attempt.context`. It is never recorded.
        on_transition: Called with each `Transition`, once it is durable.

    Raises:
        RunBusyError: Another driver has the run, or a stepping host has its action.
        RefusedError: The workflow or the inputs do not fit the existing run.
        StoreError: The store cannot be read or written.
    """
    return drive(_journal(workflow, store, run_id, context, on_transition), inputs)


async def arun(
    workflow: Workflow,
    store: Repository,
    *,
    run_id: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    context: Any = None,
    on_transition: Hook | None = None,
) -> RunState:
    """`run`, awaited, with the same arguments. Commits and plain handlers run in threads."""
    return await adrive(_journal(workflow, store, run_id, context, on_transition), inputs)


def drive(journal: Journal, inputs: Any) -> RunState:
    with sigterm_exits():
        return run_to_end(Driver(journal, BlockingRuntime()).drive(inputs))


async def adrive(journal: Journal, inputs: Any) -> RunState:
    from asyncio import get_running_loop

    from .concurrent import AsyncRuntime

    with sigterm_exits(get_running_loop().call_soon_threadsafe):
        return await Driver(journal, AsyncRuntime([], journal.store)).drive(inputs)


def _journal(
    workflow: Workflow, store: Repository, run_id: str | None, context: Any, hook: Hook | None
) -> Journal:
    check_workflow(workflow, runnable=True)
    return Journal(store, run_id_or_new(run_id), workflow, context=context, hook=hook)


def load(store: Repository, run_id: str) -> RunState:
    """The run `run_id` as its log in `store` has it. Needs no workflow, and none of your code."""
    return state_of(*observe(store, run_id))


def resolve(
    store: Repository,
    run_id: str,
    choice: Choice | str,
    *,
    note: str = "",
    inputs: Mapping[str, Any] | None = None,
    output: Any = NOT_GIVEN,
    attempt: int | None = None,
    escalation: str | None = None,
    task: str | None = None,
    item: int | None = None,
    assignee: str | None = None,
    drop_need: str | None = None,
    on_transition: Hook | None = None,
) -> RunState:
    """Records an answer to the run's escalation. Nothing executes until the next `run`.

    Args:
        store: Where the run is kept.
        run_id: The run to answer.
        choice: `retry`, `approve`, `accept`, `skip` or `abort`.
        note: Recorded, and given to the next attempt as feedback.
        inputs: Merged into the run's inputs.
        output: With `accept`: the output that is to stand. The default is the escalation's.
            With `retry`: the result of an effect of unknown outcome, which did happen.
        attempt: With `accept`: take the output of this attempt instead.
        escalation: The escalation's id. The answer is refused unless that one is open.
        task: Answer for this task of a team, and not for its stage.
        item: Answer for the item of an `each` with this index, counted from 0.
        assignee: With `retry` of a task: who does it now.
        drop_need: With `retry` of a task: a need to do without.
        on_transition: As for `run`.

    Raises:
        RefusedError: The answer does not fit the run, which is untouched.
    """
    answer = Answer(
        choice,
        note=note,
        inputs=inputs,
        output=output,
        attempt=attempt,
        escalation=escalation,
        task=task,
        item=item,
        assignee=assignee,
        drop_need=drop_need,
    )
    checked(answer)
    journal = Journal(store, run_id, hook=on_transition)
    return _record(journal, lambda session: session.answering(answer, read_output_file))


def rollback(
    store: Repository, run_id: str, stage: str, *, note: str = "", on_transition: Hook | None = None
) -> RunState:
    """Reopens a stage and withdraws all later ones. Nothing executes until the next `run`.

    Work with `idempotent=False` that is among them will run again, and a warning is logged.

    Args:
        store: Where the run is kept.
        run_id: The run, which may be done.
        stage: The name of the stage to reopen.
        note: Recorded, and given to that stage as feedback.
        on_transition: As for `run`.
    """
    note_text(note)
    journal = Journal(store, run_id, hook=on_transition)
    return _record(journal, lambda session: session.rolling_back(stage, note), warn=True)


def _record(journal: Journal, request: Callable[[Session], Input], warn: bool = False) -> RunState:
    if not recent.has(journal.store, journal.run_id):
        journal.refresh()  # before the hold, which would leave traces of a run that does not exist
    with journal.hold():
        if not journal.session.exists:
            journal.refresh()  # raises: it has been deleted meanwhile
        journal.commit(lambda: [request(journal.session)])
        state = state_of(journal.run)
        for warning in repeat_warnings(journal.run) if warn else ():
            logger.warning("run %r: %s", journal.run_id, warning)
    journal.announce()
    return state
