"""Which workflows have a live worker. Each worker has a record, and a hold that dies with it."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress

from .._errors import StoreError
from .._log.repository import Repository
from .._views.store import WORKER


class Presence:
    def __init__(self, store: Repository, workflows: Sequence[str]) -> None:
        self._store, self._names = store, json.dumps(workflows)
        self._held: ExitStack | None = None
        self._lost: Future[None] | None = None

    def keep(self) -> None:
        """Announces the worker, again if an outage of the store has cost it its hold."""
        if self._held and not (isinstance(self._lost, Future) and self._lost.done()):
            return
        self.end()
        store, ours = self._store, WORKER + os.urandom(8).hex()
        with ExitStack() as held:
            self._lost = held.enter_context(store.hold(ours))
            for record in store.shared_records():
                if record.startswith(WORKER) and not store.is_held(record):
                    store.update_record(record, lambda _: None)
            store.update_record(ours, lambda _: self._names)
            held.callback(store.update_record, ours, lambda _: None)
            self._held = held.pop_all()

    def end(self) -> None:
        held, self._held = self._held, None
        with suppress(StoreError), held or ExitStack():
            pass
