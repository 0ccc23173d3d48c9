"""Answering a run, rolling it back, and aborting it."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import Any

from .. import _clock as clock
from .._errors import RunBusyError
from .._log.repository import Repository
from .._machine.inputs import Answered, Input
from .._machine.vocabulary import Choice
from .._procedures import naps, run_calls
from .._session.answers import Answer, Answers, checked, note_text
from .._session.session import Session
from .._views.doubts import repeat_warnings
from .._views.state import RunState, state_of
from .._views.transitions import Hook, logger
from . import recent, requests
from .edits import with_edits
from .journal import Journal
from .sending import delivering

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

    An answer is one commit, however many items it names. Items and tasks that have stopped can be
    answered by name while others are at work, and the run's driver goes on with them.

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
    can_ask = requests.can_reach_driver(store, run_id)
    if answer.choice == Choice.ABORT and can_ask:
        return _abort(journal, answer)
    try:
        return _record(journal, lambda session: session.together(_inputs(session, answer)))
    except RunBusyError:
        if not can_ask or (answer.item is None and answer.task is None):
            raise
    return _pass_to_driver(journal, answer)


def rollback(
    store: Repository,
    run_id: str,
    stage: str,
    *,
    item: int | None = None,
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
        item: Redo only the item of its `each` with this index. The others keep their outputs and
            their effects, and the list is not made again.
        note: Recorded, and given to that stage or item as feedback.
        by: Who asks for it. It is recorded.
        on_transition: As for `run`.
    """
    note_text(note)
    journal = Journal(store, run_id, hook=on_transition)
    return _record(journal, lambda s: [s.rolling_back(stage, note, by, item)], warn=True)


def _inputs(session: Session, answer: Answer) -> list[Answered]:
    return [with_edits(session.run, received) for received in session.answering(answer)]


def _record(
    journal: Journal, request: Callable[[Session], Iterable[Input]], warn: bool = False
) -> RunState:
    if not recent.has(journal.store, journal.run_id):
        journal.refresh()  # before the hold, which would leave traces of a run that does not exist
    with ExitStack() as held:
        run_calls(journal.hold_when_free(held))
        if not journal.session.exists:
            journal.refresh()  # raises: it has been deleted meanwhile
        journal.commit(lambda: request(journal.session))
        state = state_of(journal.run)
        for warning in repeat_warnings(journal.run) if warn else ():
            logger.warning("run %r: %s", journal.run_id, warning)
    journal.announce()
    return state


def _pass_to_driver(journal: Journal, answer: Answer) -> RunState:
    """It is tried on our own copy first, since a driver cannot take back half a decision."""
    store, run_id, session = journal.store, journal.run_id, journal.refresh().session
    request = Answers(_inputs(session, answer), session.run.started, session.run.version)
    session.decide(session.together(request.inputs), clock.now())
    run_calls(delivering(store, run_id, request))
    return state_of(Journal(store, run_id).refresh().run)


def _abort(journal: Journal, answer: Answer) -> RunState:
    """Records the abort, or else has the run's driver do that."""
    store, session = journal.store, journal.session
    with suppress(RunBusyError):
        return _record(journal, lambda session: session.answering(answer))
    run = journal.refresh().run
    session.check(request := session.answering(answer)[0])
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
