"""Starting, running and loading a run."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .._define.workflow import Workflow, check_workflow
from .._errors import ConflictError
from .._log.repository import Repository
from .._procedures import Either, Procedure, arun_calls, run_calls
from .._views.finding import observed
from .._views.state import RunState
from .._views.transitions import Hook
from .driver import Driver
from .journal import Journal
from .termination import running_loop, sigterm_exits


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

    A failing stage raises nothing: the returned state says what happened. In the main thread,
    SIGTERM becomes `SystemExit(143)`, unless the program has its own handler. A `CancelledError`
    from a handler that nobody cancelled is raised from here, and counts as a crash.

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
    journal = _journal(workflow, store, run_id, context, on_transition)
    state: RunState = run_calls(drive(journal, inputs))
    return state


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
    journal = _journal(workflow, store, run_id, context, on_transition)
    state: RunState = await arun_calls(drive(journal, inputs))
    return state


def drive(journal: Journal, inputs: Any) -> Procedure:
    with sigterm_exits((yield Either(lambda: None, running_loop))):
        return (yield from Driver(journal).drive(inputs))


def _journal(
    workflow: Workflow, store: Repository, run_id: str | None, context: Any, hook: Hook | None
) -> Journal:
    check_workflow(workflow, runnable=True)
    return Journal(store, run_id_or_new(run_id), workflow, context=context, hook=hook)


def start(
    workflow: Workflow,
    store: Repository,
    *,
    run_id: str | None = None,
    inputs: Mapping[str, Any] | None = None,
) -> str:
    """Records a run for a `Worker` or a later `run` to drive, and returns its id.

    The arguments are those of `run`. If the run exists with these inputs, nothing changes.
    """
    journal = _journal(workflow, store, run_id, None, None)
    session = journal.session
    with suppress(ConflictError):
        journal.commit(lambda: session.opening(inputs, paused=True))
        return journal.run_id
    journal.refresh().session.opening(inputs)  # raises if the run that exists does not fit
    return journal.run_id


def load(store: Repository, run_id: str) -> RunState:
    """The run `run_id` as its log in `store` has it. Needs no workflow, and none of your code."""
    return observed(store, run_id)[1]
