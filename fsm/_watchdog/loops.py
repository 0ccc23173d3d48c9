"""Detects a loop, as opposed to useful work that repeats a call.

Equal calls with equal results are a loop if the result is an error, or if nothing new was done
from the first of them to the last. Calls that are meant to repeat have a higher limit instead.
"""

from collections import deque
from typing import Any, NamedTuple

from .. import _arguments as check
from .advice import WatchedCall
from .results import is_error, is_moving, is_waiting, without_noise
from .values import fingerprint

REPEATS = 3  # of one call and result, that make a loop
WINDOW = 10  # calls within which repeats count
MAX_WINDOW = 1000
POLLING_LIMIT = 30
MOST_POLLS = 100  # different polling calls whose repeats are counted at once


class Loop(NamedTuple):
    calls: list[int]  # the numbers of those within the window
    times: int
    polling: bool


class Loops:
    """Parallel calls end in any order, so "between" and "within" go by the calls' numbers."""

    def __init__(
        self, repeats: int = REPEATS, window: int = WINDOW, polling_limit: int = POLLING_LIMIT
    ) -> None:
        self._repeats = check.whole(repeats, "repeats", 2, MAX_WINDOW)
        self._window = check.whole(window, "window", repeats, MAX_WINDOW)
        self._polling_limit = check.whole(polling_limit, "polling_limit", REPEATS)
        self._asked: deque[str] = deque(maxlen=window)
        self._answered: deque[tuple[int, str]] = deque(maxlen=window)
        # The numbers of calls after which the same call may give another result.
        self._changes: deque[int] = deque(maxlen=3 * window)
        self._new_calls = 0
        self._polls: dict[str, tuple[str, int]] = {}

    def dump(self) -> list[Any]:
        """What it remembers, as JSON data. It has no text of a call or a result."""
        return [[*self._asked], [*self._answered], [*self._changes], self._new_calls, self._polls]

    def load(self, data: list[Any]) -> None:
        asked, answered, changes, self._new_calls, self._polls = data
        self._asked += asked
        self._answered += answered
        self._changes += changes

    def asked(self, call: WatchedCall) -> None:
        if call.fingerprint not in self._asked:
            self._changes.append(call.number)
            self._new_calls += 1
        self._asked.append(call.fingerprint)

    def answered(self, call: WatchedCall, result: str, *, failed: bool) -> Loop | None:
        """The loop that this result completes, if any."""
        answer = call.fingerprint + fingerprint(without_noise(result, failed))
        for first_try in [each for each in self._answered if each[0] == call.number]:
            self._answered.remove(first_try)
        self._answered.append((call.number, answer))
        equal = sorted(
            number
            for number, other in self._answered
            if other == answer and abs(call.number - number) < self._window
        )
        error = is_error(result, failed)
        limit = self._higher_limit(call, result, error)
        if limit or len(equal) == 1:
            self._changes.append(call.number)
        if limit:
            # An agent may well `sleep 1` a hundred times in a long run, with work in between.
            state = answer if call.polling else f"{answer} {self._new_calls}"
            times = self._times_in_a_row(call, state)
            return Loop(equal, times, polling=True) if times >= limit else None
        latest = equal[-self._repeats :]
        if len(latest) == self._repeats and (error or not self._changed_between(latest)):
            return Loop(latest, len(latest), polling=False)
        return None

    def _higher_limit(self, call: WatchedCall, result: str, error: bool) -> int | None:
        if call.polling or (not error and is_waiting(call.tool, call.command, result)):
            return self._polling_limit
        if not error and is_moving(call.tool, call.command):
            return max(POLLING_LIMIT, self._repeats)
        return None

    def _changed_between(self, numbers: list[int]) -> bool:
        others = set(self._changes) - set(numbers)
        return any(numbers[0] < number < numbers[-1] for number in others)

    def _times_in_a_row(self, call: WatchedCall, answer: str) -> int:
        last, times = self._polls.pop(call.fingerprint, (None, 0))
        times = times + 1 if last == answer else 1
        self._polls[call.fingerprint] = answer, times
        if len(self._polls) > MOST_POLLS:
            del self._polls[next(iter(self._polls))]
        return times
