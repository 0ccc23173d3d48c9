"""Answering a run, rolling it back, and aborting it."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from .._errors import RunBusyError
from .._log.repository import Repository
from .._machine.inputs import Input
from .._machine.vocabulary import Choice, Status
from .._session.answers import NOT_GIVEN, Answer, checked, note_text
from .._session.session import Session
from .._views.state import RunState, repeat_warnings, state_of
from .._views.transitions import Hook, logger
from . import aborts, recent
from .edits import with_edits
from .journal import Journal

_PAUSE = 0.05  # seconds between tries for a hold
_MOMENT, _ABORTING = 2.0, 8.0  # how long an answer waits for one, and an abort for its driver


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
    by: str | None = None,
    on_transition: Hook | None = None,
) -> RunState:
    """Records an answer to the run's escalation. A worker or the next `run` goes on from there.

    A run that is at work can be aborted too. Its driver stops the work, which this waits a few
    seconds for. A plain handler that `run` calls in its own thread is left to finish.

    Args:
        store: Where the run is kept.
        run_id: The run to answer.
        choice: `retry`, `approve`, `accept`, `skip` or `abort`. A `retry` starts a new round with
            the tactic `guided`. After a broken gate it runs only that gate again, and a team's
            tasks keep what they have spent.
        note: Recorded, and added to the next attempt's feedback. It replaces the feedback if the
            output has since passed every gate.
        inputs: Merged into the run's inputs.
        output: With `accept`: the output that is to stand. The default is the escalation's.
            With `retry`: the result of an effect of unknown outcome, which did happen.
        attempt: With `accept`: take the output of this attempt instead.
        escalation: The escalation's id. The answer is refused unless that one is open.
        task: Answer for this task of a team, and not for its stage.
        item: Answer for the item of an `each` with this index, counted from 0.
        assignee: With `retry` of a task: who does it now.
        drop_need: With `retry` of a task: a need to do without.
        by: Who answers. It is recorded.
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
        by=by,
    )
    checked(answer)
    journal = Journal(store, run_id, hook=on_transition)
    if answer.choice == Choice.ABORT and aborts.can_ask(store, run_id):
        return _abort(journal, answer)
    return _record(journal, lambda session: with_edits(session.run, session.answering(answer)))


def rollback(
    store: Repository,
    run_id: str,
    stage: str,
    *,
    note: str = "",
    by: str | None = None,
    on_transition: Hook | None = None,
) -> RunState:
    """Reopens a stage and withdraws all later ones. A worker or the next `run` goes on from there.

    Work with `idempotent=False` that is among them will run again, and a warning is logged.

    Args:
        store: Where the run is kept.
        run_id: The run, which may be done.
        stage: The name of the stage to reopen.
        note: Recorded, and given to that stage as feedback.
        by: Who asks for it. It is recorded.
        on_transition: As for `run`.
    """
    note_text(note)
    journal = Journal(store, run_id, hook=on_transition)
    return _record(journal, lambda session: session.rolling_back(stage, note, by), warn=True)


def _record(journal: Journal, request: Callable[[Session], Input], warn: bool = False) -> RunState:
    if not recent.has(journal.store, journal.run_id):
        journal.refresh()  # before the hold, which would leave traces of a run that does not exist
    with _holding(journal):
        if not journal.session.exists:
            journal.refresh()  # raises: it has been deleted meanwhile
        journal.commit(lambda: [request(journal.session)])
        state = state_of(journal.run)
        for warning in repeat_warnings(journal.run) if warn else ():
            logger.warning("run %r: %s", journal.run_id, warning)
    journal.announce()
    return state


def _holding(journal: Journal) -> ExitStack:
    """A run that rests is held only for a moment, as when a notification is recorded."""
    held, deadline = ExitStack(), time.monotonic() + _MOMENT
    while True:
        try:
            held.enter_context(journal.hold())
        except RunBusyError:
            if time.monotonic() > deadline or journal.refresh().run.status is Status.RUNNING:
                raise
            time.sleep(_PAUSE)
        else:
            return held


def _abort(journal: Journal, answer: Answer) -> RunState:
    """Records the abort, or else has the run's driver do that."""
    store, session = journal.store, journal.session
    with suppress(RunBusyError):
        return _record(journal, lambda session: session.answering(answer))
    run = journal.refresh().run
    session.check(request := session.answering(answer))
    aborts.ask(store, run, request)
    deadline = time.monotonic() + _ABORTING
    while True:
        is_held = store.is_held(journal.run_id)
        stage = journal.refresh().run.current
        if (stage and (stage.aborted or stage.aborting)) or time.monotonic() > deadline:
            return state_of(journal.run)
        if not is_held:  # its driver has left, or died, without seeing the request
            aborts.withdraw(store, journal.run_id)
            return _abort(journal, answer)
        time.sleep(_PAUSE)
