"""The permits of one execution: its handler's own, and those of the steps within it."""

import math
import re
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from attrs import Factory, define, evolve

from .. import _classify, _clock as clock
from .._classify import ErrorRule
from .._errors import DefinitionError, StoreError
from .._log.repository import Repository
from .._machine import queries, services
from .._machine.failure import Failure
from .._machine.inputs import Asked, Failed, Interrupted, Queued, Report, Suspended
from .._machine.policy import TRANSIENT_KINDS
from .._machine.service import Holdup, Service, is_no_permit, no_permit
from .._machine.state import Unit
from .._machine.vocabulary import Kind, State
from .._procedures import Block, Procedure, blocks_a_loop
from .._results import StageError
from .health import Caller, Health, Permit
from .queue import BRIEFLY, Waiter, amend

_MAX_BLOCK = 5.0  # seconds that a step which cannot wait in the log may block an event loop
_MAX_WAITS = 100  # in the log, for the plain steps of a gate
_STATUS = r"(?i)\b(?:HTTP|HTTP Error|status|code)\W{1,3}(5\d\d)\b"

# Those of the steps that this code is within, outermost first.
_within: ContextVar[tuple[Waiter, ...]] = ContextVar("fsm_services", default=())


def held() -> tuple[Waiter, ...]:
    return _within.get()


