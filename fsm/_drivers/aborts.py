"""Aborting a run that a driver has. Only the driver may write its log, so it is asked to.

The request is a record in the store. A process reads the records about once a second, however many
runs it drives.
"""

import json
import os
import threading
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Self

from attrs import Factory, define

from .._errors import StoreError
from .._locks import ForkSafeLock
from .._log.format import read_input, write_input
from .._log.repository import Repository
from .._machine.inputs import Input
from .._machine.state import Run

RECORD = "abort "  # and the run's id
EVERY = 1.0  # seconds

_lock = ForkSafeLock()
_lookouts: dict[int, "_Lookout"] = {}  # by the store's id, while it has drivers or a thread

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lookouts.clear)


def can_ask(store: Repository, run_id: str) -> bool:
    """A store that keeps its records in memory has no way to reach another process."""
    is_ours = (lookout := _lookouts.get(id(store))) is not None and run_id in lookout.watches
    return is_ours or type(store).update_record is not Repository.update_record


def ask(store: Repository, run: Run, answer: Input) -> None:
    text = json.dumps({"started": run.started, "answer": write_input(answer)})
    store.update_record(RECORD + run.run_id, lambda _: text)
    if lookout := _lookouts.get(id(store)):
        lookout.look()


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
        with _lock:
            if (key := id(self.store)) not in _lookouts:
                _lookouts[key] = _Lookout(self.store)
            _lookouts[key].watches[self.run_id] = self
        return self

    def __exit__(self, *_: object) -> None:
        with _lock:
            if lookout := _lookouts.get(id(self.store)):
                lookout.watches.pop(self.run_id, None)
                if not (lookout.watches or lookout.has_thread):
                    del _lookouts[id(self.store)]

    def ring(self, *_: object) -> None:
        with suppress(InvalidStateError):
            self.alarm.set_result(None)

    def look(self) -> None:
        self.request = self.store.shared_records().get(RECORD + self.run_id)

    def look_if_due(self) -> None:
        """For a driver that blocks, between one handler and the next."""
        lookout = _lookouts.get(id(self.store))
        if lookout and time.monotonic() > lookout.looked + EVERY:
            lookout.look()

    def keep_looking(self) -> None:
        """For a driver that is about to wait."""
        with _lock:
            if (lookout := _lookouts.get(id(self.store))) and not lookout.has_thread:
                lookout.has_thread = True
                threading.Thread(target=lookout.stand, name="fsm-lookout", daemon=True).start()

    def answer_for(self, run: Run) -> Input | None:
        """The abort, unless it was meant for an earlier run with this id."""
        request = json.loads(self.request or "{}")
        return read_input(request["answer"]) if request.get("started") == run.started else None


@define
class _Lookout:
    store: Repository
    watches: dict[str, Watch] = Factory(dict)
    looked: float = Factory(time.monotonic)
    has_thread: bool = False

    def look(self) -> None:
        self.looked = time.monotonic()
        with suppress(StoreError):  # the drivers hear of that at their next commit
            for name, request in self.store.shared_records().items():
                if name.startswith(RECORD) and (watch := self.watches.get(name[len(RECORD) :])):
                    watch.request = request
                    watch.ring()

    def stand(self) -> None:
        while True:
            time.sleep(EVERY)
            with _lock:
                if not self.watches:
                    del _lookouts[id(self.store)]
                    return
            self.look()
