"""A run's history: each part's transitions, and the attempts, failures and waits that they make.

It takes one pass over the events, and an event costs the same however long the run is.
"""

from collections import defaultdict
from collections.abc import Iterable

from attrs import evolve

from .._log.chain import Chain
from .._machine import queries
from .._machine.inputs import Answered, Delayed, Failed, Input, Queued, RolledBack, Spent
from .._machine.meaning import Meaning
from .._machine.service import Holdup, Service
from .._machine.state import Due, Event, Run, Step, Stop, Unit
from .._machine.table import GATES, STOPPED, meaning_of
from .._machine.vocabulary import Choice, Role, Signal, State
from . import outages
from .calls import is_withdrawal
from .records import PASSING, AttemptRecord, Entry, FailureRecord, PartHistory, Result, Rollback
from .transitions import fields_of, held_up, is_failed_merge, is_printing, replayed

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
    """Made `of` a run's events, or fed its log with `read` as that grows.

    Attributes:
        by_part: Of every part, also those that the run no longer has.
        tally: What it adds to the overview.
    """

    run: Run  # from the first event on

    def __init__(self, name: str = "the run") -> None:
        self.by_part: defaultdict[Unit, PartHistory] = defaultdict(PartHistory)
        self._chain = Chain(name, self._observe)
        self.tally = self._chain.tally
        self._fired: list[tuple[Unit, Entry]] = []  # in the event under way
        self._payers: dict[str, AttemptRecord] = {}  # by action
        self._count = 0
        self._stop = ""  # the id of the run's latest

    @classmethod
    def of(cls, events: Iterable[Event]) -> "History":
        history = cls()
        for run in replayed(events, history._observe):
            history._close(run)
            history.tally.add(run)
        return history

    def read(self, lines: Iterable[str]) -> None:
        for _ in self._chain.follow(lines):
            self._close(self._chain.run)

    def _observe(self, run: Run, unit: Unit, source: State, step: Step) -> None:
        if is_printing(unit, step):
            return
        self._count += 1
        entry = Entry(
            **fields_of(run, unit, source, step),
            number=self._count,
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
            note=unit.notes[-1] if Meaning.NOTED in meaning_of(step.rule) else None,
            stop=unit.stop,
            message=getattr(step.changes.get("woken"), "message", None),
            is_first=not self._fired,
            of_merge=self._fired[0][1].of_merge if self._fired else is_failed_merge(step),
        )
        self._fired.append((unit, entry))
        _follow(past := self.by_part[unit], unit, entry, step)
        if unit.action and past.attempts:
            self._payers.setdefault(unit.action.id, past.attempts[-1])
        if unit.is_item and len(past.entries) == 1:
            past.item = queries.item_of(unit)

    def _close(self, run: Run) -> None:
        """Adds what only the whole event shows."""
        self.run, received = run, run.events[-1].input
        fired, self._fired = self._fired, []
        choice = received.choice if isinstance(received, Answered) else None
        holdup = received.holdup if isinstance(received, Failed | Queued) else None
        if (isinstance(received, Delayed) or is_withdrawal(received)) and fired[0][1].call:
            self._take_back_call(*fired[0], received)
        if isinstance(received, Spent) and (payer := self._payers.get(received.action)):
            payer.cost = round(payer.cost + received.cost, 10)
            payer.tokens += received.tokens
            payer.unpriced = received.unpriced or payer.unpriced
        for unit, entry in fired:
            self.by_part[unit].answered |= choice not in (None, Choice.APPROVE, Choice.DENY)
            if holdup and entry.means & _BY_A_SERVICE:
                self._join_wait(unit, entry, holdup)
        self._follow_rollback(fired, received)
        if fired and run.current and run.current.stop and choice is not Choice.ABORT:
            self._follow_stop(run.current, run.current.stop, fired[-1][1])

    def _take_back_call(self, unit: Unit, entry: Entry, received: Input) -> None:
        """A delayed or withdrawn call has not ended after all. A delay is a wait for a service."""
        past = self.by_part[unit]
        if past.attempts:
            past.attempts[-1].calls.pop()
        if isinstance(received, Delayed):
            past.entries[-1] = entry = held_up(entry, received)
            _follow_failure(past, entry)
            self._join_wait(
                unit, entry, Holdup(Service(received.service), received.until, entry.at)
            )

    def _join_wait(self, unit: Unit, entry: Entry, holdup: Holdup) -> None:
        *_, outermost = queries.lineage(unit)
        outages.join(self.by_part[outermost.team], self.by_part[unit], entry, holdup)

    def _follow_rollback(self, fired: list[tuple[Unit, Entry]], received: Input) -> None:
        """A rollback is kept with the first stage that the event reopens."""
        stages = [(unit, entry) for unit, entry in fired if entry.task is None]
        for stage, reopened in stages:
            if Meaning.REOPENED in reopened.means:
                failures = (e for _, e in fired[::-1] if e.failure and e.number < reopened.number)
                later = [
                    e for u, e in stages if Meaning.WITHDRAWN in e.means and u.run is stage.run
                ]
                by = received.by if isinstance(received, RolledBack) else None
                rollback = Rollback(reopened, next(failures, None), by, later)
                self.by_part[stage].rollbacks.append(rollback)
                return

    def _follow_stop(self, stage: Unit, stop: Stop, entry: Entry) -> None:
        if stop.id != self._stop:
            self._stop, speaker = stop.id, queries.speaker(stage)
            rule = (speaker.stop or stop).rule  # the stage's own may only pass the stop on
            self.by_part[speaker].stops.append((entry, evolve(stop, rule=rule)))
            self.by_part[stage].escalations += 1


