"""A run's history: each part's transitions, and the attempts, failures and waits that they make.

It takes one pass over the events, and an event costs the same however long the run is.
"""

from collections.abc import Callable, Iterable, Iterator

from .._log.chain import Chain
from .._machine import queries
from .._machine.inputs import Answered, Failed, Queued, RolledBack
from .._machine.meaning import Meaning
from .._machine.state import Cause, Due, Event, Run, Step, Stop, Unit
from .._machine.table import GATES, STOPPED
from .._machine.vocabulary import Choice, Role, Signal, State
from .batches import parts_of
from .records import PASSING, AttemptRecord, FailureRecord, Past, Result, Work
from .transitions import Transition, is_printing, replayed, transition_of
from .waits import BY_A_SERVICE, Waits, follow_wait

Fired = tuple[Past, Transition]
Listener = Callable[[Past, Transition, Step], None]  # called while the part is as that left it

_STARTS = Meaning.WORK_STARTED | Meaning.TEAM_STARTED | Meaning.CHILD_STARTED
_OF_CALLS = Meaning.CALL | Meaning.SETTLING
_NO_VERDICT = Meaning.GATE_BROKE | Meaning.OUT_OF_PATIENCE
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
        fired: Every transition in order, each with the past of its part.
        waits: For services, in the order that they began.
        stops: Each time that the run stopped: the event, the part in trouble, and why.
        in_trouble: Whether it ever stopped for anything but an approval or an abort.
        overruled: Whether a person has rolled it back or aborted it.
    """

    run: Run  # from the first event on

    def __init__(self, name: str = "the run", listener: Listener | None = None) -> None:
        self._chain = Chain(name, self._observe)
        self.fired: list[Fired] = []
        self.waits = Waits()
        self.stops: list[tuple[Event, Unit, Stop]] = []
        self.in_trouble = self.overruled = self._aborting = False
        self._listener = listener
        self._pasts: dict[Unit, Past] = {}
        self._closed = 0  # how many of `fired` are of earlier events

    @classmethod
    def of(cls, events: Iterable[Event]) -> "History":
        history = cls()
        for run in replayed(events, history._observe):
            history._close(run)
        return history

    def read(self, lines: Iterable[str]) -> None:
        for _ in self._chain.follow(lines):
            self._close(self._chain.run)

    def __getitem__(self, unit: Unit) -> Past:
        if unit not in self._pasts:
            self._pasts[unit] = Past(unit)
        return self._pasts[unit]

    def pasts(self, below: Callable[[Unit], list[Unit]] = parts_of) -> list[Past]:
        """Of every stage, each followed by those of the parts `below` it."""

        def walk(units: list[Unit]) -> Iterator[Past]:
            for unit in units:
                yield self[unit]
                if unit.tasks or unit.child:
                    yield from walk(below(unit))

        return list(walk(queries.stages_in_play(self.run)))

    def _observe(self, run: Run, unit: Unit, source: State, step: Step) -> None:
        if is_printing(unit, step):
            return
        past, transition = self[unit], transition_of(run, unit, source, step)
        self.fired.append((past, transition))
        _follow(past, transition, step)
        if self._listener:
            self._listener(past, transition, step)

    def _close(self, run: Run) -> None:
        self.run, event = run, run.events[-1]
        fired, self._closed = self.fired[self._closed :], len(self.fired)
        received = event.input
        choice = received.choice if isinstance(received, Answered) else None
        holdup = received.holdup if isinstance(received, Failed | Queued) else None
        for past, transition in fired:
            past.answered |= choice not in (None, Choice.APPROVE)
            if holdup and transition.means & BY_A_SERVICE:
                self.waits.join(past, transition, holdup)
        if reopened := next((past for past, t in fired if reopens_stage(t)), None):
            reopened.rollbacks += 1
        self._aborting |= choice is Choice.ABORT
        self.overruled |= self._aborting or isinstance(received, RolledBack)
        if run.current and choice is not Choice.ABORT:
            self._follow_stop(event, run.current)

    def _follow_stop(self, event: Event, stage: Unit) -> None:
        if (stop := stage.stop) and not (self.stops and self.stops[-1][2].id == stop.id):
            speaker = queries.speaker(stage)
            self.stops.append((event, speaker, stop))
            self[stage].escalations += 1
            is_approval = (speaker.stop or stop).cause is Cause.APPROVAL
            self.in_trouble |= not (is_approval or self._aborting)


def reopens_stage(transition: Transition) -> bool:
    """The first in an event that does is the stage that a rollback leads to."""
    return Meaning.REOPENED in transition.means and transition.task is None


def _follow(past: Past, transition: Transition, step: Step) -> None:
    unit, means = past.unit, transition.means
    past.transitions.append(transition)
    if means & _STARTS and unit.due is not Due.RESUME:  # else a team or a child only goes on
        _hand_out(past, transition)
    if past.attempts and transition.call and Meaning.CALL_BEGUN not in means:
        past.attempts[-1].calls.append(transition.call)
    if past.attempts and not means & _OF_CALLS:
        _follow_output(past, transition, step)
        _follow_result(past, transition)
    if (failure := transition.failure) and Meaning.SETTLING not in means:
        work = past.work or _work(unit, transition)  # `when` and `each` come before any work
        gate = _detected_at(past, transition.source), Meaning.GATE_BROKE in means
        past.failures.append(FailureRecord(transition, failure, work, *gate, transition.rule))
    if past.wait and not means & BY_A_SERVICE:
        follow_wait(past, transition)
    past.action = unit.action or past.action
    past.finished = (past.finished or transition.at) if unit.state is State.DONE else None
    past.exhaustions += _spends_attempts(unit, transition.source)


def _work(unit: Unit, start: Transition) -> Work:
    timeout = queries.timeout_of(unit) if unit.action else None
    budget = f"{unit.spent}/{queries.max_attempts(unit, unit.run.plan.policy)}"
    return Work(start, unit.feedback, unit.assignee, timeout, unit.plan.checks, budget)


def _hand_out(past: Past, start: Transition) -> None:
    unit = past.unit
    past.work = work = _work(unit, start)
    if past.failures and past.failures[-1].next_work is None:
        past.failures[-1].next_work = work
    if unit.revision:
        past.attempts[-1].revisions = unit.revision
    else:
        cause = past.attempts[-1].ending if past.attempts else None
        impact = next((f.impact for f in unit.plan.fallbacks if f.name == unit.fallback), None)
        past.attempts.append(AttemptRecord(work, unit.round, cause, impact))


def _follow_output(past: Past, transition: Transition, step: Step) -> None:
    """The machine forgets an output and its scores when it moves on. The attempt keeps them."""
    unit, attempt = past.unit, past.attempts[-1]
    if Meaning.OUTPUT in transition.means:
        attempt.output, attempt.verified = unit.output, None
    elif not (step.changes.get("rating") or step.changes.get("verdicts")):
        return
    attempt.rating, attempt.verdicts, attempt.score = unit.rating, unit.verdicts, transition.score


def _follow_result(past: Past, transition: Transition) -> None:
    unit, attempt = past.unit, past.attempts[-1]
    means, failure = transition.means, transition.failure
    if Meaning.HELD_UP in means:
        attempt.result = Result.WAITING
    elif attempt.result is Result.WAITING and unit.held and not unit.stop and not failure:
        attempt.result = Result.RUNNING if unit.action else Result.WAITING
    elif failure and not means & _NO_VERDICT:
        attempt.result, attempt.end, attempt.ending = Result.FAIL, transition, failure
        attempt.verified = None if transition.source is State.RUNNING else False
    elif transition.target in (State.RUNNING, *GATES):
        attempt.result, attempt.end, attempt.ending = Result.RUNNING, None, None
    elif attempt.result in (Result.RUNNING, Result.WAITING):
        attempt.result = Result.PASS if unit.outcome in PASSING else Result.STOPPED
        attempt.end, attempt.ending = transition, unit.stop
        if unit.outcome in PASSING or Meaning.GATES_PASSED in means:
            attempt.verified = True


def _detected_at(past: Past, source: State) -> str:
    if source is State.CALIBRATING and past.action and past.action.role is Role.FORK:
        return f"the fork {past.action.gate}"
    return _DETECTED_AT.get(source, "execution")


def _spends_attempts(unit: Unit, source: State) -> bool:
    """Once a round: not again for a team or parent that passes it on, nor for each fallback."""
    own, stop = source not in STOPPED and not unit.tasks and not unit.first_stop, unit.stop
    return bool(own and stop and not stop.of_child and stop.signal is Signal.ATTEMPTS_EXHAUSTED)
