"""Which workflows have a live worker. Each worker has a record, and a hold that dies with it."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress

from .._errors import StoreError
from .._log.repository import Repository

RECORD = "worker "  # and a token


def workers_of(store: Repository) -> set[str]:
    """The names of the workflows that live workers drive."""
    live = (names for record, names in _records(store) if store.is_held(record))
    return {name for names in live for name in json.loads(names)}


def _records(store: Repository) -> Iterator[tuple[str, str]]:
    return (item for item in store.shared_records().items() if item[0].startswith(RECORD))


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
        store, ours = self._store, RECORD + os.urandom(8).hex()
        with ExitStack() as held:
            self._lost = held.enter_context(store.hold(ours))
            for record, _ in _records(store):
                if not store.is_held(record):
                    store.update_record(record, lambda _: None)
            store.update_record(ours, lambda _: self._names)
            held.callback(store.update_record, ours, lambda _: None)
            self._held = held.pop_all()

    def end(self) -> None:
        held, self._held = self._held, None
        with suppress(StoreError), held or ExitStack():
            pass
