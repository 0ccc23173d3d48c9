"""What a store knows beside its runs: which workers are alive, and which services are down."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from attrs import frozen

from .. import _clock as clock
from .._log.repository import Repository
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


@frozen
class StoreView:
    """Get one from `view(store)`. Each attribute asks the store anew."""

    _store: Repository

    @property
    def workers(self) -> set[str]:
        """The names of the workflows that live workers drive."""
        records = self._records(WORKER)
        live = (names for token, names in records if self._store.is_held(WORKER + token))
        return {name for names in live for name in json.loads(names)}

    @property
    def outages(self) -> list[Outage]:
        """The services that are down, oldest first, less those that nobody has needed lately."""
        found = []
        for name, text in self._records(RECORD):
            if (health := Health.read(text)).since is not None:
                next_try, waiting = health.opens_at(), len(self._store.select_runs(service=name))
                is_fresh = clock.now() - max(health.last_at, next_try) <= STALE
                is_lasting = health.witnesses and health.last_at - health.since > _LASTING
                if (health.down or is_lasting) and (waiting or is_fresh):
                    found.append(Outage(name, health.since, next_try, waiting))
        return sorted(found, key=lambda outage: outage.since)

    def _records(self, prefix: str) -> Iterator[tuple[str, str]]:
        for name, text in self._store.shared_records().items():
            if name.startswith(prefix):
                yield name.removeprefix(prefix), text
