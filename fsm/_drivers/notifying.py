"""Notifying a workflow's channels of an escalation, at least once.

The log says which have been notified. The run is not held meanwhile, so it can be answered at once.
"""

from contextlib import ExitStack
from functools import partial

from attrs import evolve

from .. import _classify, _clock as clock
from .._define.attempt import Attempt
from .._define.declaring import Channel, is_async
from .._define.workflow import Workflow
from .._errors import Error, RefusedError, RunBusyError
from .._log.repository import Repository
from .._machine.activity import notice_due, round_due
from .._machine.inputs import Told
from .._machine.state import Run, event_of
from .._procedures import Do, Nap, Procedure
from .._session.interpret import Overdue
from .._views.escalation import Escalation, escalation_of
from .._views.notice import Via
from .._views.transitions import logger
from .executor import call
from .journal import Journal
from .requests import hold_for

TIMEOUT = 30.0  # seconds for one call of a channel
_PAUSES = 0.5, 2.0  # between tries


def notifying(journal: Journal) -> Procedure | None:
    """What sends the notifications that may be due. It raises nothing: what fails stays due."""
    if not journal.session.exists or notice_due(journal.run) is None:
        return None
    return _notify_and_record(journal.session.workflow, journal.store, journal.run_id)


def _notify_and_record(workflow: Workflow, store: Repository, run_id: str) -> Procedure:
    journal, held = Journal(store, run_id), ExitStack()
    one_sender = hold_for("notifying", run_id)
    try:
        yield journal.block(lambda: held.enter_context(store.hold(one_sender)))
        run = (yield journal.block(journal.refresh)).run
        via = Via(options=("--store", store.public_location)) if store.public_location else None
        if _is_owed(run) and (sent := (yield Do(partial(notify, workflow, run, via)))):
            yield from journal.hold_when_free(held)
            yield journal.block(lambda: journal.commit(lambda: [sent] * journal.session.exists))
    except (RunBusyError, RefusedError):
        pass  # another process is notifying, or the run has been answered
    except Error as error:
        logger.warning("could not record who was told of run %r: %s", run_id, error)
    finally:
        yield journal.block(held.close)


def _is_owed(run: Run) -> bool:
    """A channel that failed is tried again by any driver, even before a worker would."""
    due = notice_due(run)
    return due is not None and (
        due <= clock.now() or bool(run.notification and run.notification.failed)
    )


async def notify(workflow: Workflow, run: Run, via: Via | None) -> Told | None:
    """Calls the channels that are owed it, and says which failed."""
    import asyncio

    if not (escalation := escalation_of(run)):
        return None
    for_all = (due := round_due(run)) is not None and due <= max(clock.now(), run.updated)
    is_reminder = for_all and run.notification and run.notification.escalation == escalation.id
    waited = clock.now() - run.events[event_of(escalation.id) - 1].at if is_reminder else 0.0
    escalation = evolve(escalation, via=via, waited=waited)
    earlier = run.notification.failed if run.notification and not for_all else ()
    owed = [n for n in range(len(workflow.notify)) if n in earlier or not earlier]
    sent = await asyncio.gather(*(_send(workflow.notify[n], n, escalation) for n in owed))
    return Told(
        escalation.id, tuple(n for n, ok in zip(owed, sent, strict=True) if not ok), bool(earlier)
    )


async def _send(channel: Channel, number: int, escalation: Escalation) -> bool:
    async def awaited(_: Attempt) -> object:
        return await channel(escalation)  # type: ignore[misc]

    handler = awaited if is_async(channel) else lambda _: channel(escalation)
    for pause in *_PAUSES, None:
        result = await call(handler, Attempt(stage="notify", timeout=TIMEOUT)).awaiting()
        if not isinstance(result, BaseException):
            return True
        if isinstance(result, Overdue):
            result = TimeoutError(f"no answer within {TIMEOUT:g} s")
            break
        if pause:
            await Nap(clock.current.time_to((now := clock.now()) + pause, now)).awaiting()
    why = _classify.clean(f"{type(result).__name__}: {result}")
    logger.warning(
        "notify channel %d was not told of run %r: %s", number + 1, escalation.run_id, why
    )
    return False
