"""Where a run stands. Only `apply` changes any of this.

Outputs are held by reference, as the number of the event that brought them: the machine never
looks inside one, and "the very output that the gates passed" is a comparison of two integers.
"""

from collections import deque
from collections.abc import Callable
from enum import StrEnum, auto
from typing import Any

from attrs import Factory, define, field, frozen

from .address import Address
from .failure import Failure
from .inputs import EffectBegun, Input, Judgement, Rating, Wait
from .plan import Plan, UnitPlan
from .service import Held
from .vocabulary import (
    Kind,
    Outcome,
    Recipient,
    Role,
    Settled,
    Signal,
    State,
    Status,
    Tactic,
)

# The version of the rules, which a log records. Correcting a rule raises it.
RULEBOOK = 3

Changes = dict[str, Any]  # new values for fields of a Unit
# The output of a team or of a child has one for each name, and that of an `each` one for each item.
Reference = int | dict[str, Any] | list[Any] | None


class Due(StrEnum):
    """What a PENDING unit does when its turn comes."""

    ATTEMPT = auto()
    REVISION = auto()
    FALLBACK = auto()
    RESUME = auto()
    DETOUR = auto()  # its alternative path, once it is approved
    SKIP = auto()  # these three once its effects are settled or undone
    DEFERRAL = auto()
    ACCEPTANCE = auto()


class Cause(StrEnum):
    """Why a unit stopped, as far as that changes what an answer does."""

    FAILURE = auto()
    APPROVAL = auto()
    BROKEN_GATE = auto()
    LIMIT = auto()  # of spending
    EFFECT = auto()  # whose outcome is unknown
    UNDO = auto()  # that gave up
    MISMATCH = auto()  # of the workflow and the run


class Owner(StrEnum):
    """Who has an open action. That tells when its work is lost."""

    DRIVER = auto()  # holds the run while it works, so a run that nobody holds has lost it
    HOST = auto()  # steps the run and holds nothing, so only a timeout or its own word tells


@frozen
class OpenAction:
    """An action that has been handed out."""

    id: str
    role: Role
    gate: str | None = None  # the fork or review, the event that began an effect, or the service
    stand_in: str | None = None  # "alternative" or "second_opinion"
    until: float | None = None  # the end of a wait


@frozen
class Stop:
    """Why a unit is BLOCKED or ESCALATED."""

    id: str
    rule: str
    origin: State
    state: State
    kind: Kind
    signal: Signal
    to: Recipient
    reason: str
    cause: Cause = Cause.FAILURE
    protected: bool = False
    task: str | None = None
    evidence: Any = None
    of_child: bool = False  # it only passes on the stop of its child workflow


def event_of(escalation: str) -> int:
    """The event at which a `Stop` with this id was made."""
    return int(escalation[1:])


@frozen
class Settlement:
    """What a person has said of an effect: the reference to its result, or that it has none."""

    call: str
    result: int | None = None


@frozen
class Woken:
    """The result of a call that waited: the event that brought its message, or its timeout."""

    call: str
    message: int | None = None


@frozen
class Merge:
    """How far a unit's files are on their way into the branch round it. Units go by their path."""

    commit: str = ""  # that merges the branch with them, once there is one
    work: tuple[str, ...] = ()  # the unit that is to mend it, if it fails
    checks: tuple[tuple[str, ...], ...] = ()  # those whose checks have yet to pass on it


@define(eq=False)
class Effect:
    """An effect that has happened, or may have."""

    begun: EffectBegun
    event: int
    unit: "Unit" = field(repr=False)
    edition: int
    maker: tuple[Role, str | None]  # the role and the gate of its action
    key: str  # for idempotency
    result: int | None = None  # a reference, once it is known to have happened
    how: Settled = Settled.BY_ITSELF
    inner: tuple[str, ...] = ()
    source: "Effect | None" = field(default=None, repr=False)  # the one that it is, or may be
    sharers: "dict[Effect, None]" = field(factory=dict, repr=False)  # whose source it is
    unwanted: bool = False  # the work that made it has been set aside
    lost_to: int = -1  # its unit's edition, if it was work round that unit that set it aside
    undo_tries: int = 0

    # While it has no result.
    is_stuck: bool = False  # only its own end or a person can settle it
    is_covered: bool = False  # a person who was shown it has ended its work
    is_left: bool = False  # to that person


