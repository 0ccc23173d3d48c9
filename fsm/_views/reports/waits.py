"""Waits for a service. However many probes an outage takes, and whoever sends them, it is one."""

from ..._machine.meaning import Meaning
from ..._machine.policy import BLIPS
from ..._machine.queries import lineage
from ..._machine.service import MAX_GAP, Holdup
from ..._machine.state import Unit
from ..._machine.vocabulary import Role, State
from .records import FailureRecord, Move, Result, UnitRecord, WaitRecord

BY_A_SERVICE = Meaning.HELD_UP | Meaning.OUT_OF_PATIENCE


class Waits:
    def __init__(self) -> None:
        self._latest: dict[tuple[Unit, str], WaitRecord] = {}  # by outermost stage and service

    def join(self, record: UnitRecord, move: Move, holdup: Holdup) -> WaitRecord | None:
        """Counts a move that a service caused, and gives the wait if this begins it."""
        *_, outermost = lineage(record.unit)
        key = outermost.team, holdup.service.name
        wait = known = self._latest.get(key)
        if wait is None or wait.gave_up or (not wait.waiting and move.at - wait.until > MAX_GAP):
            wait = self._latest[key] = WaitRecord(holdup.service.name, move.at, move.at)
        if record.wait is not wait:
            _leave(record)
        move.probes_again = record.wait is wait and Meaning.HELD_UP in move.means
        record.wait, wait.until = wait, move.at
        wait.held.add(record.unit)
        wait.waiting.add(record.unit)
        wait.failing |= holdup.since is not None
        if move.failure:
            _fold(record, wait, holdup.forgiven)
        if Meaning.OUT_OF_PATIENCE in move.means:
            _leave(record)
            wait.ran_out = True
        return None if wait is known else wait


def follow_wait(record: UnitRecord, move: Move) -> None:
    """For each move of a unit that waits, before the record has its new action."""
    unit, wait = record.unit, record.wait
    if wait is None or move.means & BY_A_SERVICE:
        return
    if record.action and record.action.role is Role.WAIT:
        wait.until = move.at
    if unit.held is None or unit.stop or move.failure or unit.state is State.DONE:
        _leave(record)
    else:  # the end of one wait, and the next try
        move.probes_again = not move.means & ~(Meaning.ROUTINE | Meaning.CALIBRATION_STARTED)


def _leave(record: UnitRecord) -> None:
    if record.wait:
        record.wait.waiting.discard(record.unit)
        record.wait = None


def _fold(record: UnitRecord, wait: WaitRecord, forgiven: int) -> None:
    """One failure stands for the unit's probes, and for those that began the outage."""
    failures = record.failures
    latest = failures.pop()
    folded: list[FailureRecord] = []
    while failures and len(folded) < forgiven and _alike(failures[-1], latest):
        folded.append(failures.pop())
    if folded:
        attempts = latest.work.attempt - folded[-1].work.attempt
        for attempt in record.attempts[len(record.attempts) - attempts :]:
            attempt.cause, attempt.excused = None, True
        for attempt in record.attempts[-attempts - 1 : -1]:
            attempt.result = Result.GIVEN_BACK
        wait.since = min(wait.since, folded[-1].at)
        wait.given_back += attempts
    if not failures or failures[-1].wait is not wait:
        failures.append(latest)
        latest.wait, latest.tries, latest.gate_broke = wait, 0, False
    failures[-1].rule = latest.rule
    failures[-1].tries += 1 + len(folded)
    for failed in folded:
        failed.wait = wait
    wait.tries += 1 + len(folded)
    wait.reason = latest.failure.reason


def _alike(earlier: FailureRecord, latest: FailureRecord) -> bool:
    return earlier.wait is None and earlier.place == latest.place and earlier.failure.kind in BLIPS
