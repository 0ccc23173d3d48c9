"""The turns of one execution: its handler's own, and those of the steps within it."""

import math
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial

from attrs import Factory, define, evolve

from .. import _classify, _clock as clock
from .._classify import ErrorRule
from .._errors import StoreError
from .._log.repository import Repository
from .._machine import queries, services
from .._machine.failure import Failure
from .._machine.inputs import Asked, Failed, Interrupted, Queued, Report
from .._machine.policy import BLIPS
from .._machine.service import Holdup, Service
from .._machine.state import Unit
from .._machine.vocabulary import Kind
from .._procedures import Block, Procedure
from .._results import StageError
from .health import Health, Turn
from .line import BRIEFLY, Place, amend

_within: ContextVar[frozenset[str]] = ContextVar("fsm_services", default=frozenset())


@define
class Turns:
    store: Repository
    unit: Unit
    request: str  # tells this work from others'
    rules: Sequence[ErrorRule]
    spare: dict[str, Place] = Factory(dict)  # turns that no step has taken over, by service
    _blamed: list[tuple[Failure, Holdup]] = Factory(list)  # failures of steps
    _made: set[str] = Factory(set)  # the names of steps that finished in the handler's turn
    _was_served: bool = False
    _began: float = Factory(lambda: time.monotonic())
    trouble: StoreError | None = None  # that a step met in line, which is no failure of the work

    def place(self, service: Service) -> Place:
        return Place(self.store, service, services.has_way_round(self.unit, service))

    def begin(self, service: Service) -> Procedure:
        """Gives `None` once the handler has a turn, or else what holds it up."""
        place = self.spare.setdefault(service.name, self.place(service))
        if place.turn or (yield from place.wait()):
            return None
        return (yield self._asking_why(service, self.request))

    def for_step(
        self, service: Service, request: str, making: Procedure, check: Callable[[], None]
    ) -> Procedure:
        """The first step takes over its handler's turn. One within another shares that one's."""
        if service.name in _within.get():
            return (yield from making)
        place = self.spare.pop(service.name, None) or self.place(service)
        token = _within.set(_within.get() | {service.name})
        try:
            if not place.turn:
                try:
                    yield from self._wait_in_step(place, request, check)
                except StoreError as error:
                    self.trouble = error
                    raise
            result = yield from making
        except Exception as error:
            failure = _classify.classify(error, rules=self.rules, now=clock.now())
            if holdup := (yield Block(partial(self._judge, place, request, failure))):
                self._blamed.append((failure, holdup))
            raise
        else:
            yield Block(partial(self._judge, place, request, None))
            return result
        finally:
            _within.reset(token)
            if place.is_taken:
                yield Block(place.give_back)

    def in_handlers_turn(self, name: str, making: Procedure) -> Procedure:
        """For a step that names no service, such as an agent's model call.

        If its failure is put down to the handler's service, so are its earlier successes. Other
        steps may not need that service, and prove nothing.
        """
        try:
            result = yield from making
        except Exception:
            self._was_served |= name in self._made
            raise
        self._made.add(name)
        return result

    @property
    def has_news(self) -> bool:
        return bool(self.spare or self._blamed)

    def end(self, service: Service | None, report: Report | None) -> Report | None:
        """Tells the service how the action ended. Gives the report, with its holdup if any."""
        failure = report.failure if isinstance(report, Failed) else None
        holdup = None
        if report and service and (place := self.spare.get(service.name)) and is_evidence(report):
            if self._was_served and failure and failure.kind in BLIPS:
                holdup = place.leave(partial(self._judge_served, service, failure))
            else:
                holdup = self._judge(place, self.request, failure)
        while self.spare:
            self.spare.popitem()[1].give_back()
        if not (isinstance(report, Failed) and failure and is_evidence(report)):
            return report
        causes = (why for cause, why in self._blamed if _led_to(cause, failure))
        return evolve(report, holdup=holdup or next(causes, None))

    def _wait_in_step(self, place: Place, request: str, check: Callable[[], None]) -> Procedure:
        """Work that can be begun again waits in the log if the service is down or time is short."""
        service, may_leave = place.service, self.unit.plan.idempotent
        timeout = queries.timeout_of(self.unit) if may_leave else None
        left = self._began + (timeout or math.inf) - time.monotonic()
        seconds = min(max(service.patience, BRIEFLY), left / 2)
        wait = partial(place.wait, unless_down=may_leave and not place.impatient, check=check)
        while not (yield from wait(clock.now() + seconds)):
            holdup = yield self._asking_why(service, request)
            if timeout or holdup.since is not None:
                state = "busy" if holdup.since is None else "down"
                failure = Failure(Kind.TRANSIENT, f"the service {service.name!r} is {state}", "")
                self._blamed.append((failure, holdup))
                raise StageError(failure.kind, failure.reason)

    def _asking_why(self, service: Service, request: str) -> Block:
        def why(health: Health) -> Holdup:
            return health.holdup(service, request, clock.now())

        return Block(partial(amend, self.store, service.name, why))

    def _judge(self, place: Place, request: str, failure: Failure | None) -> Holdup | None:
        return place.leave(partial(judge, self.unit, place.service, request, failure, clock.now()))

    def _judge_served(
        self, service: Service, failure: Failure, health: Health, turn: Turn
    ) -> Holdup | None:
        """For work that was served, and then failed at a later call.

        It gets back the attempts that it spent on the call which has now gone through.
        """
        now, request = clock.now(), self.request
        forgiven = health.forgive(request)
        if _asks_to_wait(failure):
            health.streaks.pop(request, None)
            holdup = judge(self.unit, service, request, failure, now, health, turn)
            return holdup and evolve(holdup, forgiven=forgiven)
        health.succeed(turn, request)
        if not forgiven or services.has_way_round(self.unit, service):
            return None
        return Holdup(service, now, now, forgiven, alone=True)


def judge(
    unit: Unit,
    service: Service,
    request: str,
    failure: Failure | None,
    now: float,
    health: Health,
    turn: Turn,
) -> Holdup | None:
    """Tells `health` how a turn ended. Gives a holdup if the failure is to spend no attempt."""
    if failure is None or failure.kind is Kind.LOGIC:  # a bad answer is an answer
        health.succeed(turn, request)
        return None
    told = service, turn, request, now, (asked := failure.retry_after or 0.0)
    distant = asked > unit.run.plan.policy.max_wait
    if (failure.kind in BLIPS and distant) or _classify.is_usage_limit(failure):
        holdup = health.close(*told) if asked <= service.patience else None
    elif _classify.is_rate_limit(failure):
        return health.limit(*told)
    elif failure.kind in BLIPS:
        holdup = health.fail(*told, services.is_last_try(unit, failure.kind))
    else:
        holdup = None
    return None if services.has_way_round(unit, service) else holdup


def is_evidence(report: Report) -> bool:
    """A crash, a timeout of our own or a pause says nothing of the service."""
    if isinstance(report, Failed):
        return not (report.cut_short or report.halted or report.at_limit)
    return not isinstance(report, Interrupted | Asked | Queued)


def _asks_to_wait(failure: Failure) -> bool:
    is_limit = _classify.is_rate_limit(failure) or _classify.is_usage_limit(failure)
    return is_limit or bool(failure.retry_after)


def _led_to(cause: Failure, failure: Failure) -> bool:
    """The handler may have caught the step's error, and then failed for another reason."""
    return cause.kind is failure.kind and cause.reason[:200] in failure.reason