@define
class Calls:
    """The steps and effects of one unit, by call. `calls.py` keeps this."""

    steps: dict[str, tuple[int, tuple[str, ...]]] = Factory(dict)  # the result, and inner calls
    effects: dict[str, Effect] = Factory(dict)  # oldest first
    open: dict[str, Effect] = Factory(dict)  # those whose outcome is not known
    cleared: dict[str, Effect] = Factory(dict)  # those that turned out not to have happened
    parts: dict[str, set[str]] = Factory(dict)  # the effects within an effect
    around: dict[str, list[Effect]] = Factory(dict)  # the unmarked tools round an effect
    times_undone: dict[str, int] = Factory(dict)
    undone: list[tuple[int, int]] = Factory(list)  # the events between which an effect stood
    set_aside: int = -1  # the edition whose effects were undone by work round it
    in_hand: Effect | None = None  # of its latest undo, lookup or question; maybe another unit's
    latest: str = ""  # the latest call, in words

    # Sleeps and waits for messages. `waiting.py` keeps these.
    deadlines: dict[str, float | None] = Factory(dict)
    woken: dict[str, int | None] = Factory(dict)  # as in `Woken`
    messages: dict[str, list[tuple[int, int]]] = Factory(dict)  # by topic: the event, and edition
    latest_waits: tuple[Wait, ...] = ()
    suspended: str = ""  # the action that reported those, until work is handed out again
    resumes: str = ""  # and then, for that work
    has_news: bool = False  # a call has got a result that no work has seen

    emitted: list[Any] = Factory(list)  # by the work, and not taken back

    # Of the latest edition of the work that finished a call.
    edition: int = -1
    brief: tuple[Tactic | None, str] = (None, "")  # its tactic and feedback at that time
    recorded: int = 0
    reached: int = 0  # how many calls the latest execution finished
    furthest: int = 0  # and any before it


@frozen
class Setback:
    """An earlier failure.

    Attributes:
        attempt, revision, approach: The work that met it.
        state: Where the stage was: RUNNING for the work's own failure, else at a gate.
        kind, reason, rule, traceback: As in `Failure`.
    """

    attempt: int
    revision: int
    approach: str
    state: State
    kind: Kind
    reason: str
    rule: str
    traceback: str = field(default="", repr=False, eq=False)


@define  # never changed, but a frozen class is slower to make
class Step:
    """One fired rule, complete enough to apply without the table."""

    rule: str
    stage: str
    task: str | None
    to: State
    changes: Changes
    failure: Failure | None = None
    path: tuple[str, ...] = ()  # of the child workflow that the stage is in


@define  # likewise
class Event:
    """What came in, when, and what the machine made of it. `seq` counts from 1."""

    seq: int
    at: float
    input: Input
    steps: tuple[Step, ...]
    owner: Owner = Owner.DRIVER  # of the actions that the steps hand out
    rulebook: int = RULEBOOK


