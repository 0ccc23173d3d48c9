"""What is known of one service, from all who use it. No I/O or clock: the store keeps it.

Work gets a permit before it calls the service, and afterwards reports how the request ended.
Permits are numbered, so a higher number is a later request.

- **Rate.** Permits are spaced by the declared limit, or by a rate learnt from rate-limit replies.
  Each such reply lowers the rate, and each success raises it a little.
- **Slow start.** Only `window` permits may be unanswered and under a second old. The window grows
  with each that is not refused, so a few requests find an outage, and load returns gradually.
- **Calm.** With no limit and no trouble, work that has been served goes on with no permit, and
  reports only a failure. That spares the store two writes a request.
- **Outage.** The service is down once three requests have failed and none has succeeded since. Then
  one probe goes at a time, and work that has not failed goes first. A lone request that is on its
  last try goes on probing by itself. Probes are 1 to 50 seconds apart.
- **Bad request.** Once a later request has succeeded, a request's failures are its own. But it does
  not give up while others are failing and none succeeds, since an outage may just have begun.
- **Partial outage.** If requests often fail and then succeed, each gets enough free tries that a
  sound one is unlikely to use them all. That is about 8 if 30% fail, and 26 if 70% do.
- **500s.** A request can cause its own 500, so an outage that shows only in 500s is in doubt. Work
  that has not failed hardly waits for it, and the failures spend attempts once no other request
  has joined them for a while. Untried work goes one a second, and more slowly after the first 100.
"""

import json
import math
from typing import NamedTuple

from attrs import Factory, asdict, define, fields_dict

from .._machine.service import MAX_GAP, Holdup, Service, gap_after

WITNESSES = 3  # requests that must fail, for an outage
WINDOW = 16  # permits, at the start
YOUNG = 1.0  # seconds for which a permit counts against the window
STALE = 600.0  # seconds after which a learnt pace, or an outage that nobody probes, is forgotten
ALONE, SHARED = 1800.0, 4 * 3600.0  # seconds that a 500 is waited for
_STREAKS = 100  # failing requests that are remembered
_SHAKY = 0.1  # failures for each success, above which there is a partial outage
_BAD_LUCK = 1e-4  # the share of sound requests that may run out of free tries


class Permit(NamedTuple):
    number: int
    token: str  # of its hold, under `max_parallel`


class Caller(NamedTuple):
    """What matters of the work that asks for a permit, while the service is down."""

    untried: bool = False  # it has not failed, so it is the best probe
    has_fallback: bool = False  # which it takes at once, unless a probe is due
    has_alternative: bool = False  # a gate, which gets that only by failing, so it does not wait

    @property
    def has_way_round(self) -> bool:
        return self.has_fallback or self.has_alternative


_FAILED = Caller()


class Streak(NamedTuple):
    """The failures in a row of one request."""

    first: int  # its first permit, or 0 once an outage has explained its failures
    since: float
    last: int = 0  # its last permit
    charged: int = 0  # how many spent an attempt
    limited: int = 0  # how many were rate limits
    flukes: int = 0  # how many other failures came while the service was up


