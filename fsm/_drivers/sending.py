"""Sending a run a message, or an answer while it is at work. That is done once it is in the log.

Only whoever holds the run may write that. So the sender takes the hold if it is free, and otherwise
leaves a request for the run's driver and waits. The log shows whether it has a request already, so
each is taken once even if the driver dies just after it has written it.
"""

import os
from contextlib import ExitStack
from functools import partial
from typing import Any

from .. import _arguments as check
from .._define import threads
from .._define.attempt import Attempt
from .._define.calls import hashed
from .._define.waits import small_data
from .._errors import RunBusyError
from .._log.repository import Repository
from .._machine.inputs import Sent
from .._machine.state import Owner
from .._procedures import Procedure, arun_calls, naps, run_calls
from . import requests
from .journal import Journal
from .requests import Request

PATIENCE = 30.0  # seconds that a driver has to take a request


def send(store: Repository, run_id: str, topic: str, data: Any, *, id: str | None = None) -> None:
    """Gives a run a message for `fsm.receive`, and returns once that is durable.

    The run may be at work, waiting, stopped for a person, or not yet begun. Inside a stage, the
    message is sent once, however often the handler is called.

    Args:
        store: Where the run is kept.
        run_id: The run to send it to.
        topic: A name. The messages of one topic are received in the order in which they were sent.
        data: JSON data of up to 1 MB.
        id: The message's own. A second one with this id is dropped, so sending can be repeated.

    Raises:
        RunNotFoundError: There is no such run.
        RefusedError: The run has ended, or has 1,000 unread messages.
    """
    run_calls(delivering(store, run_id, message_of(topic, data, id, run_id)))


async def asend(
    store: Repository, run_id: str, topic: str, data: Any, *, id: str | None = None
) -> None:
    """`send`, awaited."""
    await arun_calls(delivering(store, run_id, message_of(topic, data, id, run_id)))


def message_of(topic: str, data: Any, id: str | None, to: str) -> Sent:
    topic, data = check.name(topic, "a topic"), small_data(data, "the message")
    attempt = threads.attempt_for("fsm.send") if id is None else Attempt.current()
    ledger = attempt._ledger if attempt else None
    if ledger and not ledger.is_in_an_effect:
        ledger.check_may_go_on("", limits=False)  # a `finally` also runs when its handler waits
    if id is not None:
        return Sent(topic, data, check.name(id, "a message's id"))
    if not (attempt and ledger):
        return Sent(topic, data, os.urandom(12).hex())
    sender = ledger.run.identity, ledger.run.started, str(attempt.address)
    id = ledger.ids.new(hashed([sender, "send", to, topic, data])[:24])
    if frame := ledger.frame:
        frame.inner.append(id)
    return Sent(topic, data, id)


def delivering(store: Repository, run_id: str, news: Request) -> Procedure:
    journal = Journal(store, run_id, owner=Owner.HOST)
    store, block, request = journal.store, journal.block, ""
    # Before any hold, which would leave traces of a run that does not exist.
    yield block(partial(store.read, run_id, after=2**31 - 1))
    try:
        for nap in naps(PATIENCE):
            if request and (yield block(partial(requests.is_done, store, request))):
                request = ""
                return
            if is_written := (yield block(partial(_write, journal, news))):
                return
            if is_written is not None and not request:
                request = yield block(partial(requests.post, store, run_id, news))
            else:
                yield nap
    finally:
        if request:
            yield block(partial(store.update_record, request, lambda _: None))
    what, advice = "answer", "look at the run,"
    if isinstance(news, Sent):
        what, advice = "message", f"send it again, with id={news.id!r}"
    raise RunBusyError(
        f"the driver of run {run_id!r} has not taken the {what} in {PATIENCE:g} s: {advice} in "
        "case it still does"
    )


def _write(journal: Journal, news: Request) -> bool | None:
    """Gives whether it could, or `None` if another sender has the run for a moment."""
    with ExitStack() as held:
        try:
            held.enter_context(journal.store.hold(requests.sending(journal.run_id)))
        except RunBusyError:
            return None
        try:
            held.enter_context(journal.hold())
        except RunBusyError:
            return False
        requests.take_requests(journal.store, journal.run_id, journal.take)
        journal.take(news)
    requests.ring_workers(journal.store)
    return True
