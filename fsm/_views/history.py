"""A run's history: each part's transitions, and the attempts, failures and waits that they make.

It takes one pass over the events, and an event costs the same however long the run is.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import cast

from attrs import evolve

from .._machine import queries
from .._machine.inputs import Answered, Delayed, Failed, Input, Queued, Spent
from .._machine.meaning import Meaning
from .._machine.service import Holdup, Service
from .._machine.state import Due, Event, Run, Step, Stop, Unit
from .._machine.table import GATES, STOPPED
from .._machine.vocabulary import Choice, Role, Signal, State
from . import outages
from .records import PASSING, AttemptRecord, Entry, FailureRecord, PartHistory, Result, Rollback
from .transitions import Collector, is_failed_merge, replayed, transition_of

_STARTS = Meaning.WORK_STARTED | Meaning.TEAM_STARTED | Meaning.CHILD_STARTED
_OF_CALLS = Meaning.CALL | Meaning.SETTLING
_NO_VERDICT = Meaning.GATE_BROKE | Meaning.OUT_OF_PATIENCE
_BY_A_SERVICE = Meaning.HELD_UP | Meaning.OUT_OF_PATIENCE
_DETECTED_AT = {
    State.PENDING: "`when` or `each`",
    State.VERIFYING: "L1 verification",
    State.PACS: "L1.5 self-rating",
    State.CALIBRATING: "L2 calibration",
    State.DONE: "the team lead's gates",
}


class History:
    """Observe a run with `collector`, and call `add` after each event.

    `by_part` has every part, also those that the run no longer has.
    """

    run: Run  # from the first event on

    def __init__(self) -> None:
        self.by_part: defaultdict[Unit, PartHistory] = defaultdict(PartHistory)
        self.collector = Collector(self._entry)
        self._payers: dict[str, AttemptRecord] = {}  # by action
        self._numbers = count(1)
        self._first: Entry | None = None  # of the event under way
        self._stop = ""  # the id of the run's latest

    @classmethod
    def of(cls, events: Iterable[Event]) -> "History":
        history = cls()
        for run in replayed(events, history.collector):
            history.add(run)
        return history

    def _entry(self, run: Run, unit: Unit, source: State, step: Step) -> Entry:
        if unit.is_item and unit not in self.by_part:
            self.by_part[unit].item = queries.item_of(unit)
        entry: Entry = transition_of(
            run,
            unit,
            source,
            step,
            sort=Entry,
            unit=unit,
            number=next(self._numbers),
            definition=unit.plan,
            round=unit.round,
            impact=next((f.impact for f in unit.plan.fallbacks if f.name == unit.fallback), None),
            budget=budget_of(unit),
            feedback=unit.feedback,
            assignee=unit.assignee,
            action=unit.action,
            timeout=queries.timeout_of(unit) if unit.action else None,
            output=unit.output,
            rating=unit.rating,
            verdicts=unit.verdicts,
            stop=unit.stop,
            changes=step.changes,
            resumes=unit.due is Due.RESUME,
            is_suspended=bool(unit.waits) and step.to is State.PENDING,
            is_exhausted=_is_exhausted(unit, source),
            is_first=not self._first,
            of_merge=self._first.of_merge if self._first else is_failed_merge(step),
        )
        self._first = self._first or entry
        return entry

    def add(self, run: Run) -> None:
        self.run, self._first, received = run, None, run.events[-1].input
        fired = cast(list[Entry], self.collector.drain(run))
        choice = received.choice if isinstance(received, Answered) else None
        for entry in fired:
            _follow(past := self.by_part[entry.unit], entry)
            past.answered |= choice not in (None, Choice.APPROVE, Choice.DENY)
            if entry.action and past.attempts:
                self._payers.setdefault(entry.action.id, past.attempts[-1])
        for entry in fired:
            if entry.means & _BY_A_SERVICE and (holdup := _holdup_in(received, entry.at)):
                *_, outermost = queries.lineage(entry.unit)
                outages.join(self.by_part[outermost.team], self.by_part[entry.unit], entry, holdup)
        if isinstance(received, Spent) and (payer := self._payers.get(received.action)):
            payer.cost = round(payer.cost + received.cost, 10)
            payer.tokens += received.tokens
            payer.unpriced = received.unpriced or payer.unpriced
        self._follow_rollback(fired)
        if fired and run.current and run.current.stop and choice is not Choice.ABORT:
            self._follow_stop(run.current, run.current.stop, fired[-1])

    def _follow_rollback(self, fired: list[Entry]) -> None:
        """A rollback is kept with the first stage that the event reopens."""
        stages = [entry for entry in fired if entry.task is None]
        if reopened := next((e for e in stages if Meaning.REOPENED in e.means), None):
            failures = (e for e in fired[::-1] if e.failure and e.number < reopened.number)
            own = (e for e in stages if e.unit.run is reopened.unit.run)
            later = [e for e in own if Meaning.WITHDRAWN in e.means]
            rollback = Rollback(reopened, next(failures, None), later)
            self.by_part[reopened.unit].rollbacks.append(rollback)

    def _follow_stop(self, stage: Unit, stop: Stop, entry: Entry) -> None:
        if stop.id != self._stop:
            self._stop, speaker = stop.id, queries.speaker(stage)
            rule = (speaker.stop or stop).rule  # the stage's own may only pass the stop on
            self.by_part[speaker].stops.append((entry, evolve(stop, rule=rule)))
            self.by_part[stage].escalations += 1


def _holdup_in(received: Input, at: float) -> Holdup | None:
    if isinstance(received, Delayed):
        return Holdup(Service(received.service), received.until, at)
    return received.holdup if isinstance(received, Failed | Queued) else None


def budget_of(unit: Unit) -> str:
    return f"{unit.spent}/{queries.max_attempts(unit, unit.run.plan.policy)}"


def _follow(past: PartHistory, entry: Entry) -> None:
    means = entry.means
    past.entries.append(entry)
    if means & _STARTS and not entry.resumes:
        _hand_out(past, entry)
    if past.attempts and not means & _OF_CALLS:
        _follow_attempt(past.attempts[-1], entry)
    if entry.failure and Meaning.SETTLING not in means:
        work = past.work or entry  # `when` and `each` come before any work
        where = "the merge" if entry.of_merge else _detected_at(past, entry.source)
        past.failures.append(FailureRecord(entry, entry.failure, work, where, entry.rule))
    if past.wait and not means & _BY_A_SERVICE:
        outages.follow(past, entry)
    past.action = entry.action or past.action
    past.finished = (past.finished or entry.at) if entry.target is State.DONE else None
    past.exhaustions += entry.is_exhausted


def _hand_out(past: PartHistory, work: Entry) -> None:
    past.work = work
    if past.failures and past.failures[-1].next_work is None:
        past.failures[-1].next_work = work
    if work.revision:
        past.attempts[-1].revisions.append(work)
    else:
        cause = past.attempts[-1].ending if past.attempts else None
        past.attempts.append(AttemptRecord(work, cause))


def _follow_attempt(attempt: AttemptRecord, entry: Entry) -> None:
    means, failure = entry.means, entry.failure
    if Meaning.OUTPUT in means:
        attempt.judged, attempt.verified = entry, None
    elif entry.changes.get("rating") or entry.changes.get("verdicts"):
        attempt.judged = entry
    if Meaning.HELD_UP in means or entry.is_suspended:
        attempt.result = Result.WAITING
    elif attempt.result is Result.WAITING and entry.service and not entry.stop and not failure:
        attempt.result = Result.RUNNING if entry.action else Result.WAITING
    elif failure and not means & _NO_VERDICT:
        attempt.result, attempt.end, attempt.ending = Result.FAIL, entry, failure
        attempt.verified = None if entry.source is State.RUNNING else False
    elif entry.target in (State.RUNNING, *GATES):
        attempt.result, attempt.end, attempt.ending = Result.RUNNING, None, None
    elif attempt.result in (Result.RUNNING, Result.WAITING):
        attempt.result = Result.PASS if entry.outcome in PASSING else Result.STOPPED
        attempt.end, attempt.ending = entry, entry.stop
        if entry.outcome in PASSING or Meaning.GATES_PASSED in means:
            attempt.verified = True


def _detected_at(past: PartHistory, source: State) -> str:
    if source is State.CALIBRATING and past.action and past.action.role is Role.FORK:
        return f"the fork {past.action.gate}"
    return _DETECTED_AT.get(source, "execution")


def _is_exhausted(unit: Unit, source: State) -> bool:
    """Once a round: not again for a team or parent that passes it on, nor for each fallback."""
    own, stop = source not in STOPPED and not unit.tasks and not unit.first_stop, unit.stop
    return bool(own and stop and not stop.of_child and stop.signal is Signal.ATTEMPTS_EXHAUSTED)