@define(eq=False)
class Unit:
    """A stage or a task. `_log/format.py` lists the fields that a step may change."""

    run: "Run" = field(repr=False)  # its workflow's, which may be a child
    plan: UnitPlan
    stage: str
    task: str | None = None

    state: State = State.PENDING
    outcome: Outcome | None = None
    action: OpenAction | None = None
    stop: Stop | None = None

    # Over the whole run.
    round: int = 1
    attempt: int = 0
    edition: int = 0  # goes up when the work is to be done differently
    gave_up: bool = False
    rolled_back: bool = False
    aborted: bool = False
    may_start: bool = False
    dropped: tuple[str, ...] = ()  # needs that an answer took away
    wanted: bool | None = None  # what `when` said
    items: int | None = None  # a reference to what `each` gave
    named: tuple[str, ...] = ()  # tasks in the lead's latest rejection

    # In this round.
    spent: int = 0
    kinds: dict[str, int] = Factory(dict)
    verify_failures: int = 0
    review_failures: int = 0
    rejections: dict[str, int] = Factory(dict)
    yellow_revised: bool = False
    extended: bool = False
    fallbacks_used: tuple[str, ...] = ()
    first_stop: Stop | None = None  # set once the round has gone over to fallbacks
    first_output: Reference = None  # the output and the feedback at that moment
    first_feedback: str = ""
    fallback_failures: int = 0  # of the fallback in use, that a wait might cure
    fallback_retries: int = 0  # of all its fallbacks, after other failures
    reassigned: str | None = None
    held: Held | None = None

    # The attempt under way, or the one that is due.
    due: Due = Due.ATTEMPT
    revision: int = 0
    approach_index: int = 0
    used_index: int = 0  # of the latest attempt that really began
    fallback: str | None = None
    taken_over: str = ""  # the way of working whose files the fallback goes on with
    tactic: Tactic | None = None
    feedback: str = ""
    approved: int | None = None
    approved_calls: dict[str, int] = Factory(dict)  # those that asked for themselves
    denied_calls: dict[str, str] = Factory(dict)  # and the note of each that was refused
    asking: str = ""  # the call that asked last
    waits: tuple[Wait, ...] = ()  # the work goes on once one of these has its result
    woken: Woken | None = None  # setting it tells `waiting.py` to act

    # The latest output, and what the gates have said of it.
    output: Reference = None
    checked: tuple[str, ...] = ()
    rating: Rating | None = None
    forks: dict[str, int] = Factory(dict)
    verdicts: tuple[Judgement, ...] = ()
    stood_in: bool = False
    may_finish: bool = False
    edited: bool = False  # by a person, before approving it
    gate_errors: int = 0
    gate_waits: int = 0
    gate_feedback: str = ""
    merge: Merge | None = None  # once they have all passed it

    # Effects. Setting any but the last tells `calls.py` to act.
    owes: int = 0  # the latest event at which its effects became due to be undone
    aborting: bool = False  # all the run's effects are due to be undone, and then it ends
    undone: int = 0  # the event of the effect that it has just undone
    settled: Settlement | None = None
    stuck: int = 0  # the event of the effect that its lookup could not settle
    covers: int = 0  # the latest answer that ended it while an effect was open
    left: int = 0  # the event of the open effect that it has just left to that person
    undo_failures: int = 0  # of the undo or the lookup in hand

    # Kept by `apply`, never named by a step.
    changed: int = 0  # the latest event that moved it, or anything within it
    since: float = 0.0  # when the open action was handed out
    owner: Owner = Owner.DRIVER  # who has it
    previous: Reference = None  # the output that stood when the latest work was handed out
    drafts: dict[int, Reference] = Factory(dict)  # each attempt's last output, by its number
    time_left: float | None = None  # of the run's `max_time`, when the action was handed out
    service_fails: bool = False  # the one that it last waited for did, and was not just busy
    cost: float = 0.0
    tokens: int = 0
    owed_order: list[int] = Factory(list)  # of a task: as in `Run`
    has_calls: bool = False  # most units have none
    _calls: Calls | None = None
    history: tuple[Setback, ...] = ()
    notes: tuple[tuple[str, Any], ...] = ()
    rollbacks: int = 0  # that have reopened or withdrawn it
    stopped_tasks: int = 0  # how many of its tasks are BLOCKED or ESCALATED
    serial: str = ""  # of an item, which keeps it when a later list gives it another index
    digest: str = ""  # of that item
    index: int = 0  # among the tasks of its team
    tasks: "dict[str, Unit]" = Factory(dict)
    roster: "list[Unit]" = field(factory=list, repr=False)  # its tasks by index
    merges: "dict[Unit, None]" = field(factory=dict, repr=False)  # the queue of those, or itself
    child: "Run | None" = field(default=None, repr=False)
    dependents: "tuple[Unit, ...]" = field(default=(), repr=False)
    follower: "Unit | None" = field(default=None, repr=False)  # the next stage on the same path
    replaces: "Unit | None" = field(default=None, repr=False)  # the stage whose path this is

    @property
    def calls(self) -> Calls:
        self._calls, self.has_calls = self._calls or Calls(), True
        return self._calls

    @property
    def started(self) -> bool:
        asked = self.action is not None or self.wanted is not None or self.items is not None
        return self.attempt > 0 or self.state is not State.PENDING or asked

    @property
    def team(self) -> "Unit":
        """The stage that it is a task of, or itself."""
        return self if self.task is None else self.run.stages[self.stage]

    @property
    def is_item(self) -> bool:
        return self.task is not None and self.team.plan.each is not None

    @property
    def address(self) -> Address:
        parent = self.run.parent
        return Address(self.stage, self.task, parent.address if parent else None)

    @property
    def approach(self) -> str:
        approaches = self.plan.approaches
        return self.fallback or approaches[self.approach_index % len(approaches)]

    @property
    def description(self) -> str:
        """Of the approach."""
        texts = () if self.fallback else self.plan.descriptions
        return texts[self.approach_index % len(texts)] if texts else ""

    @property
    def assignee(self) -> str | None:
        """The first assignee has two attempts, each of the others one; the last has the rest."""
        if self.reassigned or not self.plan.assignees:
            return self.reassigned
        return self.plan.assignees[min(max(self.spent - 2, 0), len(self.plan.assignees) - 1)]

    @property
    def needs(self) -> list[str]:
        return [need for need in self.plan.needs if need not in self.dropped]


