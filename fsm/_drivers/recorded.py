"""An exported run, sorted by where each call was made and each answer given.

Today's run may take another course, so neither an event's number nor an item's index says where.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence

from attrs import evolve

from .._define.recording import Work
from .._machine.admit import addressed, is_deniable
from .._machine.apply import apply, begin
from .._machine.inputs import (
    Answered,
    EffectBegun,
    EffectEnded,
    Failed,
    Interrupted,
    Progress,
    Queued,
    Report,
    RolledBack,
    Sent,
    Spent,
    Started,
    Stepped,
    Suspended,
)
from .._machine.queries import family, is_undo_or_lookup, lineage
from .._machine.state import Event, Run, Unit
from .._machine.vocabulary import Role
from .._session.actions import _key
from .._session.interpret import CRASH


class Places:
    """Names the parts of one run. An item goes by its value, and by its turn among equals."""

    def __init__(self) -> None:
        self._equals: defaultdict[Hashable, dict[Unit, int]] = defaultdict(dict)

    def of(self, unit: Unit | None) -> Hashable:
        if unit is None:
            return None
        place = self.of(unit.run.parent), unit.stage, unit.digest or unit.task
        equals = self._equals[place]
        return place, equals.setdefault(unit, len(equals)) if unit.is_item else 0

    def of_handler(self, unit: Unit) -> Hashable:
        assert unit.action
        return self.of(unit), unit.action.role, unit.action.gate, unit.action.stand_in

    def of_question(self, unit: Unit | None) -> Hashable:
        """What a person sees who answers this part."""
        if not (unit and (stop := unit.stop)):
            return self.of(unit)
        return self.of(unit), stop.cause, stop.kind, is_deniable(unit) and unit.asking


class Recorded:
    def __init__(self, first: Event) -> None:
        assert isinstance(first.input, Started)
        self.run, self._places = begin(first.input, first.at), Places()
        self.works: defaultdict[Hashable, list[Work]] = defaultdict(list)
        self._by_action: dict[str, Work] = {}
        self._answers: defaultdict[Hashable, deque[tuple[int, Answered | RolledBack]]]
        self._answers = defaultdict(deque)

    def read(self, event: Event) -> None:
        run, said = self.run, event.input
        if isinstance(said, Answered | RolledBack):
            unit = addressed(run, said) if isinstance(said, Answered) else run.current
            self._answers[self._places.of_question(unit)].append((event.seq, said))
        apply(run, event)
        if isinstance(said, Report) and (work := self._by_action.get(said.action)):
            self._hear(work, said, event.seq)
        for step in event.steps:
            unit = (action := step.changes.get("action")) and run.open.get(action.id)
            if action and unit and action.role is not Role.WAIT and not is_undo_or_lookup(unit):
                self._by_action[action.id] = self._work_of(unit)

    def _work_of(self, unit: Unit) -> Work:
        assert unit.action
        works, key = self.works[self._places.of_handler(unit)], _key(unit, unit.action)
        if not works or works[-1].key != key:
            works.append(Work(unit, key, unit.output, unit.notes, (unit.tactic, unit.feedback)))
        work = works[-1]
        work.denied, work.last = unit.denied_calls, {"number": unit.attempt or 1}
        if unit.action.role is Role.WORK:
            brief = unit.calls.brief if unit.calls.edition == unit.edition else None
            work.last |= {"tactic": unit.tactic, "feedback": unit.feedback, "_brief": brief}
            work.last["history"] = unit.history
        return work

    def _hear(self, work: Work, report: Report, event: int) -> None:
        work.notes = work.unit.notes
        if isinstance(report, Spent) and report.call:
            work.spent.setdefault(report.call, []).append(report)
        elif isinstance(report, Stepped | EffectBegun | EffectEnded):
            _keep(work, report, self.run, event)
        if isinstance(report, Interrupted):
            work.end = Failed("", CRASH, cut_short=True)
        elif isinstance(report, Suspended) and not report.waits:  # it was to go on at once
            work.end = None
        elif not isinstance(report, Progress | Queued):
            work.end = report
        elif report.action in self.run.open:  # and not late
            work.end = None

    def unread(self) -> list[Sent]:
        events = sorted(event for inbox in self.run.inbox.values() for event, _ in inbox)
        inputs = (self.run.events[event - 1].input for event in events)
        return [each for each in inputs if isinstance(each, Sent)]

    def answer(self, run: Run, places: Places) -> Answered | RolledBack | None:
        """The first unused one that was given where today's run rests."""
        units: Sequence[Unit | None] = list(family([run.current])) if run.current else [None]
        asked = ((self._answers.get(places.of_question(unit)), unit) for unit in units)
        if not (found := [(answers, unit) for answers, unit in asked if answers]):
            return None
        answers, unit = min(found, key=lambda pair: pair[0][0][0])
        _, said = answers.popleft()
        if isinstance(said, RolledBack):
            return said
        tasks = [each.task for each in lineage(unit) if each.task] if unit else []
        return evolve(said, escalation=None, task=said.task and (tasks or [said.task])[-1])


def _keep(work: Work, report: Stepped | EffectBegun | EffectEnded, run: Run, event: int) -> None:
    """Only the errors of the last execution that tried a call are part of the course it took."""
    call, earlier = report.call, work.calls.get(report.call)
    is_late = isinstance(earlier, Stepped) and earlier.error is None
    if is_late or (isinstance(report, EffectEnded) and earlier is None):
        return
    if work.errors.get(call, ("",))[0] != report.action:
        work.errors[call] = report.action, []
    if isinstance(report, EffectBegun):
        work.calls[call] = run.effects[event]
        return
    if isinstance(report, Stepped):
        work.calls[call] = report
    if report.error:
        work.errors[call][1].append(report.error)
