"""What the history keeps of each part, beyond where the machine stands now."""

from enum import StrEnum

from attrs import Factory, define, frozen

from .._machine.failure import Failure
from .._machine.inputs import Judgement, Rating
from .._machine.state import OpenAction, Reference, Stop, Unit
from .._machine.vocabulary import Outcome
from .transitions import Transition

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
class Work:
    """An attempt, or a revision within one, as it was handed out."""

    start: Transition
    feedback: str
    assignee: str | None
    timeout: float | None
    criteria: tuple[str, ...]
    budget: str  # "2/3": the round's attempts so far, and their limit


@define
class ServiceWait:
    """One wait for a service, by a stage and all the parts within it."""

    service: str
    since: float
    until: float  # so far
    failing: bool = False  # otherwise the work only queued
    reason: str = ""
    tries: int = 0  # that failed
    given_back: int = 0  # attempts that the start of the outage had spent
    ran_out: bool = False  # of patience, for some part
    held: set[Unit] = Factory(set)
    waiting: set[Unit] = Factory(set)  # those of them that still wait


@define
class FailureRecord:
    transition: Transition
    failure: Failure
    work: Work
    detected_at: str
    gate_broke: bool
    rule: str  # that decided what follows
    next_work: Work | None = None
    wait: ServiceWait | None = None  # if a service is to blame
    tries: int = 1


@define
class AttemptRecord:
    work: Work
    round: int
    cause: Failure | Stop | None  # what ended the attempt before, which makes this one a retry
    impact: str | None  # of a fallback
    result: Result = Result.RUNNING
    end: Transition | None = None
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

    @property
    def start(self) -> Transition:
        return self.work.start

    @property
    def seconds(self) -> float | None:
        return max(self.end.at - self.start.at, 0) if self.end else None


@define(eq=False)
class Past:
    """Of one stage, task or item."""

    unit: Unit
    transitions: list[Transition] = Factory(list)
    attempts: list[AttemptRecord] = Factory(list)
    failures: list[FailureRecord] = Factory(list)
    work: Work | None = None  # the latest
    action: OpenAction | None = None  # the latest
    wait: ServiceWait | None = None  # under way
    answered: bool = False  # by a person, other than with an approval
    finished: float | None = None
    escalations: int = 0
    exhaustions: int = 0
    rollbacks: int = 0