@frozen
class Notification:
    """How far an escalation has been told."""

    escalation: str
    at: float
    failed: tuple[int, ...]  # channels
    tries: int  # since every channel was last called
    all_at: float  # when every channel was last called


_RESTING = {State.BLOCKED: Status.BLOCKED, State.ESCALATED: Status.ESCALATED}


@define(eq=False)
class Run:
    """A run, or a child workflow within one. A child uses only its plan and its own indexes."""

    run_id: str
    plan: Plan
    identity: str  # a digest of how the run began, for idempotency keys
    first_inputs: dict[str, Any]
    inputs: dict[str, Any]
    started: float
    updated: float = 0.0
    version: int = 0
    paused: bool = False  # nothing is handed out until a driver resumes it
    owner: Owner = Owner.DRIVER  # of the latest event
    events: list[Event] = field(factory=list, repr=False)
    unwritten: int = 0  # bytes that the store could not take, until the run is resumed
    issued: int = 0  # actions so far
    cost: float = 0.0
    tokens: int = 0
    typical: tuple[float, float] = (0.0, 0.0)  # the cost and the tokens to expect of a call
    unpriced: str | None = None  # a model that was used, and whose price is not known
    active: float = 0.0  # seconds, less those that it rested or was paused
    values: dict[int, Any] = Factory(dict)
    stages: dict[str, Unit] = Factory(dict)
    notification: Notification | None = None
    # The latest notes of retries and rollbacks: (stage, task or item if one was named, note).
    requests: tuple[tuple[str, str | None, str], ...] = ()
    observer: "Observer | None" = None
    inbox: dict[str, deque[tuple[int, float]]] = Factory(dict)  # unread, by topic: event and time
    unread: int = 0
    message_ids: set[str] = Factory(set)

    parent: Unit | None = field(default=None, repr=False)
    path: tuple[str, ...] = ()  # the stages and items that lead to this child
    children: "dict[tuple[str, ...], Run]" = field(factory=dict, repr=False)  # at any depth

    # Indexes, so that no event costs more in a long run or a large team.
    current: Unit | None = None
    trail: dict[str, Unit] = Factory(dict)  # the finished stages in order, then the current one
    outputs: dict[str, tuple[int, Reference]] = Factory(dict)  # by name: (position, output)
    open: dict[str, Unit] = Factory(dict)  # by action id, children included
    at_work: int = 0  # how many of those are not waits
    hosted: int = 0  # how many of them a host has
    busy: dict[Unit, None] = Factory(dict)  # its units that have an action or a running child
    parked: set[Unit] = Factory(set)  # those of them that only wait, and hold no slot
    awaiting: dict[Unit, tuple[Wait, ...]] = Factory(dict)  # those whose open wait is for a call
    listeners: dict[str, dict[Unit, None]] = Factory(dict)  # the same, by topic
    agenda: list[int] = Factory(list)  # a heap of tasks that may be able to move
    actors: dict[str, Unit] = Factory(dict)  # by action id, also once it has closed
    effects: dict[int, Effect] = Factory(dict)  # by event, as the next two: all that stand or may
    doubts: dict[int, Effect] = Factory(dict)  # open ones that no work will come back to
    owed: dict[int, Effect] = Factory(dict)  # those that are to be undone
    owed_order: list[int] = Factory(list)  # a heap of this workflow's, negated: the newest is first
    keyed: dict[str, dict[Effect, None]] = Factory(dict)  # by call

    @property
    def root(self) -> "Run":
        return self.parent.run.root if self.parent else self

    @property
    def status(self) -> Status:
        if self.current is None:
            return Status.DONE
        if self.current.aborted:
            return Status.ABORTED
        return _RESTING.get(self.current.state, Status.RUNNING)

    def at(self, address: Address) -> Unit:
        run = self.root.children[address.within.path] if address.within else self.root
        return run.unit(address.stage, address.task)

    def unit(self, stage: str, task: str | None) -> Unit:
        return self.stages[stage] if task is None else self.stages[stage].tasks[task]

    def unit_of(self, step: Step) -> Unit:
        return (self.children[step.path] if step.path else self).unit(step.stage, step.task)

    def value(self, reference: Reference) -> Any:
        if isinstance(reference, dict):
            return {task: self.value(output) for task, output in reference.items()}
        if isinstance(reference, list):
            return [self.value(output) for output in reference]
        return None if reference is None else self.values[reference]


Observer = Callable[[Run, Unit, State, Step], None]  # after each step, with the state it left