def budget_of(unit: Unit) -> str:
    return f"{unit.spent}/{queries.max_attempts(unit, unit.run.plan.policy)}"


def _follow(past: PartHistory, unit: Unit, entry: Entry, step: Step) -> None:
    means = entry.means
    past.entries.append(entry)
    if means & _STARTS and unit.due is not Due.RESUME:  # else a team or a child only goes on
        _hand_out(past, entry)
    if past.attempts and entry.call and not means & (Meaning.CALL_BEGUN | Meaning.WAITS):
        past.attempts[-1].calls.append(entry.call)
    if past.attempts and not means & _OF_CALLS:
        _follow_attempt(past.attempts[-1], unit, entry, step)
    _follow_failure(past, entry)
    if Meaning.DEFERRED in means:
        past.deferrals.append((entry, past.attempts[-1].ending if past.attempts else None))
    if past.wait and not means & _BY_A_SERVICE:
        outages.follow(past, entry)
    past.action = unit.action or past.action
    past.finished = (past.finished or entry.at) if unit.state is State.DONE else None
    past.exhaustions += _spends_attempts(unit, entry.source)


def _follow_failure(past: PartHistory, entry: Entry) -> None:
    if entry.failure and Meaning.SETTLING not in entry.means:
        work = past.work or entry  # `when` and `each` come before any work
        where = "the merge" if entry.of_merge else _detected_at(past, entry.source)
        past.failures.append(FailureRecord(entry, entry.failure, work, where, entry.rule))


def _hand_out(past: PartHistory, work: Entry) -> None:
    past.work = work
    if past.failures and past.failures[-1].next_work is None:
        past.failures[-1].next_work = work
    if work.revision:
        past.attempts[-1].revisions.append(work)
    else:
        cause = past.attempts[-1].ending if past.attempts else None
        past.attempts.append(AttemptRecord(work, cause))


def _follow_attempt(attempt: AttemptRecord, unit: Unit, entry: Entry, step: Step) -> None:
    means, failure = entry.means, entry.failure
    if Meaning.OUTPUT in means:
        attempt.judged, attempt.verified = entry, None
    elif step.changes.get("rating") or step.changes.get("verdicts"):
        attempt.judged = entry
    if Meaning.HELD_UP in means or (unit.waits and entry.target is State.PENDING):
        attempt.result = Result.WAITING
    elif attempt.result is Result.WAITING and unit.held and not unit.stop and not failure:
        attempt.result = Result.RUNNING if unit.action else Result.WAITING
    elif failure and not means & _NO_VERDICT:
        attempt.result, attempt.end, attempt.ending = Result.FAIL, entry, failure
        attempt.verified = None if entry.source is State.RUNNING else False
    elif entry.target in (State.RUNNING, *GATES):
        attempt.result, attempt.end, attempt.ending = Result.RUNNING, None, None
    elif attempt.result in (Result.RUNNING, Result.WAITING):
        attempt.result = Result.PASS if unit.outcome in PASSING else Result.STOPPED
        attempt.end, attempt.ending = entry, unit.stop
        if unit.outcome in PASSING or Meaning.GATES_PASSED in means:
            attempt.verified = True


def _detected_at(past: PartHistory, source: State) -> str:
    if source is State.CALIBRATING and past.action and past.action.role is Role.FORK:
        return f"the fork {past.action.gate}"
    return _DETECTED_AT.get(source, "execution")


def _spends_attempts(unit: Unit, source: State) -> bool:
    """Once a round: not again for a team or parent that passes it on, nor for each fallback."""
    own, stop = source not in STOPPED and not unit.tasks and not unit.first_stop, unit.stop
    return bool(own and stop and not stop.of_child and stop.signal is Signal.ATTEMPTS_EXHAUSTED)