@define
class Permits:
    store: Repository
    unit: Unit
    request: str  # tells this work from others'
    rules: Sequence[ErrorRule]
    spare: dict[str, Waiter] = Factory(dict)  # permits that no step has taken over, by service
    served: set[str] = Factory(set)  # the services whose last answer to a request was a success
    _blamed: list[tuple[Failure, Holdup]] = Factory(list)  # failures of steps
    _made: set[str] = Factory(set)  # the names of steps that finished under the handler's permit
    _was_served: bool = False
    _has_made_one: bool = False  # of the steps that name a service
    _has_failed: bool = False  # likewise
    _blocked: float = 0.0  # seconds for which plain steps have kept an event loop waiting
    _put_off: tuple[Failure, Holdup] | None = None  # a step, so as not to block the loop
    _began: float = Factory(lambda: time.monotonic())
    trouble: StoreError | None = None  # met in the queue, and so no failure of the work

    def waiter(self, service: Service) -> Waiter:
        caller = caller_of(self.unit, service)
        untried = caller.untried and not self._has_failed
        return Waiter(self.store, service, caller._replace(untried=untried))

    def begin(self, service: Service) -> Procedure:
        """Gives `None` once the handler has a permit, or else what holds it up."""
        waiter = self.spare.setdefault(service.name, self.waiter(service))
        if waiter.permit or (yield from waiter.wait()):
            return None
        return (yield self.asking_why(waiter, self.request))

    def for_step(
        self, service: Service, request: str, making: Procedure, check: Callable[[], None]
    ) -> Procedure:
        """The first step takes over its handler's permit. One within another shares that one's."""
        if any(outer.service.name == service.name for outer in _within.get()):
            return (yield from making)
        waiter = self.spare.pop(service.name, None) or self.waiter(service)
        outer_ones = _within.get()
        _within.set((*outer_ones, waiter))
        try:
            if not waiter.permit:
                yield from self._wait_in_step(waiter, request, check)
            result = yield from making
        except Exception as error:
            failure = _classify.classify(error, rules=self.rules, now=clock.now())
            self.blame(failure, (yield Block(partial(self.judge, waiter, request, failure))))
            raise
        else:
            self._has_made_one = True
            yield Block(partial(self.judge, waiter, request, None))
            return result
        finally:
            _within.set(outer_ones)
            if waiter.is_taken:
                yield Block(waiter.give_back)

    def service_for(self, uses: Service | str) -> Service:
        """A name serves only where neither a step round the request nor the work names one."""
        if isinstance(uses, Service):
            return uses
        named = [services.service_of(self.unit), *(outer.service for outer in _within.get())]
        return named[-1] or Service(uses)

    def take_over(self, service: Service) -> Waiter:
        """For a request: with the permit of the step or the handler round it, if that has one."""
        waiter = self.spare.pop(service.name, None) or self.waiter(service)
        for outer in _within.get():
            if outer.service.name == service.name and not waiter.permit:
                outer.pass_to(waiter)
        return waiter

    def under_handlers_permit(self, name: str, making: Procedure) -> Procedure:
        """For a step that names no service, such as an agent's model call.

        If the same step has succeeded before it fails, the handler's service was up then. Other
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
        if report and service and (waiter := self.spare.get(service.name)) and is_evidence(report):
            if self._was_served and failure and failure.kind in TRANSIENT_KINDS:
                holdup = waiter.leave(partial(self._judge_served, service, failure))
            else:
                holdup = self.judge(waiter, self.request, failure)
        while self.spare:
            self.spare.popitem()[1].give_back()
        if self._put_off and report and is_evidence(report) and not holdup:
            # Even if the handler caught the error, since its result then lacks that step.
            return Failed(report.action, self._put_off[0], holdup=self._put_off[1])
        if not (isinstance(report, Failed) and failure and is_evidence(report)):
            return report
        causes = (why for cause, why in self._blamed if _led_to(cause, failure))
        return evolve(report, holdup=holdup or next(causes, None))

    @property
    def time_left(self) -> float:
        """Of the timeout of work that can be begun again, to wait in the log instead."""
        timeout = queries.timeout_of(self.unit) if self.unit.plan.idempotent else None
        return self._began + (timeout or math.inf) - time.monotonic()

    def waiting(
        self,
        waiter: Waiter,
        until: float,
        check: Callable[[], None],
        unless: Callable[[Health], bool] = lambda health: False,
    ) -> Procedure:
        try:
            return (yield from waiter.wait(until, unless=unless, check=check))
        except StoreError as error:
            self.trouble = error
            raise

    def _wait_in_step(self, waiter: Waiter, request: str, check: Callable[[], None]) -> Procedure:
        """Work that can be begun again waits in the log if the service is down or time is short."""
        if (yield from blocks_a_loop()):
            return (yield from self.wait_on_a_loop(waiter, request, check))
        service, may_leave = waiter.service, self.unit.plan.idempotent
        seconds = min(max(service.patience, BRIEFLY), self.time_left / 2)

        def is_down(health: Health) -> bool:
            return may_leave and health.stops(waiter.caller)

        while not (yield from self.waiting(waiter, clock.now() + seconds, check, is_down)):
            holdup = yield self.asking_why(waiter, request)
            if self.time_left < math.inf or holdup.since is not None:
                raise self.leaving(holdup)

    def wait_on_a_loop(self, waiter: Waiter, request: str, check: Callable[[], None]) -> Procedure:
        """A plain step in an `async` handler blocks the loop, which may hold its permit.

        So it waits in the log, and blocks only for a permit that is about to open anyway.
        """
        began, may_leave = clock.now(), self._gains_by_leaving()
        until = began + (max(BRIEFLY - self._blocked, 0.0) if may_leave else _MAX_BLOCK)

        def is_far(health: Health) -> bool:
            is_full = may_leave and not health.room(clock.now())
            return is_full or health.opens_at(waiter.caller) > until

        has_permit = yield from self.waiting(waiter, until, check, is_far)
        self._blocked += clock.now() - began
        if has_permit:
            return
        holdup = yield self.asking_why(waiter, request)
        if not (may_leave or holdup.down):
            raise DefinitionError(
                "a plain step would block the event loop while it waits for "
                f"{waiter.service.name!r}: make the step async, or call it through "
                "asyncio.to_thread"
            )
        error = self.leaving(holdup)
        self._put_off = self._put_off if holdup.down else self._blamed[-1]
        raise error

    def _gains_by_leaving(self) -> bool:
        """Whether to end the handler and call it again later. Not if its steps differ each time."""
        unit, was_resumed = self.unit, self._has_made_one and self.unit.held is not None
        if unit.state is not State.RUNNING:  # the log does not say how far a gate has got
            return not was_resumed or sum(is_no_permit(s.reason) for s in unit.history) < _MAX_WAITS
        repeats = was_resumed and unit.calls.reached <= unit.calls.furthest
        return unit.plan.idempotent and not repeats

    def leaving(self, holdup: Holdup) -> StageError:
        reason = no_permit(holdup.service, is_down=holdup.since is not None)
        self._blamed.append((Failure(Kind.TRANSIENT, reason, ""), holdup))
        return StageError(Kind.TRANSIENT, reason)

    def asking_why(self, waiter: Waiter, request: str) -> Block:
        def why(health: Health) -> Holdup:
            return health.holdup(waiter.service, request, clock.now(), waiter.caller)

        return Block(partial(amend, self.store, waiter.service.name, why))

    def judge(
        self, waiter: Waiter, request: str, failure: Failure | None, last_try: bool | None = None
    ) -> Holdup | None:
        self._has_failed |= bool(waiter.permit and failure and failure.kind in TRANSIENT_KINDS)
        told = self.unit, waiter.service, request, failure, clock.now()
        return waiter.leave(partial(judge, *told, last_try=last_try))

    def blame(self, failure: Failure, holdup: Holdup | None) -> None:
        """If the handler ends with this failure, it was the service's."""
        if holdup:
            self._blamed.append((failure, holdup))

    def _judge_served(
        self, service: Service, failure: Failure, health: Health, permit: Permit
    ) -> Holdup | None:
        """For work that was served, and then failed at a later call.

        It gets back the attempts that it spent on the call which has now gone through.
        """
        now, request = clock.now(), self.request
        forgiven = health.forgive(request)
        if _asks_to_wait(failure):
            health.streaks.pop(request, None)
            holdup = judge(self.unit, service, request, failure, now, health, permit)
            return holdup and evolve(holdup, forgiven=forgiven)
        health.succeed(permit, request)
        if not forgiven or caller_of(self.unit, service).has_way_round:
            return None
        return Holdup(service, now, now, forgiven, alone=True)


