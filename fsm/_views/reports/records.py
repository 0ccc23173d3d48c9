"""What a report keeps of a run's past, beyond where the machine stands now."""

from enum import StrEnum
from typing import Any, NamedTuple

from attrs import Factory, define, frozen

from ..._machine.failure import Failure
from ..._machine.inputs import Judgement, Rating
from ..._machine.meaning import Meaning
from ..._machine.state import OpenAction, Reference, Stop, Unit
from ..._machine.vocabulary import Outcome, State, Tactic

PASSING = Outcome.PASSED, Outcome.DEGRADED


class Result(StrEnum):
    """How an attempt stands. STOPPED is no verdict: an approval, a broken gate, an interruption."""

    RUNNING = "RUNNING"
    PASS = "PASS"
    FAIL = "FAIL"
    STOPPED = "STOPPED"


@frozen
class WorkRecord:
    """The work as it was handed out: an attempt, or a revision within one."""

    event: int
    at: float
    attempt: int
    revision: int
    approach: str
    tactic: Tactic | None
    feedback: str
    assignee: str | None
    timeout: float | None
    criteria: tuple[str, ...]
    budget: str  # "2/3": the round's attempts so far, and their limit


@define
class FailureRecord:
    event: int
    at: float
    failure: Failure
    work: WorkRecord
    place: str  # where it was detected
    gate_broke: bool
    rule: str  # the row that decided what follows
    next_work: WorkRecord | None = None


@define
class AttemptRecord:
    start: WorkRecord
    round: int
    cause: Failure | Stop | None  # what ended the attempt before, which makes this one a retry
    impact: str | None  # of a fallback
    result: Result = Result.RUNNING
    ended: float | None = None
    last_event: int | None = None
    ending: Failure | Stop | None = None
    revisions: int = 0
    calls: list[str] = Factory(list)  # its steps, effects and undos, in words
    # Its latest output, and what the gates said of it.
    output: Reference = None
    verified: bool | None = None
    rating: Rating | None = None
    verdicts: tuple[Judgement, ...] = ()
    score: int | None = None

    def end(self, result: Result, move: "Move", ending: Failure | Stop | None = None) -> None:
        self.result, self.ended, self.last_event, self.ending = result, move.at, move.event, ending

    def go_on(self) -> None:
        self.result, self.ended, self.last_event, self.ending = Result.RUNNING, None, None, None


@define(eq=False)
class UnitRecord:
    """The past of a stage or task."""

    unit: Unit
    attempts: list[AttemptRecord] = Factory(list)
    failures: list[FailureRecord] = Factory(list)
    work: WorkRecord | None = None  # the latest
    action: OpenAction | None = None  # the latest
    finished: float | None = None
    escalations: int = 0
    exhaustions: int = 0
    rollbacks: int = 0


@frozen
class Decision:
    """An entry of the decision log."""

    kind: str
    event: int
    at: float
    unit: Unit | None
    details: dict[str, Any]
    attempt: int | None = None
    story: AttemptRecord | None = None  # of a retry, whose result comes after the decision


class Move(NamedTuple):
    """One fired row."""

    event: int
    at: float
    unit: Unit
    source: State
    target: State
    rule: str
    means: Meaning
    attempt: int
    failure: Failure | None
