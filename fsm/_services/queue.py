"""The queue for a service's permits. Of those who wait in a process, only the first polls."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from typing import TypeVar

from attrs import Factory, define

from .. import _clock as clock
from .._errors import StoreError
from .._log.repository import Repository
from .._machine.service import Service
from .._procedures import Block, Nap, Procedure, is_on_a_loop, ring
from .._runtime import runtime_of
from .health import Caller, Health, Permit

_T = TypeVar("_T")

RECORD = "service "  # and its name
BRIEFLY = 1.0  # seconds that an open action waits for a permit, before the wait is recorded
_BUSY_POLL, _DOWN_POLL = 0.1, 1.0  # seconds between looks at what other processes have done


def health_of(store: Repository, service: str) -> Health:
    return Health.read(store.shared_records().get(RECORD + service))


def amend(store: Repository, service: str, change: Callable[[Health], _T]) -> _T:
    results = []

    def amended(text: str | None) -> str:
        results.append(change(health := Health.read(text)))
        return health.write()

    store.update_record(RECORD + service, amended)
    return results[-1]


def end_dead_permits(store: Repository, service: str, health: Health) -> None:
    """A permit under `max_parallel` has a hold, which dies with its process."""
    tokens = (token for _, token in health.under_way.values() if token)
    if dead := [token for token in tokens if not store.is_held(token)]:
        amend(store, service, lambda health: health.forget(dead))


@define
class _Queue:
    waiters: dict["Waiter", None] = Factory(dict)
    is_failing: bool = False  # the service, when it was last looked at

    def first(self) -> "Waiter | None":
        """In the order of arrival, except that untried work goes first to a failing service."""
        untried = (waiter for waiter in self.waiters if waiter.caller.untried)
        return (next(untried, None) if self.is_failing else None) or next(iter(self.waiters), None)


@define
class _Queues:
    by_service: dict[str, _Queue] = Factory(dict)


@define(eq=False)
class Waiter:
    """One request that waits for a permit, and then holds it."""

    store: Repository
    service: Service
    caller: Caller
    permit: Permit | None = None
    _alarm: Future[None] | None = None
    _hold: ExitStack | None = None
    _token: str = ""
    _swept: float = 0.0
    _stops_a_loop: bool = False  # as a plain step does in an `async` handler

    def wait(
        self,
        until: float | None = None,
        *,
        unless: Callable[[Health], bool] = lambda health: False,
        check: Callable[[], None] = lambda: None,
    ) -> Procedure:
        """Gives whether it has a permit by then. With no deadline, it waits up to 1 s.

        It gives up at once if `unless` says so, or if the service is down and there is a fallback.
        `check` raises once the permit is no longer wanted.
        """
        briefly, until = until is None, clock.now() + BRIEFLY if until is None else until
        # A fake clock moves only when it is waited on, which only the first in the queue does.
        deadline = time.monotonic() + until - clock.now()
        lock, queue = runtime_of(self.store).lock, self._queue
        with lock:
            queue.waiters[self] = None
        try:
            peeked = False
            while True:
                self._alarm = alarm = Future[None]()
                is_first, left = self._is_first(queue), deadline - time.monotonic()
                if not is_first and peeked and left > 0:
                    yield Nap(left, alarm)
                    continue
                check()
                peeked, health = True, (yield Block(partial(self._ask, is_first)))
                if self.permit:
                    return True
                now, caller = clock.now(), self.caller
                opens, is_probed = health.opens_at(caller), health.is_probed(now, caller)
                hopeless = briefly and (opens > until or is_probed)
                goes_round = caller.has_fallback and health.stops(caller)
                if hopeless or goes_round or left <= 0 or now >= until or unless(health):
                    return False
                if queue.is_failing != (health.since is not None):
                    queue.is_failing = health.since is not None
                    self._wake_first()
                elif is_first and opens > now and not is_probed:
                    yield Nap(min(clock.current.time_to(min(opens, until), now), _DOWN_POLL), alarm)
                elif is_first:
                    yield Nap(_BUSY_POLL, alarm)
        finally:
            with lock:
                del queue.waiters[self]
                queue.is_failing &= bool(queue.waiters)
            self._wake_first()

    def leave(self, then: Callable[[Health, Permit], _T]) -> _T | None:
        """Ends the permit, and has `then` say how. A store error must not lose a result."""
        permit, self.permit = self.permit, None

        def end(health: Health) -> _T:
            assert permit
            health.end(permit, clock.now())
            return then(health, permit)

        with suppress(StoreError), self._hold or ExitStack():
            self._hold = None
            try:
                return amend(self.store, self.service.name, end) if permit else None
            finally:
                self._wake_first()
        return None

    def pass_to(self, other: "Waiter") -> None:
        with runtime_of(self.store).lock:
            other.permit, other._hold, self.permit, self._hold = self.permit, self._hold, None, None

    def give_back(self) -> None:
        self.leave(lambda health, permit: None)

    @property
    def is_taken(self) -> bool:
        return bool(self.permit or self._hold)

    @property
    def _queue(self) -> _Queue:
        return (
            runtime_of(self.store).part(_Queues).by_service.setdefault(self.service.name, _Queue())
        )

    def _is_first(self, queue: _Queue) -> bool:
        """A waiter that blocks a loop skips the queue, since those ahead may be on that loop."""
        with runtime_of(self.store).lock:
            return self._stops_a_loop or queue.first() is self

    def _wake_first(self) -> None:
        with runtime_of(self.store).lock:
            if (first := self._queue.first()) and first._alarm:
                ring(first._alarm)

    def _ask(self, is_first: bool) -> Health:
        store, name = self.store, self.service.name
        self._stops_a_loop = is_on_a_loop()
        has_way_round = self.caller.has_way_round
        if not is_first and not ((health := health_of(store, name)).down and has_way_round):
            return health
        if self.service.max_parallel and not self._hold:
            self._hold, self._token = ExitStack(), f"permit {os.urandom(8).hex()}"
            self._hold.enter_context(store.hold(self._token))

        def begin(health: Health) -> tuple[Permit | None, Health]:
            return health.begin(self.service, clock.now(), self._token, self.caller), health

        self.permit, health = amend(store, name, begin)
        if not self.permit and health.max_parallel and time.monotonic() > self._swept + 1:
            self._swept = time.monotonic()
            end_dead_permits(store, name, health)
        return health
