"""What a report keeps of a run's past, beyond where the machine stands now."""

from enum import StrEnum
from typing import Any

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
    WAITING = "WAITING"  # for a service
    GIVEN_BACK = "GIVEN_BACK"  # it failed at the start of an outage, and so is not spent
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


@define(eq=False)
class WaitRecord:
    """One wait for a service, by a stage and all that lies within it."""

    service: str
    since: float
    until: float  # so far
    failing: bool = False  # otherwise the work only waited its turn
    reason: str = ""
    tries: int = 0  # that failed
    given_back: int = 0  # attempts that the start of the outage had spent
    ran_out: bool = False  # somebody's patience
    held: set[Unit] = Factory(set)
    waiting: set[Unit] = Factory(set)  # those of them that still do

    @property
    def gave_up(self) -> bool:
        return self.ran_out and not self.waiting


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
    wait: WaitRecord | None = None  # if a service is to blame
    tries: int = 1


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
    excused: bool = False  # it followed a failure that turned out to be the start of an outage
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
    wait: WaitRecord | None = None  # under way
    answered: bool = False  # by a person, other than with an approval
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
    wait: WaitRecord | None = None
    failed: FailureRecord | None = None  # of a broken gate


@define
class Move:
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
    probes_again: bool = False  # it only repeats a wait for a service