def permits_alone(store: Repository | None, unit: Unit, request: str) -> Permits:
    """With no store, what is known of a service is shared only within the process."""
    return Permits(store or _process_records(), unit, request, ())


@cache
def _process_records() -> Repository:
    methods: dict[str, Any] = dict.fromkeys(Repository.__abstractmethods__, _no_runs)
    store: Repository = type("ProcessRecords", (Repository,), methods)()
    return store


def _no_runs(*_: Any) -> AbstractContextManager[None]:
    return nullcontext()


def caller_of(unit: Unit, service: Service) -> Caller:
    has_alternative = unit.state is State.CALIBRATING and services.has_way_round(unit, service)
    return Caller(
        not services.has_failed(unit), services.may_bypass(unit, service), has_alternative
    )


def judge(
    unit: Unit,
    service: Service,
    request: str,
    failure: Failure | None,
    now: float,
    health: Health,
    permit: Permit,
    last_try: bool | None = None,
) -> Holdup | None:
    """Tells `health` how a permit ended. Gives a holdup if the failure is to spend no attempt.

    `last_try` is for a request that counts its own tries. By default they are the unit's attempts.
    """
    caller = caller_of(unit, service)
    if not caller.untried:
        limited = failure is not None and _classify.is_rate_limit(failure)
        health.recall(request, unit.held.since if unit.held else now, now, limited)
    if failure is None or failure.kind is Kind.LOGIC:  # a bad answer is an answer
        health.succeed(permit, request)
        return None
    told = service, permit, request, now, (asked := failure.retry_after or 0.0)
    distant = asked > unit.run.plan.policy.max_wait
    if (failure.kind in TRANSIENT_KINDS and distant) or _classify.is_usage_limit(failure):
        holdup = health.close(*told) if asked <= service.patience else None
    elif _classify.is_rate_limit(failure):
        return health.limit(*told)
    elif failure.kind in TRANSIENT_KINDS:
        last_try = queries.is_last_try(unit, failure.kind) if last_try is None else last_try
        holdup = health.fail(*told, last_try, is_500(failure.reason, failure.rule))
    else:
        holdup = None
    is_bypassed = holdup is not None and holdup.down and caller.has_fallback
    return holdup if is_bypassed or not caller.has_way_round else None


def is_500(reason: str, rule: str) -> bool:
    """A 500, or a server error with no status. Unlike a 502 or 503, a request can cause it."""
    status = re.search(_STATUS, reason)
    return status[1] == "500" if status else rule == "server-error"


def is_evidence(report: Report) -> bool:
    """A crash, a timeout of our own or a pause says nothing of the service."""
    if isinstance(report, Failed):
        return not (report.cut_short or report.halted or report.at_limit)
    return not isinstance(report, Interrupted | Asked | Queued | Suspended)


def _asks_to_wait(failure: Failure) -> bool:
    is_limit = _classify.is_rate_limit(failure) or _classify.is_usage_limit(failure)
    return is_limit or bool(failure.retry_after)


def _led_to(cause: Failure, failure: Failure) -> bool:
    """The handler may have caught the step's error, and then failed for another reason."""
    return cause.kind is failure.kind and cause.reason[:200] in failure.reason
