"""How one session uses the services of a store."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from attrs import Factory, define, evolve

from .._classify import ErrorRule
from .._errors import StoreError
from .._log.repository import Repository
from .._machine.address import Address
from .._machine.inputs import Failed, Report
from .._machine.service import Holdup, Service
from .._machine.services import service_of
from .._machine.state import Unit
from .health import Health, Permit, Streak
from .permits import Permits, caller_of, is_500, is_evidence, judge
from .queue import Waiter, amend

Judge = Callable[[Unit, str, Report, float], Report]
_Hear = Callable[[Health], Holdup | None]


@define
class Services:
    store: Repository
    waiters: dict[Address, Waiter] = Factory(dict)  # from a wait, for what follows it

    def permits(self, unit: Unit, request: str, rules: Sequence[ErrorRule]) -> Permits:
        permits = Permits(self.store, unit, request, rules)
        if self.waiters and (waiter := self.waiters.pop(unit.address, None)):
            permits.spare[waiter.service.name] = waiter
        return permits

    def enqueue(self, unit: Unit, service: Service) -> Waiter:
        waiter = Waiter(self.store, service, caller_of(unit, service))
        return self.waiters.setdefault(unit.address, waiter)

    def give_back(self, *, but_for: Iterable[Unit] = ()) -> None:
        """Frees the permits that were waited for, and that no execution has taken."""
        kept = {unit.address for unit in but_for}
        for key in self.waiters.keys() - kept:
            self.waiters.pop(key).leave(Health.take_back)

    def judge(self, unit: Unit, request: str, report: Report, now: float) -> Report:
        """For work that a host did by itself, without a permit."""
        try:
            return _judged(unit, request, report, now, partial(amend, self.store))
        except StoreError:
            return report


def judge_alone(unit: Unit, request: str, report: Report, now: float) -> Report:
    """With no store, only this run's own failures can show an outage."""
    health = Health(since=unit.held.since if unit.held else None)
    if unit.held and unit.history and all(is_500(s.reason, s.rule) for s in unit.history):
        health.issued, health.confirmed_at = 1, unit.held.since
        health.streaks[request] = Streak(1, unit.held.since)
    return _judged(unit, request, report, now, lambda _, hear: hear(health))


def _judged(
    unit: Unit, request: str, report: Report, now: float, ask: Callable[[str, _Hear], Holdup | None]
) -> Report:
    if (service := service_of(unit)) is None or not is_evidence(report):
        return report
    failure = report.failure if isinstance(report, Failed) else None

    def hear(health: Health) -> Holdup | None:
        health.issued += 1
        return judge(unit, service, request, failure, now, health, Permit(health.issued, ""))

    holdup = ask(service.name, hear)
    return evolve(report, holdup=holdup) if isinstance(report, Failed) else report
