"""Waiting for a turn. Within a process only the first in line asks the store, however many wait."""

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
from .health import Caller, Health, Turn

_T = TypeVar("_T")

RECORD = "service "  # and its name
BRIEFLY = 1.0  # seconds that an open action waits for a turn, before the wait is recorded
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


def end_dead_turns(store: Repository, service: str, health: Health) -> None:
    """A turn under `max_parallel` has a hold, which dies with its process."""
    tokens = (token for _, token in health.under_way.values() if token)
    if dead := [token for token in tokens if not store.is_held(token)]:
        amend(store, service, lambda health: health.forget(dead))


@define
class _Line:
    places: dict["Place", None] = Factory(dict)
    is_failing: bool = False  # the service, when it was last looked at

    def first(self) -> "Place | None":
        """In the order of arrival, except that untried work goes first to a failing service."""
        untried = (place for place in self.places if place.caller.untried)
        return (next(untried, None) if self.is_failing else None) or next(iter(self.places), None)


@define
class _Lines:
    by_service: dict[str, _Line] = Factory(dict)


@define(eq=False)
class Place:
    """One request's place in the line for a service, and then its turn."""

    store: Repository
    service: Service
    caller: Caller
    turn: Turn | None = None
    _nudge: Future[None] | None = None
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
        """Gives whether it has a turn by then. With no time, it waits up to a second.

        It gives up at once if `unless` says so, or if the service is down and there is a fallback.
        `check` raises once the turn is no longer wanted.
        """
        briefly, until = until is None, clock.now() + BRIEFLY if until is None else until
        # A fake clock moves only when it is waited on, and a place behind others never does that.
        deadline = time.monotonic() + until - clock.now()
        lock, line = runtime_of(self.store).lock, self._line
        with lock:
            line.places[self] = None
        try:
            peeked = False
            while True:
                self._nudge = nudge = Future[None]()
                is_first, left = self._is_first(line), deadline - time.monotonic()
                if not is_first and peeked and left > 0:
                    yield Nap(left, nudge)
                    continue
                check()
                peeked, health = True, (yield Block(partial(self._ask, is_first)))
                if self.turn:
                    return True
                now, caller = clock.now(), self.caller
                opens, is_probed = health.opens_at(caller), health.is_probed(now, caller)
                hopeless = briefly and (opens > until or is_probed)
                goes_round = caller.has_fallback and health.stops(caller)
                if hopeless or goes_round or left <= 0 or now >= until or unless(health):
                    return False
                if line.is_failing != (health.since is not None):
                    line.is_failing = health.since is not None
                    self._nudge_first()
                elif is_first and opens > now and not is_probed:
                    yield Nap(min(clock.current.time_to(min(opens, until), now), _DOWN_POLL), nudge)
                elif is_first:
                    yield Nap(_BUSY_POLL, nudge)
        finally:
            with lock:
                del line.places[self]
                line.is_failing &= bool(line.places)
            self._nudge_first()

    def leave(self, then: Callable[[Health, Turn], _T]) -> _T | None:
        """Ends the turn, and has `then` say how. Trouble with the store must not lose a result."""
        turn, self.turn = self.turn, None

        def end(health: Health) -> _T:
            assert turn
            health.end(turn, clock.now())
            return then(health, turn)

        with suppress(StoreError), self._hold or ExitStack():
            self._hold = None
            try:
                return amend(self.store, self.service.name, end) if turn else None
            finally:
                self._nudge_first()
        return None

    def give_back(self) -> None:
        self.leave(lambda health, turn: None)

    @property
    def is_taken(self) -> bool:
        return bool(self.turn or self._hold)

    @property
    def _line(self) -> _Line:
        return runtime_of(self.store).part(_Lines).by_service.setdefault(self.service.name, _Line())

    def _is_first(self, line: _Line) -> bool:
        """Those ahead may be tasks of the loop that this wait stops, and would never move."""
        with runtime_of(self.store).lock:
            return self._stops_a_loop or line.first() is self

    def _nudge_first(self) -> None:
        with runtime_of(self.store).lock:
            if (first := self._line.first()) and first._nudge:
                ring(first._nudge)

    def _ask(self, is_first: bool) -> Health:
        store, name = self.store, self.service.name
        self._stops_a_loop = is_on_a_loop()
        has_way_round = self.caller.has_way_round
        if not is_first and not ((health := health_of(store, name)).down and has_way_round):
            return health
        if self.service.max_parallel and not self._hold:
            self._hold, self._token = ExitStack(), f"turn {os.urandom(8).hex()}"
            self._hold.enter_context(store.hold(self._token))

        def begin(health: Health) -> tuple[Turn | None, Health]:
            return health.begin(self.service, clock.now(), self._token, self.caller), health

        self.turn, health = amend(store, name, begin)
        if not self.turn and health.max_parallel and time.monotonic() > self._swept + 1:
            self._swept = time.monotonic()
            end_dead_turns(store, name, health)
        return health
