"""What a replay found, as plain records. `str()` of each is the text for a person."""

from collections.abc import Iterator
from itertools import groupby

from attrs import field, frozen

from ... import _arguments as check
from ..._machine.vocabulary import Status
from ..exports import must_fit
from ..state import RunState, state_of
from ..text import counted, money
from ..transitions import Transition, replayed
from ..view import View
from .differences import Divergence

_MAX_EVIDENCE = 10  # lines of it in the text


@frozen(kw_only=True)
class Course:
    """How far a run came, and what that cost. `waiting` is the seconds of its backoffs."""

    status: Status
    attempts: int
    waiting: float
    not_passed: tuple[str, ...]  # stages that finished degraded, accepted, skipped or replaced
    answers: int = 0  # and rollbacks, that a person gave; approvals do not count
    cost: float = 0.0
    tokens: int = 0

    def __str__(self) -> str:
        effort = f"{counted(self.attempts, 'attempt')} and {self.waiting:,.1f} s of waiting"
        short = f"; not passed in full: {', '.join(self.not_passed)}" if self.not_passed else ""
        helped = f", with {counted(self.answers, 'answer')} from a person" if self.answers else ""
        spent = f", at a cost of {money(self.cost)}" if self.cost else ""
        return f"{self.status} after {effort}{spent}{helped}{short}"


@frozen
class Moment:
    """One recorded event: what came in, and the rules that fired."""

    event: int
    at: float
    input: str
    transitions: tuple[Transition, ...]


@frozen(kw_only=True)
class Replay:
    """A recorded run, decided again.

    `followed` is the last of its `events` that the new course could use. `unanswered` says what
    that course asks for where the record has no result. `evidence` names the later tries that
    stood in for a result.
    """

    run_id: str
    events: int
    followed: int
    divergence: Divergence | None
    recorded: Course
    replayed: Course
    unanswered: tuple[str, ...]
    evidence: tuple[str, ...] = ()
    _recording: View = field(repr=False, eq=False)

    @property
    def diverged(self) -> bool:
        return self.divergence is not None

    @property
    def ending(self) -> Status | None:
        """Where the run would have ended or come to rest; `None` if the record cannot tell."""
        return None if self.replayed.status is Status.RUNNING else self.replayed.status

    @property
    def cost_saved(self) -> float | None:
        """Negative if the new course costs more. `None` if either course has no known ending."""
        if Status.RUNNING in (self.recorded.status, self.replayed.status):
            return None
        return round(self.recorded.cost - self.replayed.cost, 10)

    def state_at(self, event: int) -> RunState:
        """The recorded run just after this event, counted from 1."""
        recording = self._recording
        *_, run = replayed(recording.events[: check.whole(event, "the event", 1, self.events)])
        with must_fit(recording.name, event):
            return state_of(run)

    def steps(self) -> Iterator[Moment]:
        """The recorded run, event by event."""
        by_event = groupby(self._recording.transitions, lambda transition: transition.event)
        fired = {event: tuple(transitions) for event, transitions in by_event}
        for event in self._recording.events:
            transitions = fired.get(event.seq, ())
            yield Moment(event.seq, event.at, type(event.input).__name__.lower(), transitions)

    def __str__(self) -> str:
        if not self.divergence:
            same = f"the same decisions in {counted(self.events, 'event')}"
            return f"Run '{self.run_id}': {same}; {self.recorded}"
        lines = [
            f"Run '{self.run_id}' diverges at {self.divergence}",
            f"Recorded: {self.recorded}",
            f"Replayed: {self.replayed}",
        ]
        if saved := self.cost_saved:
            lines.append(f"Cost {'saved' if saved > 0 else 'added'}: {money(abs(saved))}")
        lines.append(f"The record was followed to event {self.followed:,} of {self.events:,}.")
        if self.evidence:
            lines.append("This rests on evidence from later tries, which may have had more luck:")
            lines += (f"  {used}" for used in self.evidence[:_MAX_EVIDENCE])
            if more := len(self.evidence[_MAX_EVIDENCE:]):
                lines.append(f"  and {more:,} more")
        if self.unanswered:
            lines.append("How it would end is unknown, since no result is recorded for:")
        return "\n".join([*lines, *(f"  {question}" for question in self.unanswered)])
