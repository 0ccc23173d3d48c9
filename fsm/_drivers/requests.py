"""Asking a run's driver to record an abort, an answer or a message: only it may write the log.

A request is a record in the store. A process reads the records a few times a second, however many
runs it drives.
"""

import json
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any, Self

from attrs import Factory, define

from .._errors import RefusedError
from .._log.format import read_input, write_input
from .._log.repository import Repository
from .._machine.inputs import Input, Sent
from .._machine.state import Run
from .._procedures import Nap, ring, start_thread
from .._runtime import runtime_of
from .._session.answers import Answers

_ABORT = "abort "  # and the run's id
_REQUEST = "request "  # and a token, a space and the run's id
EVERY = 0.2  # seconds

Request = Sent | Answers
Take = Callable[[Request], None]


def hold_for(purpose: str, run_id: str) -> str:
    """The name of a hold that goes with a run. It is short, however long the run's id."""
    return f"{purpose} {sha256(run_id.encode()).hexdigest()[:32]}"


def sending(run_id: str) -> str:
    """A hold that a sender has while it holds the run, so that a driver knows to wait for it."""
    return hold_for("sending", run_id)


def can_reach_driver(store: Repository, run_id: str) -> bool:
    """A store that keeps its records in memory has no way to reach another process."""
    is_ours = run_id in _poller(store).watches
    return is_ours or type(store).update_record is not Repository.update_record


# --- Aborts


def abort(store: Repository, run: Run, answer: Input) -> None:
    text = json.dumps({"started": run.started, "answer": write_input(answer)})
    store.update_record(_ABORT + run.run_id, lambda _: text)
    _poller(store).poll(store)


def withdraw_abort(store: Repository, run_id: str) -> None:
    store.update_record(_ABORT + run_id, lambda _: None)


# --- Messages and answers


def post(store: Repository, run_id: str, request: Request) -> str:
    """Gives the record's name. Those of one run sort by time."""
    name = f"{_REQUEST}{time.time_ns():020}{os.urandom(4).hex()} {run_id}"
    store.update_record(name, lambda _: json.dumps(_written(request)))
    ring(_poller(store).alarm)
    return name


def is_done(store: Repository, name: str) -> bool:
    """Whether the request is in the log. Raises `RefusedError` if it has been refused."""
    request = json.loads(store.shared_records().get(name, "{}"))
    if "refused" in request:
        raise RefusedError(request["refused"])
    return not request


def take_requests(
    store: Repository, run_id: str, take: Take, records: Mapping[str, str] | None = None
) -> None:
    records = store.shared_records() if records is None else records
    for name in sorted(name for name in records if _addressee(name) == run_id):
        if "refused" not in (request := json.loads(records[name])):
            try:
                take(_read(request))
                store.update_record(name, lambda _: None)
            except RefusedError as refusal:
                store.update_record(name, partial(_refusing, str(refusal)))


def _written(request: Request) -> dict[str, Any]:
    if isinstance(request, Sent):
        return write_input(request)
    inputs = list(map(write_input, request.inputs))
    return {"inputs": inputs, "started": request.started, "version": request.version}


def _read(data: dict[str, Any]) -> Any:
    if "type" in data:
        return read_input(data)
    inputs: list[Any] = list(map(read_input, data["inputs"]))
    return Answers(inputs, data["started"], data["version"])


def _refusing(why: str, request: str | None) -> str | None:
    return request and json.dumps({"refused": why})


def _addressee(name: str) -> str | None:
    return name.split(" ", 2)[2] if name.startswith(_REQUEST) else None


def ring_workers(store: Repository) -> None:
    """This process's workers need not wait for their next look at the store."""
    for wake in list(_poller(store).workers):
        wake()


def workers_to_ring(store: Repository) -> set[Callable[[], None]]:
    return _poller(store).workers


# --- The driver's side


@define(eq=False)
class Watch:
    """Passes a run's requests to its driver. `alarm` wakes the driver to look at them."""

    store: Repository
    run_id: str
    take: Take  # records a request, from any thread
    alarm: Future[None] = Factory(Future)
    abort: str | None = None

    def __enter__(self) -> Self:
        with runtime_of(self.store).lock:
            (poller := _poller(self.store)).watches[self.run_id] = self
            if not poller.has_thread:
                poller.has_thread = True
                start_thread("requests", partial(poller.keep_polling, self.store))
        return self

    def __exit__(self, *_: object) -> None:
        _poller(self.store).watches.pop(self.run_id, None)

    def ring(self, *_: object) -> None:
        ring(self.alarm)

    def read(self, records: Mapping[str, str]) -> None:
        self.abort = records.get(_ABORT + self.run_id)
        take_requests(self.store, self.run_id, self.take, records)

    def abort_of(self, run: Run) -> Input | None:
        """The abort that was asked for, unless it was meant for an earlier run with this id."""
        request = json.loads(self.abort or "{}")
        return read_input(request["answer"]) if request.get("started") == run.started else None


@define
class _Poller:
    watches: dict[str, Watch] = Factory(dict)  # by run
    workers: set[Callable[[], None]] = Factory(set)
    alarm: Future[None] = Factory(Future)
    has_thread: bool = False

    def poll(self, store: Repository) -> bool:
        """Gives whether there was a request. A driver hears of store trouble at its next commit.

        No error may end the polling, or keep it from the other runs: each store has its own.
        """
        try:
            records = store.shared_records()
        except Exception:
            return False
        aborted = (name.removeprefix(_ABORT) for name in records if name.startswith(_ABORT))
        addressed = {id for id in map(_addressee, records) if id and id in self.watches}
        for watch in filter(None, map(self.watches.get, {*aborted, *addressed})):
            with suppress(Exception):  # its driver may also have just left
                watch.read(records)
            watch.ring()
        return bool(addressed)

    def keep_polling(self, store: Repository) -> None:
        gap = EVERY
        while True:
            Nap(gap, self.alarm).blocking()
            self.alarm = Future()
            with runtime_of(store).lock:
                if not self.watches:
                    self.has_thread = False
                    return
            gap = EVERY / 16 if self.poll(store) else min(2 * gap, EVERY)


def _poller(store: Repository) -> _Poller:
    return runtime_of(store).part(_Poller)
