"""A run's spending as its handlers see it: the log's figures, and the calls still under way."""

import threading

from attrs import Factory, define

from .. import _clock as clock
from .._machine import spending
from .._machine.state import Run


@define
class Paying:
    """The calls under way that may spend. All the executions of a run share one."""

    calls: set[object] = Factory(set)
    lock: threading.Lock = Factory(threading.Lock)


class Meter:
    """Goes by the larger of two totals: the log's, and its own, which has unsaved spending."""

    def __init__(self, run: Run, paying: Paying) -> None:
        self._run, self._policy = run, run.plan.policy
        self._spent = run.cost, run.tokens, run.unpriced, run.typical
        self.has_limit = bool(self._policy.max_cost or self._policy.max_tokens)
        self.paying = paying

    def add(self, cost: float, tokens: int, unpriced: str | None) -> None:
        with self.paying.lock:
            so_far, used, unknown, typical = self._spent
            typical = spending.expect(typical, cost, tokens)
            self._spent = round(so_far + cost, 10), used + tokens, unpriced or unknown, typical

    def limit_reached(self) -> str | None:
        run = self._run
        seconds = run.active + max(clock.now() - run.updated, 0)
        unpriced = self._spent[2] or run.unpriced
        return spending.reached(self._policy, *self._totals(), seconds, unpriced)

    def admit(self, call: object, within: object) -> bool:
        """Counts the call as under way if the limits leave room. It replaces the one round it."""
        ours, runs = self._spent[3], self._run.typical
        typical = max(ours[0], runs[0]), max(ours[1], runs[1])
        with self.paying.lock:
            calls = self.paying.calls
            calls.discard(within)
            if calls and len(calls) >= spending.calls_left(self._policy, *self._totals(), typical):
                return False
            calls.add(call)
            return True

    def release(self, call: object) -> None:
        self.paying.calls.discard(call)

    def _totals(self) -> tuple[float, int]:
        return max(self._spent[0], self._run.cost), max(self._spent[1], self._run.tokens)
