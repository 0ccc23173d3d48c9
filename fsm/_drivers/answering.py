"""Answering a run, rolling it back, and aborting it."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from .._errors import RunBusyError
from .._log.repository import Repository
from .._machine.inputs import Input
from .._machine.vocabulary import Choice
from .._procedures import naps, run_calls
from .._session.answers import Answer, checked, note_text
from .._session.session import Session
from .._views.doubts import repeat_warnings
from .._views.state import RunState, state_of
from .._views.transitions import Hook, logger
from . import recent, requests
from .edits import with_edits
from .journal import Journal

_ABORTING = 8.0  # seconds that an abort waits for the run's driver


def resolve(
    store: Repository,
    run_id: str,
    choice: Choice | str,
    *,
    on_transition: Hook | None = None,
    **details: Any,
) -> RunState:
    """Records an answer to the run's escalation. A worker or the next `run` goes on from there.

    A run that is at work can be aborted too. Its driver stops the work, which this waits a few
    seconds for. A plain handler that `run` calls in its own thread is left to finish.

    Args:
        store: Where the run is kept.
        run_id: The run to answer.
        choice: `retry`, `approve`, `deny`, `accept`, `skip` or `abort`.
        details: The other fields of `fsm.core.Answer`, such as `note`, `output` or `item`.
        on_transition: As for `run`.

    Raises:
        RefusedError: The answer does not fit the run, which is untouched.
    """
    checked(answer := Answer(choice, **details))
    journal = Journal(store, run_id, hook=on_transition)
    if answer.choice == Choice.ABORT and requests.can_abort(store, run_id):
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
    with ExitStack() as held:
        run_calls(journal.hold_when_free(held))
        if not journal.session.exists:
            journal.refresh()  # raises: it has been deleted meanwhile
        journal.commit(lambda: [request(journal.session)])
        state = state_of(journal.run)
        for warning in repeat_warnings(journal.run) if warn else ():
            logger.warning("run %r: %s", journal.run_id, warning)
    journal.announce()
    return state


def _abort(journal: Journal, answer: Answer) -> RunState:
    """Records the abort, or else has the run's driver do that."""
    store, session = journal.store, journal.session
    with suppress(RunBusyError):
        return _record(journal, lambda session: session.answering(answer))
    run = journal.refresh().run
    session.check(request := session.answering(answer))
    requests.abort(store, run, request)
    for nap in naps(_ABORTING):
        is_held = store.is_held(journal.run_id)
        stage = journal.refresh().run.current
        if stage and (stage.aborted or stage.aborting):
            break
        if not is_held:  # its driver has left, or died, without seeing the request
            requests.withdraw_abort(store, journal.run_id)
            return _abort(journal, answer)
        nap.blocking()
    return state_of(journal.run)
