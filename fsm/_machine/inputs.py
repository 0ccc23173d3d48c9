"""Everything that can come in to the machine. With its time, an input decides all that follows."""

from typing import Any

from attrs import frozen

from .failure import Failure
from .plan import Plan
from .service import Holdup
from .vocabulary import Choice, Kind, Settled


@frozen
class Rating:
    """A self-rating in three dimensions, each a whole number from 0 to 100."""

    f: int
    c: int
    l: int  # noqa: E741 - the dimension's name

    @property
    def score(self) -> int:
        """pACS: an output is as good as its weakest dimension."""
        return min(self.f, self.c, self.l)

    @property
    def weakest(self) -> str:
        return "FCL"[(self.f, self.c, self.l).index(self.score)]


@frozen
class Judgement:
    """A verdict that makes sense, under the name of the check or review that gave it."""

    gate: str
    passed: bool
    reason: str = ""
    marginal: bool = False
    kind: Kind = Kind.LOGIC
    score: int | None = None
    tasks: tuple[str, ...] = ()


@frozen
class Started:
    run_id: str
    plan: Plan
    inputs: dict[str, Any]
    paused: bool = False  # it is left to a worker


@frozen
class Changed:
    plan: Plan


@frozen
class Mismatched:
    """The workflow that a driver has no longer fits the run."""

    reason: str


@frozen
class Resumed:
    """A driver takes up a run that an answer, a rollback or an interruption left paused."""


@frozen
class Answered:
    choice: Choice
    note: str = ""
    inputs: dict[str, Any] | None = None
    has_value: bool = False
    value: Any = None
    escalation: str | None = None
    task: str | None = None
    assignee: str | None = None
    drop_need: str | None = None
    edited: bool = False  # with an approval: `value` is the output as a person has changed it
    by: str = ""


@frozen
class RolledBack:
    stage: str
    note: str = ""
    by: str = ""
    item: int | None = None  # the only one of the stage's that is done again


@frozen
class Told:
    """The workflow's channels have been told of an escalation, but for those that `failed`."""

    escalation: str
    failed: tuple[int, ...] = ()
    retried: bool = False  # only those that had failed were called


@frozen
class Sent:
    """A message, for a `receive` of its topic."""

    topic: str
    data: Any
    id: str


@frozen
class Report:
    """News of one open action."""

    action: str


@frozen
class Produced(Report):
    value: Any = None
    stage: str | None = None  # the stage that the result claims to be for
    invalid: str | None = None  # how the value fails the stage's `returns`


@frozen
class Checked(Report):
    verdicts: tuple[Judgement, ...]


@frozen
class Rated(Report):
    rating: Rating


@frozen
class Reviewed(Report):
    verdict: Judgement


@frozen
class Failed(Report):
    failure: Failure
    cut_short: bool = False  # by a crash or the timeout
    timed_out: bool = False
    halted: bool = False  # the watchdog has already spent this kind's retries
    evidence: Any = None
    at_limit: bool = False  # a spending limit kept a step from beginning
    holdup: Holdup | None = None
    stuck: bool = False  # it is still at work, or has no way to settle an open effect


@frozen
class Queued(Report):
    """The handler was not called, because its service gave it no turn."""

    holdup: Holdup


@frozen
class Asked(Report):
    """The work cannot go on without an approval. `value` says where it stood."""

    reason: str
    value: Any = None
    call: str = ""  # the step or effect that asks, if it is not the handler
    evidence: Any = None


@frozen
class Wait:
    """A call that has no result yet."""

    call: str
    topic: str = ""  # a sleep has none
    until: float | None = None


@frozen
class Suspended(Report):
    """The work cannot go on until one of these calls has its result."""

    waits: tuple[Wait, ...]
    position: int = 0  # as in `Stepped`


@frozen
class Interrupted(Report):
    cut_short: bool = False  # not so if the handler paused itself, or was never called
    unwritten: int = 0  # the bytes of a result that the store could not take


@frozen
class Waited(Report):
    pass


@frozen
class Progress(Report):
    """News from a handler at work, whose action stays open. Some may also come after it."""


REUSED = "reused"  # and of those with ranges of the unit's calls that were not made again


@frozen
class Noted(Progress):
    topic: str
    data: Any


@frozen
class Stepped(Progress):
    """A step has ended. With an `error` it has no result, and is only there for a reader."""

    call: str
    name: str
    value: Any = None
    position: int = 0  # how many calls its execution has finished, counting those that it reused
    inner: tuple[str, ...] = ()  # the calls that finished within it
    emitted: tuple[Any, ...] = ()  # within it, which is emitted again whenever it is reused
    asked: dict[str, Any] | None = None  # its arguments, masked and shortened
    seconds: float = 0.0
    error: dict[str, Any] | None = None


@frozen
class EffectBegun(Progress):
    call: str
    name: str
    summary: str  # the call in words
    safe: bool = False  # if its outcome is open, the next call can settle that without a person
    undoable: bool = False
    module: str = ""  # at whose top level it is defined, if any
    arguments: dict[str, Any] | None = None  # for its lookup and undo, if they can be stored
    within: str = ""  # the effect that it is a part of
    repeats: int = 0  # the event of an earlier effect that it is, or may be. It is not made.
    unmarked: bool = False  # it is an agent's tool, which may or may not change anything
    asked: dict[str, Any] | None = None  # as in `Stepped`, unless `arguments` say the same


@frozen
class EffectEnded(Progress):
    call: str
    value: Any = None
    position: int = 0
    inner: tuple[str, ...] = ()
    happened: bool = True
    how: Settled = Settled.BY_ITSELF
    effect: int = 0  # the event that began it, if it may be another unit's
    emitted: tuple[Any, ...] = ()
    error: dict[str, Any] | None = None  # that it raised


@frozen
class Spent(Progress):
    cost: float = 0.0
    tokens: int = 0
    unpriced: str | None = None  # a model whose price is not known
    call: str = ""  # the innermost step or effect that paid


@frozen
class Delayed(Progress):
    """A request to a model has failed, and its handler waits to send it again."""

    service: str
    failure: Failure
    until: float


@frozen
class Emitted(Progress):
    pieces: tuple[Any, ...]
    restart: bool = False  # they take the place of all that the work had emitted


Input = Started | Changed | Mismatched | Resumed | Answered | RolledBack | Told | Sent | Report
