"""Waits for a service. An outage is one wait, however many tries and parts it involves."""

from .._machine.meaning import Meaning
from .._machine.policy import TRANSIENT_KINDS
from .._machine.service import MAX_GAP, Holdup
from .._machine.vocabulary import Role
from .records import Entry, FailureRecord, PartHistory, Result, ServiceWait


def join(stage: PartHistory, past: PartHistory, held: Entry, holdup: Holdup) -> None:
    """Counts a transition that a service caused into its outermost stage's wait, or a new one."""
    service = holdup.service.name
    wait = next((wait for wait in reversed(stage.waits) if wait.service == service), None)
    if not wait or (not wait.waiting and (wait.ran_out or held.at - wait.until > MAX_GAP)):
        stage.waits.append(wait := ServiceWait(held, service, held.at, held.at))
    _leave(past)
    past.wait, wait.until = wait, holdup.until if Meaning.CALL in held.means else held.at
    wait.held.add(past)
    wait.waiting.add(past)
    wait.failing |= holdup.since is not None
    if held.failure:
        _fold(past, wait, holdup.forgiven)
    if Meaning.OUT_OF_PATIENCE in held.means:
        _leave(past)
        wait.ran_out = True


def follow(past: PartHistory, entry: Entry) -> None:
    """For any other transition of a part that waits, before `past` has its new action."""
    if past.wait and past.action and past.action.role is Role.WAIT:
        past.wait.until = entry.at
    if entry.ends_wait:
        _leave(past)


def _leave(past: PartHistory) -> None:
    if past.wait:
        past.wait.waiting.discard(past)
        past.wait = None


def _fold(past: PartHistory, wait: ServiceWait, forgiven: int) -> None:
    """Merges the part's failed tries into one failure, with those that began the outage."""
    failures = past.failures
    latest = failures.pop()
    folded: list[FailureRecord] = []
    while failures and len(folded) < forgiven and _alike(failures[-1], latest):
        folded.append(failures.pop())
    if folded:
        attempts = latest.work.attempt - folded[-1].work.attempt
        for attempt in past.attempts[len(past.attempts) - attempts :]:
            attempt.cause, attempt.excused = None, True
        for attempt in past.attempts[-attempts - 1 : -1]:
            attempt.result = Result.GIVEN_BACK
        wait.since = min(wait.since, folded[-1].entry.at)
        wait.given_back += attempts
    if not failures or failures[-1].wait is not wait:
        failures.append(latest)
        latest.wait, latest.tries = wait, 0
    failures[-1].rule = latest.rule
    failures[-1].tries += 1 + len(folded)
    wait.tries += 1 + len(folded)
    wait.reason = latest.failure.reason


def _alike(earlier: FailureRecord, latest: FailureRecord) -> bool:
    is_same_gate = earlier.detected_at == latest.detected_at
    return earlier.wait is None and is_same_gate and earlier.failure.kind in TRANSIENT_KINDS
