"""Aborting a run that a driver has. Only the driver may write its log, so it is asked to.

The request is a record in the store. A process reads the records about once a second, however many
runs it drives.
"""

import json
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Self

from attrs import Factory, define

from .._errors import StoreError
from .._log.format import read_input, write_input
from .._log.repository import Repository
from .._machine.inputs import Input
from .._machine.state import Run
from .._procedures import Nap, ring
from .._runtime import runtime_of

RECORD = "abort "  # and the run's id
EVERY = 1.0  # seconds


def can_request(store: Repository, run_id: str) -> bool:
    """A store that keeps its records in memory has no way to reach another process."""
    is_ours = run_id in _poller(store).watches
    return is_ours or type(store).update_record is not Repository.update_record


def request(store: Repository, run: Run, answer: Input) -> None:
    text = json.dumps({"started": run.started, "answer": write_input(answer)})
    store.update_record(RECORD + run.run_id, lambda _: text)
    _poller(store).poll(store)


def withdraw(store: Repository, run_id: str) -> None:
    store.update_record(RECORD + run_id, lambda _: None)


@define(eq=False)
class Watch:
    """What can call a driver away from its work. `alarm` ends its wait for that."""

    store: Repository
    run_id: str
    alarm: Future[None] = Factory(Future)
    request: str | None = None

    def __enter__(self) -> Self:
        with runtime_of(self.store).lock:
            if not ((poller := _poller(self.store)).watches or poller.has_thread):
                poller.polled = time.monotonic()  # so that a short run never polls
            poller.watches[self.run_id] = self
        return self

    def __exit__(self, *_: object) -> None:
        _poller(self.store).watches.pop(self.run_id, None)

    def ring(self, *_: object) -> None:
        ring(self.alarm)

    def read(self) -> None:
        self.request = self.store.shared_records().get(RECORD + self.run_id)

    def poll_if_due(self) -> None:
        """For a driver that blocks, between one handler and the next."""
        if time.monotonic() > (poller := _poller(self.store)).polled + EVERY:
            poller.poll(self.store)

    def poll_in_background(self) -> None:
        """For a driver that is about to wait."""
        with runtime_of(self.store).lock:
            if not (poller := _poller(self.store)).has_thread:
                poller.has_thread = True
                keep_polling = partial(poller.keep_polling, self.store)
                threading.Thread(target=keep_polling, name="fsm-aborts", daemon=True).start()

    def answer_for(self, run: Run) -> Input | None:
        """The abort, unless it was meant for an earlier run with this id."""
        request = json.loads(self.request or "{}")
        return read_input(request["answer"]) if request.get("started") == run.started else None


@define
class _Poller:
    watches: dict[str, Watch] = Factory(dict)  # by run
    polled: float = 0.0
    has_thread: bool = False

    def poll(self, store: Repository) -> None:
        self.polled = time.monotonic()
        with suppress(StoreError):  # the drivers hear of that at their next commit
            for name, request in store.shared_records().items():
                if name.startswith(RECORD) and (watch := self.watches.get(name[len(RECORD) :])):
                    watch.request = request
                    watch.ring()

    def keep_polling(self, store: Repository) -> None:
        while True:
            Nap(EVERY).blocking()
            with runtime_of(store).lock:
                if not self.watches:
                    self.has_thread = False
                    return
            self.poll(store)


def _poller(store: Repository) -> _Poller:
    return runtime_of(store).part(_Poller)
