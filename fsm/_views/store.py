"""What a store's shared records say: who is alive, what is down, and what a part waits for."""

import json
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .. import _clock as clock
from .._log.repository import Repository
from .._machine.inputs import Delayed
from .._machine.state import Unit
from .._machine.waiting import in_words
from .._services.health import STALE, Health
from .._services.queue import RECORD

WORKER = "worker "  # and a token: the name of a worker's record, and of the hold that dies with it
# A service that only one run has seen fail is not marked as down. It is shown once that lasts.
_LASTING = 30.0  # seconds of such failures, with nobody served


class Outage(NamedTuple):
    """`since` and `next_try` are Unix times."""

    service: str
    since: float
    next_try: float
    waiting: int  # runs


class Wait(NamedTuple):
    """A part waits until `until`, a Unix time, if there is a limit. By default it waits to retry.

    If it waits for a `service`, that has been failing since `failing_since`, or else is only busy.
    If a `call` of its work waits, that is in words, and `topics` are those that lack a message.
    """

    until: float | None
    service: str | None = None
    failing_since: float | None = None
    is_down: bool = False
    call: str | None = None
    topics: tuple[str, ...] = ()


def workers_in(store: Repository) -> set[str]:
    live = (names for token, names in _records(store, WORKER) if store.is_held(WORKER + token))
    return {name for names in live for name in json.loads(names)}


def outages_in(store: Repository) -> list[Outage]:
    found = []
    for name, text in _records(store, RECORD):
        if (health := Health.read(text)).since is not None:
            next_try, waiting = health.opens_at(), len(store.select_runs(service=name))
            is_fresh = clock.now() - max(health.last_at, next_try) <= STALE
            is_lasting = health.witnesses and health.last_at - health.since > _LASTING
            if (health.down or is_lasting) and (waiting or is_fresh):
                found.append(Outage(name, health.since, next_try, waiting))
    return sorted(found, key=lambda outage: outage.since)


def wait_of(unit: Unit, records: Mapping[str, str]) -> Wait | None:
    if not (action := unit.action):
        return None
    latest = unit.run.root.events[unit.changed - 1]
    if isinstance(delay := latest.input, Delayed) and delay.action == action.id:
        health = Health.read(records.get(RECORD + delay.service))
        return Wait(delay.until, delay.service, health.since or latest.at, health.down)
    if unit.waits:
        topics = tuple(wait.topic for wait in unit.waits if wait.topic)
        if any(unit.run.root.inbox.get(topic) for topic in topics):
            return Wait(None, call="a driver, since its message has come")
        return Wait(action.until, call=in_words(unit.waits), topics=topics)
    if not (action.until and unit.held):
        return Wait(action.until) if action.until else None
    health = Health.read(records.get(RECORD + unit.held.service.name))
    until = max(health.opens_at() if action.gate else action.until, clock.now())
    return Wait(until, unit.held.service.name, health.since, health.down)


def _records(store: Repository, prefix: str) -> Iterator[tuple[str, str]]:
    for name, text in store.shared_records().items():
        if name.startswith(prefix):
            yield name.removeprefix(prefix), text
