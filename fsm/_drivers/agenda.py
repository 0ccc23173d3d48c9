"""Which runs a worker should take now, from the store's index. It reads no log."""

import math
import time
from collections.abc import Callable, Iterator, Sequence, Set
from itertools import islice
from typing import NamedTuple

from attrs import Factory, define

from .. import _clock as clock
from .._log.repository import Repository, RunSummary
from .._machine.vocabulary import Activity
from .._services.health import Caller, Health
from .._services.queue import BRIEFLY, RECORD, end_dead_permits

_SWEEP = 1.0  # seconds between looks for what dead processes have left
_SURVEY = 60.0  # and for services that runs wait for, but that have no record
_EVER = 1e18
_UNTRIED = Caller(untried=True)


class Found(NamedTuple):
    runs: list[RunSummary]
    next_at: float = math.inf  # when more falls due
    is_at_work: bool = False  # some driver is
    is_waiting: bool = False


class _Delay(NamedTuple):
    """A run is left alone until then, or until somebody else writes to it."""

    version: int
    until: float
    errors: int = 0  # in a row


@define
class Offers:
    """How far the runs that wait for a service have been offered the probes of untried work.

    The index does not say whether a run has any, so each gets one offer after each write to it.
    """

    updated: float = 0.0
    made: set[tuple[str, int]] = Factory(set)  # the runs updated at just that time, and versions
    latest: tuple[str, int] = ("", 0)  # the run, and how many permits had been issued

    def add(self, run: RunSummary, health: Health) -> None:
        self.made = self.made if run.updated == self.updated else set()
        self.made.add((run.run_id, run.version))
        self.updated, self.latest = run.updated, (run.run_id, health.issued)

    def is_open(self, health: Health, ours: Set[str]) -> bool:
        """Whether the latest is still to be taken up."""
        return self.latest[0] in ours and self.latest[1] == health.issued


@define
class Agenda:
    store: Repository
    workflows: tuple[str, ...]
    is_elsewhere: Callable[[RunSummary], bool]  # and so is left to another worker for now
    _delays: dict[str, _Delay] = Factory(dict)
    _services: set[str] = Factory(set)
    _offers: dict[str, Offers] = Factory(dict)  # by service
    _swept: float = -math.inf
    _surveyed: float = -math.inf

    def look(self, slots: int, ours: Set[str]) -> Found:
        """Up to `slots` runs that are not `ours` already. Those begun go before new ones."""
        now, sweeps = clock.now(), time.monotonic() > self._swept + _SWEEP
        for_one = len(ours) + len(self._delays) + 1  # rows that are sure to include a free run
        limit = slots + for_one

        def select(**filters: object) -> list[RunSummary]:
            runs = self.store.select_runs(workflow=self.workflows, **filters)
            return [r for r in runs if r.run_id not in ours and self._delayed_until(r) < math.inf]

        working = select(activity=(Activity.WORKING,))
        timed = select(due=_EVER, limit=for_one)
        if timed and (timed[-1].wakes_at or 0) <= now:
            timed = select(due=_EVER, limit=limit)
        ready = select(activity=(Activity.READY,), limit=limit)
        due = [run for run in timed if (run.wakes_at or 0) <= now]
        ours_to_wake = [run for run in due if not self.is_elsewhere(run)]
        times = [run.wakes_at or 0 for run in timed]
        probes: list[RunSummary] = []
        called: list[RunSummary] = []
        for service, health in self._healths(sweeps):
            if not (waiting := select(service=service, limit=limit)):
                continue
            times += [] if health.is_probed(now) else [health.opens_at()]
            offers = self._offers.setdefault(service, Offers())
            if health.down and not (
                health.is_probed(now, _UNTRIED) or offers.is_open(health, ours)
            ):
                later = select(
                    service=service, since=offers.updated, limit=limit + len(offers.made)
                )
                later = [run for run in later if (run.run_id, run.version) not in offers.made]
                times += [health.opens_at(_UNTRIED)] if later else []
                is_due = len(probes) < slots and health.opens_at(_UNTRIED) <= now
                if is_due and (first := self._free(later, now, health.room(now))):
                    offers.add(first[0], health)
                    probes += first
                    continue
            called += self._free(waiting, now, _permits_soon(health, now))
        candidates = [*probes, *(working if sweeps else ()), *ours_to_wake, *called, *ready]
        self._swept = time.monotonic() if sweeps else self._swept
        times += (self._delayed_until(run) for run in (*timed, *ready, *working))
        return Found(
            self._free(candidates, now, slots),
            min((at for at in times if at > now), default=math.inf),
            bool(working),
            bool(ready or due or (timed and select(activity=(Activity.WAITING,), limit=for_one))),
        )

    def _free(self, runs: Sequence[RunSummary], now: float, count: int) -> list[RunSummary]:
        distinct = {run.run_id: run for run in runs if self._delayed_until(run) <= now}.values()
        return list(islice((run for run in distinct if not self.store.is_held(run.run_id)), count))

    def put_off(self, run_id: str, version: int, seconds: float, errors: int = 0) -> None:
        """A delay is kept past its end for its count of errors, and longer the more there were."""
        now = clock.now()
        kept = {id: d for id, d in self._delays.items() if d.until > now - d.errors * 600}
        self._delays = kept | {run_id: _Delay(version, now + seconds, errors)}

    def take_up(self, run_id: str) -> int:
        """Ends the run's delay. Gives how many errors in a row it has had."""
        delay = self._delays.pop(run_id, None)
        return delay.errors if delay else 0

    def _delayed_until(self, run: RunSummary) -> float:
        delay = self._delays.get(run.run_id)
        return delay.until if delay and delay.version == run.version else 0.0

    def _healths(self, sweeps: bool) -> Iterator[tuple[str, Health]]:
        if time.monotonic() > self._surveyed + _SURVEY:
            waiting = self.store.select_runs(activity=(Activity.WAITING,), workflow=self.workflows)
            self._services = {run.service for run in waiting if run.service}
            self._surveyed = time.monotonic()
        records = self.store.shared_records()
        recorded = {name.removeprefix(RECORD) for name in records if name.startswith(RECORD)}
        for service in recorded | self._services:
            health = Health.read(records.get(RECORD + service))
            if sweeps and health.max_parallel:
                end_dead_permits(self.store, service, health)
            yield service, health


def _permits_soon(health: Health, now: float) -> int:
    if health.down:
        return health.room(now) if health.opens_at() <= now else 0
    spare = now + BRIEFLY / 2 - max(health.next_at, now)
    return min(health.room(now), 0 if spare < 0 else 1 + int(spare / max(health.gap, 0.001)))
