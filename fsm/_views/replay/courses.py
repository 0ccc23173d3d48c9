"""Decides a run again, in step with its record.

A *course* is one way that the run goes: the recorded one ("then"), or the new one ("now").
While the two agree, each recorded input is decided as it came. From the first difference on,
recorded results and answers are queued under the question that they answered, and the new course
takes one only when it asks that question. Only the end of a wait and a resume are made up.
With no such result, a later try of the same job may stand in, and is listed as evidence.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

from attrs import evolve

from ..._classify import ErrorRule
from ..._errors import RefusedError
from ..._log.codec import newer
from ..._machine.apply import apply, begin
from ..._machine.decide import decide
from ..._machine.inputs import (
    Answered,
    Changed,
    Failed,
    Input,
    Noted,
    Progress,
    Queued,
    Report,
    Resumed,
    RolledBack,
    Sent,
    Started,
    Waited,
)
from ..._machine.policy import Policy
from ..._machine.queries import family
from ..._machine.state import RULEBOOK, Event, Owner, Unit
from ..._machine.vocabulary import Choice, Outcome, Role, Status
from ..._machine.waiting import is_over
from ..exports import must_fit
from ..text import effort
from ..view import View
from .differences import Divergence, difference, refusal
from .hindsight import Hindsight, reclassified
from .questions import Question, Questions
from .results import Course, Replay


class _Track:
    """One course of the run, with what its open actions ask."""

    def __init__(self, first: Event) -> None:
        assert isinstance(first.input, Started)
        self.run = begin(first.input, first.at)
        self.questions = Questions(self.run)
        self.asked: dict[str, Question] = {}  # by action id; waits ask nothing
        self.waiting = 0.0
        self.answers = 0  # and rollbacks, but not approvals

    def note(self, event: Event) -> list[str]:
        """Takes note of an applied event, and gives the ids of the actions that it opened."""
        said = event.input
        is_approval = isinstance(said, Answered) and said.choice in (Choice.APPROVE, Choice.DENY)
        self.answers += isinstance(said, Answered | RolledBack) and not is_approval
        ids = []
        for step in event.steps:
            action = step.changes.get("action")
            if action and action.id in self.run.open:
                ids.append(action.id)
                unit = self.run.open[action.id]
                if action.role is not Role.WAIT:
                    self.asked[action.id] = self.questions.of_action(unit)
                elif not unit.waits:  # no policy changes how long a call waits
                    self.waiting += action.until - event.at
        return ids

    def course(self) -> Course:
        stages = self.run.stages.values()
        workers = [unit for unit in family(stages) if not (unit.tasks or unit.child)]
        return Course(
            status=self.run.status,
            attempts=sum(unit.attempt for unit in workers),
            waiting=round(self.waiting, 3),
            answers=self.answers,
            cost=self.run.cost,
            tokens=self.run.tokens,
            not_passed=tuple(s.stage for s in stages if s.outcome not in (None, Outcome.PASSED)),
        )


class Courses:
    """`policy` gives the policy to decide by, in place of each one that the log holds."""

    def __init__(
        self, recording: View, policy: Callable[[Policy], Policy], rules: Sequence[ErrorRule]
    ) -> None:
        self._recording, self._policy, self._rules = recording, policy, rules
        self._hindsight = Hindsight(recording.events)
        self._then, self._now = _Track(recording.events[0]), _Track(recording.events[0])
        self._divergence: Divergence | None = None
        self._followed = 0
        self._at, self._owner = 0.0, Owner.DRIVER  # of the recorded event in hand
        self._asleep: dict[str, None] = {}  # the new course's waits for a timer or a message
        self._unused: defaultdict[Hashable, deque[Event]] = defaultdict(deque)  # by question
        self._later: defaultdict[Hashable, deque[tuple[Event, str]]] = defaultdict(deque)  # by job
        self._used: set[int] = set()  # events that were taken, since one may be in both queues
        self._evidence: list[str] = []
        self._rested = 0.0  # seconds that the recorded run waited for a person, and this did not
        self._askers: dict[Hashable, str] = {}  # the new course's latest action for a job
        self._to_try: deque[str] = deque()
        self._no_answer_at = 0  # the version of the new course for which none was found

    def result(self) -> Replay:
        recording = self._recording
        for event in recording.events:
            with must_fit(recording.name, event.seq):
                self._read(event)
        with must_fit(recording.name, recording.version):
            return Replay(
                run_id=recording.run_id,
                events=recording.version,
                followed=self._followed,
                divergence=self._divergence,
                recorded=self._then.course(),
                replayed=self._now.course(),
                unanswered=tuple(map(_describe, self._now.run.open.values())),
                evidence=tuple(self._evidence),
                recording=recording,
            )

    def _read(self, event: Event) -> None:
        if event.rulebook > RULEBOOK:
            raise newer(self._recording.name, f"event {event.seq} was decided by later rules")
        then = self._then.run
        if (
            self._now.run.open
            and then.version
            and (then.paused or then.status is not Status.RUNNING)
            and self._divergence
        ):
            self._rested += max(event.at - then.updated, 0)
        self._at, self._owner = event.at - self._rested, event.owner
        if self._divergence:
            self._queue(event)
        else:
            self._divergence = self._compare(event)
        self._hindsight.follow(then, event)
        apply(then, event)
        self._then.note(event)
        while self._divergence and (self._take_result() or self._take_answer() or self._resume()):
            pass

    def _compare(self, event: Event) -> Divergence | None:
        try:
            again = self._decide(self._as_now(event, event.input))
        except RefusedError as error:
            return refusal(event, error)
        self._followed = event.seq
        return difference(event, again)

    def _as_now(self, event: Event, received: Input) -> Input:
        """The input as the new course would have received it: its own times, and the new rules."""
        if isinstance(received, Failed) and (unit := self._now.run.open.get(received.action)):
            received = reclassified(self._hindsight.with_outage(event, received, unit), self._rules)
        if isinstance(received, Failed | Queued) and (holdup := received.holdup) and self._rested:
            since = holdup.since and holdup.since - self._rested
            holdup = evolve(holdup, since=since, until=holdup.until - self._rested)
            received = evolve(received, holdup=holdup)
        return received

    def _decide(self, received: Input) -> Event:
        if isinstance(received, Started | Changed):
            plan = evolve(received.plan, policy=self._policy(received.plan.policy))
            received = evolve(received, plan=plan)
        event = decide(self._now.run, received, self._at, self._owner)
        for action in self._now.note(event):
            self._to_try.append(action)
            if action in self._now.asked:
                self._askers[self._now.asked[action].job] = action
        return event

    def _queue(self, event: Event) -> None:
        match event.input:
            case Noted():
                pass
            case Waited() | Resumed():  # time has passed
                self._to_try += self._asleep
                self._asleep = {}
            case Report(action) if action in self._then.asked:
                question = self._then.asked[action]
                self._unused[question].append(event)
                if why := self._hindsight.why_later(self._then.run.open.get(action)):
                    self._later[question.job].append((event, why))
                if question.job in self._askers:
                    self._to_try.append(self._askers[question.job])
            case Answered() | RolledBack():
                self._unused[self._then.questions.of_person()].append(event)
                self._take_answer(just_queued=True)
            case Changed() | Sent():
                self._use(event, event.input)

    def _use(self, event: Event, received: Input) -> None:
        with suppress(RefusedError):  # it would have been refused then, and changed nothing
            self._decide(self._as_now(event, received))
            self._followed = max(self._followed, event.seq)

    def _take_result(self) -> bool:
        if not self._to_try:
            return False
        action = self._to_try.popleft()
        if action not in self._now.run.open:
            return True
        if action not in self._now.asked:
            self._end_wait(action, self._now.run.open[action])
        elif event := self._result_for(action):
            assert isinstance(event.input, Report)
            self._use(event, evolve(event.input, action=action))
            if isinstance(event.input, Progress):  # the action is still open
                self._to_try.append(action)
        return True

    def _end_wait(self, action: str, unit: Unit) -> None:
        """That of a call ends only once the record has reached its time, or brought its message."""
        until = unit.action.until if unit.action else None
        if unit.waits and not is_over(until, self._then.run.updated):
            self._asleep[action] = None
            return
        self._at = max(self._at, until if unit.waits and until else 0)
        self._decide(Waited(action))

    def _result_for(self, action: str) -> Event | None:
        question = self._now.asked[action]
        exact, later = self._unused.get(question), self._later.get(question.job)
        while exact or later:
            event, why = (exact.popleft(), "") if exact else self._later[question.job].popleft()
            if event.seq in self._used:
                continue
            self._used.add(event.seq)
            if why and not (
                self._hindsight.is_of_outage(event) or isinstance(event.input, Progress)
            ):
                asker = _describe(self._now.run.open[action])
                self._evidence.append(f"{asker}: from event {event.seq}, {why}")
            return event
        return None

    def _take_answer(self, *, just_queued: bool = False) -> bool:
        """An abort or a rollback may come at any moment; other answers find the run idle."""
        run = self._now.run
        if not just_queued and (run.open or run.version == self._no_answer_at):
            return False
        if not (answers := self._unused.get(self._now.questions.of_person())):
            self._no_answer_at = run.version
            return False
        event = answers.popleft()
        received = event.input
        if isinstance(received, Answered):
            received = evolve(received, escalation=None)  # its id is of the other course
        self._use(event, received)
        return True

    def _resume(self) -> bool:
        """Resumes a paused run, but not before the recorded one did: more answers may follow."""
        run = self._now.run
        due = run.paused and run.status is Status.RUNNING and not self._then.run.paused
        if due:
            self._decide(Resumed())
        return due


def _describe(unit: Unit) -> str:
    action = unit.action
    assert action
    what = f"{action.role} {action.gate!r}" if action.gate else action.role
    return f"{unit.address}: {what}, {effort(unit.attempt, unit.revision, unit.approach)}"