@define
class Health:
    issued: int = 0
    served: int = 0  # the last permit whose request succeeded
    under_way: dict[str, tuple[float, str]] = Factory(dict)  # by permit: its start and token
    max_parallel: int | None = None
    window: int = WINDOW
    last_at: float = 0.0
    next_at: float = 0.0
    gap: float = 0.0  # seconds between permits
    load: float = 0.0  # permits in about the last second
    pace: float | None = None  # permits a second
    slowed: int = 0  # the last permit issued before the rate was lowered
    slowed_at: float = 0.0
    since: float | None = None  # the time of the first failure that no success has followed
    since_turn: int = 0  # and its permit
    witnesses: list[str] = Factory(list)  # requests that have failed since then
    streaks: dict[str, Streak] = Factory(dict)
    forgotten: int = 0  # the highest `first` among the streaks that were dropped for room
    forgotten_at: float = 0.0
    down: bool = False
    probe: int | None = None
    probe_at: float = 0.0
    head_start: float = 0.0  # seconds before that, from which untried work may probe
    in_doubt: bool = False  # the latest failure was a 500
    untried_at: float = 0.0  # when untried work may next probe an outage that is in doubt
    untried: int = 0  # how many requests have joined it
    confirmed_at: float = 0.0  # the latest failure that was not just the same 500 again
    blamed: int = 0  # the 500s of streaks that began by this permit now spend attempts
    back: int = 0  # the last permit issued before the last outage ended
    flukes: float = 0.0  # the moving mean of the failures that requests had before they succeeded

    @classmethod
    def read(cls, text: str | None) -> "Health":
        """Leaves out what a newer release, which may share the store, has added."""
        stored = json.loads(text or "{}")
        health = cls(**{name: stored[name] for name in fields_dict(cls) if name in stored})
        known = len(Streak._fields)
        health.streaks = {key: Streak._make(its[:known]) for key, its in health.streaks.items()}
        return health

    def write(self) -> str:
        return json.dumps(asdict(self, recurse=False), separators=(",", ":"))

    # --- Permits

    def opens_at(self, caller: Caller = _FAILED) -> float:
        if not self.stops(caller):
            return self.next_at
        if caller.untried and self.in_doubt:
            return max(self.next_at, self.untried_at)
        early = self.head_start if caller.untried and self.probe is None else 0.0
        return max(self.next_at, self.probe_at - early)

    @property
    def is_calm(self) -> bool:
        is_limited = self.max_parallel or self.gap or self.pace
        return not is_limited and self.since is None and self.flukes < _SHAKY / 10

    def stops(self, caller: Caller) -> bool:
        """Whether the caller may only probe. Others' 500s alone send nobody to a fallback."""
        tries_first = caller.has_fallback and caller.untried and self.in_doubt
        return self.down and not (caller.has_alternative or tries_first)

    def room(self, now: float) -> int:
        """How many permits could begin, as far as those under way are concerned."""
        young = sum(now - start < YOUNG for start, _ in self.under_way.values())
        free = (self.max_parallel or math.inf) - len(self.under_way)
        return int(max(min(1 if self.down else self.window - young, free), 0))

    def is_probed(self, now: float, caller: Caller = _FAILED) -> bool:
        """Whether the caller has to wait for the answer to a probe."""
        waits = self.stops(caller) and not (caller.untried and self.in_doubt)
        return waits and self.probe is not None and now < self.probe_at

    def begin(self, service: Service, now: float, token: str, caller: Caller) -> Permit | None:
        """A permit, if one can begin now."""
        self._catch_up(service, now)
        if not self.room(now) or now < self.opens_at(caller):
            return None
        self.issued += 1
        self.under_way[str(self.issued)] = now, token
        self.load = self.load * math.exp(min(self.last_at - now, 0)) + 1
        self.gap = max(60 / (service.per_minute or math.inf), 1 / (self.pace or math.inf))
        self.last_at, self.next_at = now, now + self.gap
        if self.stops(caller):
            self.probe, self.probe_at = self.issued, now + MAX_GAP
            if caller.untried:  # a second apart for the first hundred, and then ever more slowly
                self.untried_at = now + min(max(self.untried / 100, 1.0), MAX_GAP)
        return Permit(self.issued, token)

    def _catch_up(self, service: Service, now: float) -> None:
        self.max_parallel = service.max_parallel
        if now < self.last_at - MAX_GAP:  # a clock was set back
            back, self.last_at = self.last_at - now, now
            self.next_at, self.probe_at = self.next_at - back, self.probe_at - back
            self.untried_at, self.confirmed_at = self.untried_at - back, self.confirmed_at - back
        before = len(self.under_way)
        self.under_way = {
            permit: (start, token)
            for permit, (start, token) in self.under_way.items()
            if token or 0 <= now - start < YOUNG
        }
        if self.since is None:  # a refusal comes quickly, so the service has accepted these
            self.window += before - len(self.under_way)
        if now - self.slowed_at > STALE:
            self.pace = None
        if now - max(self.last_at, self.opens_at()) > STALE:
            self._end_outage()
            self.streaks, self.flukes = {}, 0.0

    def end(self, permit: Permit, now: float) -> None:
        """Frees the permit. `succeed`, `limit`, `close` or `fail` says how its request ended."""
        self.under_way.pop(str(permit.number), None)
        if self.probe == permit.number:
            self.probe, self.probe_at = None, now

    def take_back(self, permit: Permit) -> None:
        """For a permit that was never used, so that the next need not wait for it."""
        if permit.number == self.issued and self.next_at == self.last_at + self.gap:
            self.next_at = self.last_at
            self.untried_at = min(self.untried_at, self.last_at)

    def forget(self, tokens: list[str]) -> None:
        """Ends the permits of processes that have died."""
        self.under_way = {
            n: permit for n, permit in self.under_way.items() if permit[1] not in tokens
        }

    # --- How they end

    def succeed(self, permit: Permit, request: str) -> None:
        self.served = max(self.served, permit.number)
        streak = self.streaks.pop(request, None)
        self.flukes += (min(streak.flukes if streak else 0, 3) - self.flukes) / 32
        if permit.number > self.since_turn:  # one that began before the trouble proves nothing
            self.back = self.issued if self.down else self.back
            self._end_outage()
        if streak and 0 < streak.first <= self.back:  # so it was an outage, and not bad requests
            self.forgotten = self.forgotten if self.forgotten > self.back else 0
            for other, failed in self.streaks.items():
                if failed.first <= self.back:
                    first = failed.last if failed.last > self.back else 0
                    self.streaks[other] = failed._replace(first=first, limited=0)
        if not self.down:
            self.window = min(self.window + 1, WINDOW + 2 * len(self.under_way))
        if self.pace:
            self.pace += min(self.pace / 20, 0.2)

    def limit(
        self, service: Service, permit: Permit, request: str, now: float, asked: float
    ) -> Holdup | None:
        """After a rate-limit reply, which `asked` for a wait of so many seconds."""
        streak = self._streak(permit, request, now)
        self.streaks[request] = streak._replace(limited=streak.limited + 1)
        if streak.limited >= 2 and self.served > streak.first:  # too large for the limit, perhaps
            shared_at = 0.0 if self.since is None else self.confirmed_at
            if _is_over(ALONE, max(streak.since, shared_at), now):
                return None
            return Holdup(service, now + asked, streak.since, alone=True)
        since, self.confirmed_at = self._failing(permit, now), now
        if permit.number > self.slowed:  # an earlier request did not yet go at the lower rate
            if self.served > self.slowed or self.pace is None:
                self.pace = max(0.7 * min(self.pace or math.inf, max(self.load, 3)), 1 / MAX_GAP)
            else:
                self.window = 1
            asked = asked or min(max((now - since) / 2, 0.25), MAX_GAP)
            self.slowed, self.slowed_at = self.issued, now
        self.next_at = max(self.next_at, now + asked)
        return Holdup(service, self.next_at, since)

    def close(
        self, service: Service, permit: Permit, request: str, now: float, asked: float
    ) -> Holdup:
        """After a reply that names a distant time at which the service is back."""
        self._failing(permit, now)
        self.probe = None  # the time that is named goes before what a probe may find
        self.in_doubt, self.confirmed_at = False, now
        self._go_down(now + asked, head_start=0.0)
        return self.holdup(service, request, now)

    def fail(
        self,
        service: Service,
        permit: Permit,
        request: str,
        now: float,
        asked: float,
        last_try: bool,
        is_500: bool,
    ) -> Holdup | None:
        """After any other transient failure. `None` means that it spends an attempt."""
        streak = self._streak(permit, request, now)
        streak = self.streaks[request] = streak._replace(flukes=streak.flukes + (not self.down))
        if is_500 and streak.first < permit.number and self._has_waited_enough(now):
            self._end_outage()
            self.blamed = self.issued
        if is_500 and streak.first <= self.blamed:
            return None
        if self.down or self.served <= streak.first:
            since, self.in_doubt = self._failing(permit, now), is_500 and not asked
            self.untried += streak.first == permit.number
            if streak.first == permit.number or not is_500:
                self.confirmed_at = now
            self.witnesses = [*dict.fromkeys([*self.witnesses, request])][:WITNESSES]
            until = now + max(asked, gap_after(now - since))
            was_forgiven = streak.first < permit.number and not (streak.charged or streak.limited)
            lasting = last_try or was_forgiven
            if self.down or len(self.witnesses) >= WITNESSES - lasting:
                self._go_down(until, head_start=(until - now - asked) / 10)
                return self.holdup(service, request, now)
            if lasting:
                return Holdup(service, until, since, self.forgive(request), alone=True)
        if self._may_be_chance(streak):
            until = now + max(asked, gap_after(now - streak.since))
            return Holdup(service, until, streak.since, self.forgive(request), alone=True)
        if last_try and self.since is not None and set(self.witnesses) - {request}:
            until = now + max(asked, gap_after(now - self.since))
            if is_500 and self.in_doubt:  # queue them, so that untried work can probe
                self._go_down(until, head_start=0.0)
                return self.holdup(service, request, now)
            return Holdup(service, until, self.since, alone=True)
        self.streaks[request] = streak._replace(charged=streak.charged + 1)
        return None

    def _has_waited_enough(self, now: float) -> bool:
        unexplained = sum(s.first > max(self.served, self.blamed) for s in self.streaks.values())
        wait = SHARED if unexplained > 1 else ALONE
        return self.since is not None and _is_over(wait, self.confirmed_at, now)

    def _may_be_chance(self, streak: Streak) -> bool:
        failing = self.flukes / (1 + self.flukes)  # the share of sound requests
        return self.flukes > _SHAKY and failing**streak.flukes > _BAD_LUCK

    def holdup(
        self, service: Service, request: str, now: float, caller: Caller = _FAILED
    ) -> Holdup:
        forgiven = self.forgive(request) if self.down else 0
        until = max(self.opens_at(caller), now)
        return Holdup(service, until, self.since, forgiven, down=self.stops(caller))

    def _go_down(self, until: float, head_start: float) -> None:
        if self.probe is None and not (self.down and until < self.probe_at):
            self.probe_at, self.head_start = until, head_start
        self.down, self.window = True, 1

    def _end_outage(self) -> None:
        self.since, self.witnesses, self.down, self.probe = None, [], False, None
        self.untried, self.untried_at = 0, 0.0

    def _failing(self, permit: Permit, now: float) -> float:
        if self.since is None:
            self.since, self.since_turn = now, permit.number
        return self.since

    def _streak(self, permit: Permit, request: str, now: float) -> Streak:
        streak = self.streaks.pop(request, Streak(0, now))
        if not streak.first:
            streak = streak._replace(first=permit.number, since=now)
        streak = self.streaks[request] = streak._replace(last=permit.number)
        if len(self.streaks) > _STREAKS:
            oldest = self.streaks.pop(next(iter(self.streaks)))
            self.forgotten, self.forgotten_at = max(self.forgotten, oldest.first), now
        return streak

    def recall(self, request: str, since: float, now: float, limited: bool) -> None:
        """Restores the streak of work that has failed before, if it was dropped for room."""
        if self.forgotten and now - self.forgotten_at < STALE:
            self.streaks.setdefault(request, Streak(self.forgotten, since, limited=2 * limited))

    def forgive(self, request: str) -> int:
        if (streak := self.streaks.get(request)) is None:
            return 0
        self.streaks[request] = streak._replace(charged=0)
        return streak.charged


def _is_over(wait: float, since: float, now: float) -> bool:
    """Whether one more gap could go past the end of the wait."""
    return now + MAX_GAP > since + wait
