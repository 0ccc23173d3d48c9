"""The services that a store's users have found to be down."""

from typing import NamedTuple

from .. import _clock as clock
from .._log.repository import Repository
from .._services.health import STALE, Health
from .._services.queue import RECORD

# A run that is the only witness waits by itself, and the service is not marked as down.
_LASTING = 30.0  # seconds of such failures, with nobody served


class Outage(NamedTuple):
    """`since` and `next_try` are Unix times."""

    service: str
    since: float
    next_try: float
    waiting: int  # runs


def outages(store: Repository) -> list[Outage]:
    """The services that are down, oldest first, less those that nobody has needed lately."""
    found = []
    for record, text in store.shared_records().items():
        if record.startswith(RECORD) and (health := Health.read(text)).since is not None:
            name, next_try = record.removeprefix(RECORD), health.opens_at()
            waiting = len(store.select_runs(service=name))
            is_fresh = clock.now() - max(health.last_at, next_try) <= STALE
            is_lasting = health.witnesses and health.last_at - health.since > _LASTING
            if (health.down or is_lasting) and (waiting or is_fresh):
                found.append(Outage(name, health.since, next_try, waiting))
    return sorted(found, key=lambda outage: outage.since)
