"""The records in a part's history: its transitions, attempts, failures and waits."""

from enum import StrEnum
from typing import Any

from attrs import Factory, define, frozen

from .._machine.failure import Failure
from .._machine.inputs import Judgement, Rating
from .._machine.meaning import Meaning
from .._machine.plan import UnitPlan
from .._machine.state import Changes, OpenAction, Reference, Stop, Unit
from .._machine.vocabulary import Outcome
from .transitions import Transition

PASSING = Outcome.PASSED, Outcome.DEGRADED


class Result(StrEnum):
    """How an attempt stands. STOPPED is no verdict: an approval, a broken gate, an interruption."""

    RUNNING = "RUNNING"
    WAITING = "WAITING"  # for a service, a timer or a message
    GIVEN_BACK = "GIVEN_BACK"  # it failed at the start of an outage, and so is not spent
    PASS = "PASS"
    FAIL = "FAIL"
    STOPPED = "STOPPED"


@frozen(kw_only=True)
class Entry(Transition):
    """A transition, with the part's values at that time, which the machine does not keep."""

    unit: Unit  # only to tell the parts apart, since it goes on changing
    number: int  # among those of the run
    definition: UnitPlan
    round: int
    impact: str | None  # of the fallback in use
    budget: str  # "2/3": the round's attempts so far, and their limit
    feedback: str
    assignee: str | None
    action: OpenAction | None
    timeout: float | None  # of that action
    output: Reference
    rating: Rating | None
    verdicts: tuple[Judgement, ...]
    stop: Stop | None
    changes: Changes
    resumes: bool  # a team or a child only goes on, which is no new attempt
    is_suspended: bool  # its work waits for a timer or a message
    is_exhausted: bool  # it has spent the round's attempts
    is_first: bool  # of its event, and so the one that the input is about
    of_merge: bool  # it follows from a merge that has failed


@define
class ServiceWait:
    """One wait for a service, by a stage and all the parts within it."""

    start: Entry
    service: str
    since: float
    until: float  # so far
    failing: bool = False  # otherwise the work only queued
    reason: str = ""
    tries: int = 0  # that failed
    given_back: int = 0  # attempts that the start of the outage had spent
    ran_out: bool = False  # some part waited for as long as it may, and gave up
    held: "set[PartHistory]" = Factory(set)
    waiting: "set[PartHistory]" = Factory(set)  # those of them that still wait


@define
class FailureRecord:
    entry: Entry
    failure: Failure
    work: Entry  # that handed out the attempt or revision
    detected_at: str
    rule: str  # that decided what follows
    next_work: Entry | None = None
    wait: ServiceWait | None = None  # if a service is to blame
    tries: int = 1

    @property
    def gate_broke(self) -> bool:
        return Meaning.GATE_BROKE in self.entry.means and not self.wait


@define
class AttemptRecord:
    start: Entry
    cause: Failure | Stop | None  # what ended the attempt before, which makes this one a retry
    judged: Entry | None = None  # has its latest output, and what the gates said of it
    result: Result = Result.RUNNING
    verified: bool | None = None
    end: Entry | None = None
    ending: Failure | Stop | None = None
    excused: bool = False  # it followed a failure that turned out to be the start of an outage
    revisions: list[Entry] = Factory(list)
    cost: float = 0.0  # of its work and its gates, also if that was reported after its end
    tokens: int = 0
    unpriced: str | None = None  # a model that it used, and whose price is not known

    @property
    def seconds(self) -> float | None:
        return max(self.end.at - self.start.at, 0) if self.end else None

    @property
    def output(self) -> Reference:
        return self.judged.output if self.judged else None

    @property
    def score(self) -> int | None:
        return self.judged.score if self.judged else None


@frozen
class Rollback:
    """A stage was `reopened`, for a failure or else by a person, and later ones `withdrawn`."""

    reopened: Entry
    failed: Entry | None
    withdrawn: list[Entry]


@define(eq=False)
class PartHistory:
    """The history of one stage, task or item."""

    entries: list[Entry] = Factory(list)
    attempts: list[AttemptRecord] = Factory(list)
    failures: list[FailureRecord] = Factory(list)
    stops: list[tuple[Entry, Stop]] = Factory(list)  # of the run, with this part in trouble
    rollbacks: list[Rollback] = Factory(list)  # that led to it
    waits: list[ServiceWait] = Factory(list)  # of an outermost stage
    item: Any = None  # of an item, which a later list may leave out
    work: Entry | None = None  # the latest
    action: OpenAction | None = None  # the latest
    wait: ServiceWait | None = None  # under way
    answered: bool = False  # an answer has moved it, other than `approve` or `deny`
    finished: float | None = None
    escalations: int = 0  # of an outermost stage: how often the run stopped there
    exhaustions: int = 0
