"""Waits for a service. However many tries an outage takes, and whoever makes them, it is one."""

from .._machine.meaning import Meaning
from .._machine.policy import TRANSIENT_KINDS
from .._machine.queries import lineage
from .._machine.service import MAX_GAP, Holdup
from .._machine.state import Unit
from .._machine.vocabulary import Role, State
from .records import FailureRecord, Past, Result, ServiceWait
from .transitions import Transition

BY_A_SERVICE = Meaning.HELD_UP | Meaning.OUT_OF_PATIENCE


class Waits:
    """`begun` has each wait, with the transition that began it and the outermost stage."""

    def __init__(self) -> None:
        self.begun: list[tuple[Transition, Unit, ServiceWait]] = []
        self._latest: dict[tuple[Unit, str], ServiceWait] = {}

    def join(self, past: Past, held: Transition, holdup: Holdup) -> None:
        """Counts a transition that a service caused into its stage's wait, or into a new one."""
        *_, outermost = lineage(past.unit)
        key = outermost.team, holdup.service.name
        wait = self._latest.get(key)
        if not wait or (not wait.waiting and (wait.ran_out or held.at - wait.until > MAX_GAP)):
            wait = self._latest[key] = ServiceWait(holdup.service.name, held.at, held.at)
            self.begun.append((held, outermost.team, wait))
        _leave(past)
        past.wait, wait.until = wait, held.at
        wait.held.add(past.unit)
        wait.waiting.add(past.unit)
        wait.failing |= holdup.since is not None
        if held.failure:
            _fold(past, wait, holdup.forgiven)
        if Meaning.OUT_OF_PATIENCE in held.means:
            _leave(past)
            wait.ran_out = True


def follow_wait(past: Past, transition: Transition) -> None:
    """For any other transition of a part that waits, before `past` has its new action."""
    if past.wait and past.action and past.action.role is Role.WAIT:
        past.wait.until = transition.at
    has_ended = transition.failure or past.unit.stop or transition.target is State.DONE
    if has_ended or not transition.service:
        _leave(past)


def _leave(past: Past) -> None:
    if past.wait:
        past.wait.waiting.discard(past.unit)
        past.wait = None


def _fold(past: Past, wait: ServiceWait, forgiven: int) -> None:
    """One failure stands for the part's tries, and for those that began the outage."""
    failures = past.failures
    latest = failures.pop()
    folded: list[FailureRecord] = []
    while failures and len(folded) < forgiven and _alike(failures[-1], latest):
        folded.append(failures.pop())
        folded[-1].wait = wait
    if folded:
        attempts = latest.work.start.attempt - folded[-1].work.start.attempt
        for attempt in past.attempts[len(past.attempts) - attempts :]:
            attempt.cause, attempt.excused = None, True
        for attempt in past.attempts[-attempts - 1 : -1]:
            attempt.result = Result.GIVEN_BACK
        wait.since = min(wait.since, folded[-1].transition.at)
        wait.given_back += attempts
    if not failures or failures[-1].wait is not wait:
        failures.append(latest)
        latest.wait, latest.tries, latest.gate_broke = wait, 0, False
    failures[-1].rule = latest.rule
    failures[-1].tries += 1 + len(folded)
    wait.tries += 1 + len(folded)
    wait.reason = latest.failure.reason


def _alike(earlier: FailureRecord, latest: FailureRecord) -> bool:
    is_same_gate = earlier.detected_at == latest.detected_at
    return earlier.wait is None and is_same_gate and earlier.failure.kind in TRANSIENT_KINDS
