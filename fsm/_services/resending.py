"""Sending a failed request again in place, so that the handler's code round it does not run again.

The service's `Health` judges each failure, as it does a step's. An outage or a rate limit is waited
out here, and a failure of the request's own gets the policy's tries. The handler gets the error
only if waiting cannot help, or if the machine has something better to do.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from attrs import define, evolve, field

from .. import _classify, _clock as clock
from .._errors import StoreError
from .._machine.failure import Failure
from .._machine.policy import TRANSIENT_KINDS, backoff, recipe_for
from .._machine.queries import max_attempts
from .._machine.service import MAX_GAP, Holdup, Service
from .._procedures import Block, Nap, Procedure, blocks_a_loop
from .health import Permit
from .permits import Permits, is_500
from .queue import BRIEFLY, Waiter, health_of

_SHARED_500S = 60.0  # seconds for which they may keep a slot from other work


@define
class Resending:
    permits: Permits
    service: Service
    request: str
    check: Callable[[], None]  # raises once the answer is no longer wanted
    log: Callable[[Failure, float], None]  # a failure, and when the request is sent again
    is_first: bool  # its handler has finished no call
    may_resend: bool
    longest_wait: float = math.inf  # in place, for a caller that loses nothing by leaving
    streamed: bool = False  # the caller has a part of the answer, which cannot be taken back
    _failures: int = 0  # of its own, and not the service's
    _got_500: bool = False
    _until: float = field(init=False)  # it waits in place no longer than this

    def __attrs_post_init__(self) -> None:
        self._until = clock.now() + (self.permits.time_left / 2 if self.may_resend else BRIEFLY)

    def _latest(self) -> float:
        """The end of a wait in place that begins now."""
        return min(self._until, clock.now() + self.longest_wait)

    def send(self, once: Callable[[], Procedure]) -> Procedure:
        while True:
            waiter = self.permits.take_over(self.service)
            try:
                is_calm = yield from self._goes_at_once(waiter)
                yield from self._wait_for_permit(waiter)
                answer = yield from once()
            except Exception as error:
                self.permits.served.discard(self.service.name)
                if not (waiter.permit and (yield from self._wait_after(waiter, error))):
                    raise
            else:
                self.permits.served.add(self.service.name)
                if is_calm:
                    waiter.permit = None
                else:
                    yield Block(partial(self.permits.judge, waiter, self.request, None))
                return answer
            finally:
                if waiter.is_taken:
                    yield Block(waiter.give_back)

    def _goes_at_once(self, waiter: Waiter) -> Procedure:
        """Gives whether the service is calm. The request then has the number of the last permit."""
        service, permits = self.service, self.permits
        has_limit = service.per_minute or service.max_parallel
        if waiter.permit or has_limit or service.name not in permits.served:
            return False
        with suppress(StoreError):  # which the queue then meets, and reports
            health = yield Block(partial(health_of, permits.store, service.name))
            waiter.permit = Permit(health.issued, "") if health.is_calm else None
        return waiter.permit is not None

    def _wait_for_permit(self, waiter: Waiter) -> Procedure:
        permits, latest = self.permits, self._latest()
        if not waiter.permit and (yield from blocks_a_loop()):
            yield from permits.wait_on_a_loop(waiter, self.request, self.check)
        while not waiter.permit:
            until = min(latest, clock.now() + MAX_GAP)
            if not (yield from permits.waiting(waiter, until, self.check)):
                holdup = yield permits.asking_why(waiter, self.request)
                if leaving := self._reason_to_leave(waiter, holdup, latest):
                    raise permits.leaving(leaving)

    def _wait_after(self, waiter: Waiter, error: Exception) -> Procedure:
        """Gives whether to send it again."""
        permits, policy = self.permits, self.permits.unit.run.plan.policy
        failure = _classify.classify(error, rules=permits.rules, now=clock.now())
        self._got_500 = is_500(failure.reason, failure.rule)
        is_once = self.streamed or not self.may_resend or (yield from blocks_a_loop())
        is_last = None if is_once else self._is_last_try(failure)
        holdup = yield Block(partial(permits.judge, waiter, self.request, failure, is_last))
        self._failures, now = 0 if holdup else self._failures + 1, clock.now()
        asked = failure.retry_after or 0.0
        is_passing = failure.kind in TRANSIENT_KINDS and asked <= policy.max_wait
        if holdup:
            again, leaving = holdup.until, self._reason_to_leave(waiter, holdup, self._until)
        elif not is_passing or (is_last and not waiter.caller.has_fallback):
            return False
        else:
            again = now + max(backoff(policy, self._failures), asked)
            leaving = Holdup(self.service, now, now, down=True) if is_last else None
        if leaving or is_once or again > self._latest():
            # By its kind alone, since the client words the error in its own way.
            permits.blame(evolve(failure, reason=""), leaving or holdup)
            return False
        yield Block(partial(self.log, failure, again))
        if not holdup or holdup.alone:  # any other wait is spent in the service's queue
            while left := clock.current.time_to(again, now):
                yield Nap(min(left, 1.0))
                self.check()
        return True

    def _is_last_try(self, failure: Failure) -> bool:
        unit = self.permits.unit
        retries = recipe_for(unit.run.plan.policy, failure.kind).retries
        limits = max_attempts(unit, unit.run.plan.policy) - 1, retries
        return any(limit is not None and self._failures >= limit for limit in limits)

    def _reason_to_leave(self, waiter: Waiter, holdup: Holdup, latest: float) -> Holdup | None:
        """What to tell the machine, if the wait is not to go on in place."""
        now = clock.now()
        lasted = 0.0 if holdup.since is None else now - holdup.since
        if holdup.since is not None and lasted >= self.service.patience:
            return evolve(holdup, service=evolve(self.service, patience=0))  # it is used up
        # Such requests may be the cause, and only the work that waits for their slots can show it.
        is_in_the_way = self._got_500 and self.is_first and lasted > _SHARED_500S
        goes_round = holdup.down and (waiter.caller.has_fallback or is_in_the_way)
        return holdup if goes_round or now >= latest else None
