"""One reading of a run. Reports, diagrams, the command line and the console only format it.

A view works out each fact when it is asked for, from a run that it never changes. So making one
costs nothing beyond reading the log, and the history is replayed only for those who want it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from attrs import Factory, field, frozen

from .. import _arguments as check
from .._errors import DefinitionError
from .._log import codec
from .._log.repository import Repository, check_store
from .._machine import queries
from .._machine.activity import RunSummary, notice_due, summary_of
from .._machine.address import Address
from .._machine.admit import answerable
from .._machine.plan import Plan, UnitPlan
from .._machine.state import Event, Merge, Notification, OpenAction, Reference, Run, Stop, Unit
from .._machine.vocabulary import Outcome, State, Status
from .._values import copy
from .answers import GivenAnswer, answers_in, joined
from .batches import LARGE_BATCH, Batch, label_of, parts_of, shortfall_of, troubled_items
from .calls import Call, calls_in
from .doubts import warnings_of
from .escalation import Escalation, escalation_of
from .exports import must_fit
from .finding import observed
from .history import budget_of
from .overview import Overview
from .printed import Printed, check_stage, following, printed_in
from .records import PartHistory
from .short_message import is_stuck_agent, short_message_of
from .source import Source
from .state import RunState, state_of
from .store import Wait, wait_of
from .text import counted, spending
from .transitions import Collector, Transition, replayed

_T = TypeVar("_T")


class _Reads(property, Generic[_T]):
    """A read-only attribute, whose value is at this path."""

    def __init__(self, path: str) -> None:
        super().__init__(attrgetter(path))

    if TYPE_CHECKING:

        def __get__(self, owner: object, _: type | None = None) -> _T: ...  # type: ignore[override]


class View:
    """A run as its log has it. Get one from `view(store, run_id)`, or from a class method.

    Attributes:
        definition: The workflow as the log records it: `name`, `source` (its file), `policy`.
        events, version: Those of the log, and how many there are.
        name, lines: Whose log it is, for messages; and its text, if the view was made from that.
        started, updated: Unix times.
        paused: Whether an answer, a rollback or an interruption has left it for the next driver.
    """

    run_id = _Reads[str]("_run.run_id")
    workflow = _Reads[str]("_run.plan.name")
    definition = _Reads[Plan]("_run.plan")
    status = _Reads[Status]("_run.status")
    events = _Reads[Sequence[Event]]("_run.events")
    name = _Reads[str]("_source.name")
    lines = _Reads[Sequence[str]]("_source.lines")
    version = _Reads[int]("_run.version")
    started = _Reads[float]("_run.started")
    updated = _Reads[float]("_run.updated")
    paused = _Reads[bool]("_run.paused")
    cost = _Reads[float]("_run.cost")
    tokens = _Reads[int]("_run.tokens")

    def __init__(self, run: Run, source: Source | None = None) -> None:
        self._run, self._source = run, source or Source(run.root)

    @classmethod
    def of(cls, log: Sequence[str] | bytes | RunState, name: str = "the run") -> "View":
        """From a log's lines, the content of an export, or a `RunState`. Every line is checked.

        `name` says whose log it is, for a `CorruptRunError`.
        """
        source = Source.of(log, name)
        return cls(source.run, source)

    @classmethod
    def recorded(cls, store: Repository, run_id: str) -> "View":
        """From a stored log alone, and so the same in any process and at any time."""
        lines = check_store(store).read(check.name(run_id, "a run id"))
        if (run := cls.of(lines, f"run {run_id!r}")).run_id != run_id:
            raise codec.damage(run.name, 1, f"it is of run {run.run_id!r}")
        return run

    # --- Where it stands

    @cached_property
    def state(self) -> RunState:
        """The same run as `fsm.load` gives it, with its outputs and its activity."""
        return (None if self._run.parent else self._source.state) or state_of(self._run)

    @property
    def summary(self) -> RunSummary:
        """The summary that a store keeps of the run."""
        return self._source.summary or summary_of(self._run.root)

    @property
    def standing(self) -> str:
        """Its status, or else "degraded" if it is done with `shortfalls`."""
        return "degraded" if self.status is Status.DONE and self.shortfalls else self.status

    @cached_property
    def shortfalls(self) -> list[str]:
        """A sentence for each fallback's output, and each deferred, skipped or accepted part."""
        return [f"{part.title} {words}." for part in self.walk() if (words := part.shortfall)]

    @property
    def unpriced(self) -> str | None:
        """A model that was used, and whose price is not known."""
        return next(iter(self._source.unpriced.values()), None)

    @property
    def spent(self) -> str:
        """Its cost and tokens in words, or an empty string."""
        unknown = f": the price of {self.unpriced} is not known" if self.unpriced else ""
        return spending(self.cost, self.tokens, self.unpriced) + unknown

    @property
    def inputs(self) -> dict[str, Any]:
        return dict(copy(self._run.inputs))

    @property
    def stages(self) -> "list[Part]":
        """Every stage but those on alternative paths that were never taken."""
        return self._parts(queries.stages_in_play(self._run))

    @property
    def reached(self) -> "list[Part]":
        """The finished stages in order, and then the current one. A rollback can name these."""
        return self._parts(self._run.trail.values())

    @property
    def current(self) -> "Part | None":
        """The stage that it has reached, unless it is done."""
        return Part(self._run.current, self._source) if self._run.current else None

    @property
    def open(self) -> "list[Part]":
        """The parts that have an action: work, a gate or a wait."""
        return self._parts(self._run.open.values())

    def at(self, address: Address) -> "Part":
        """Raises `KeyError` if the run has no such part."""
        return Part(self._run.at(address), self._source)

    def walk(self, *, listed: bool = False) -> "Iterator[Part]":
        """Every part, each before those within it; or only those that are worth being `listed`."""
        return (part for stage in self.stages for part in stage.walk(listed=listed))

    def value(self, reference: Reference) -> Any:
        """The output or result that a record of the history refers to. Do not change it."""
        return self._run.value(reference)

    @property
    def needs_host(self) -> bool:
        """Whether some work or review has no `run`, and so is for a host, such as an agent."""
        plans = [unit.plan for unit in queries.family(self._run.stages.values())]
        work = (plan for plan in plans if not (plan.tasks or plan.item or plan.child))
        reviews = (review for plan in plans for review in (plan.item or plan).reviews)
        return any(plan.run is None for plan in work) or any(gate.run is None for gate in reviews)

    # --- What it needs

    @cached_property
    def escalation(self) -> Escalation | None:
        return escalation_of(self._run)

    @property
    def aborting(self) -> bool:
        """Whether an abort is recorded. The run is still `running` until its undos are made."""
        stage = self._run.current
        return stage is not None and (stage.aborted or stage.aborting)

    @cached_property
    def stopped(self) -> "list[Part]":
        """The items or tasks that can be answered by name, also after one of them has been."""
        return self._parts(answerable(self._run))

    @property
    def notification(self) -> Notification | None:
        """If one is due for the open escalation: its `tries`, the latest `at`, and who `failed`."""
        told, stage = self._run.notification, self._run.current
        if not (stage and stage.stop) or notice_due(self._run) is None:
            return None
        is_tried = told and told.escalation == stage.stop.id
        return told if is_tried else Notification(stage.stop.id, self.updated, (), 0, self.updated)

    @property
    def short_message(self) -> str | None:
        """The escalation in the five lines of the guide on stuck agents."""
        if not (stopped := self.escalation):
            return None
        return short_message_of(stopped, self.status, self.at(stopped.address).history)

    @property
    def is_stuck(self) -> bool:
        """Whether the watchdog has stopped it."""
        return bool(self.escalation and is_stuck_agent(self.at(self.escalation.address).stop))

    @property
    def warnings(self) -> list[str]:
        """A sentence for each thing that a person must know of its effects and messages."""
        has_ended = self.status in (Status.DONE, Status.ABORTED)
        return warnings_of(self._run) + [
            f"It ended without receiving {counted(len(unread), 'message')} on {topic!r}."
            for topic, unread in self._run.inbox.items()
            if unread and has_ended
        ]

    # --- Its history

    @cached_property
    def transitions(self) -> list[Transition]:
        collector = Collector()
        with must_fit(self.name, self.version):
            return [t for run in replayed(self.events, collector) for t in collector.drain(run)]

    @property
    def ever(self) -> "list[Part]":
        """Every part that has moved, also those that a later list or workflow has removed."""
        return self._parts(self._source.history.by_part)

    @property
    def gone(self) -> "list[Part]":
        """The parts of `ever` that the run no longer has."""
        present = {part.history for part in self.walk()}
        return [part for part in self.ever if part.history not in present]

    @cached_property
    def answers(self) -> list[GivenAnswer]:
        """The answers and rollbacks so far, oldest first."""
        return list(answers_in(self._run))

    def answers_after(self, event: int = 0) -> list[GivenAnswer]:
        """As a person gave them: one for all the items that it covered, which its `words` name."""
        return list(joined(given for given in self.answers if given.event > event))

    @cached_property
    def calls(self) -> list[Call]:
        """Every step and effect that the log has, oldest first."""
        return calls_in(self._run)

    def printed(self, stage: str | None = None, *, follow: bool = False) -> Iterator[Printed]:
        """What its commands printed, oldest first.

        Args:
            stage: Only this stage, and what lies within it. A task or item is `stage/task`, and a
                child's stage is its path, such as `story/3/review`.
            follow: Wait for more from the store, until the run is over, stops or loses its driver.
        """
        if stage is not None:
            check_stage(self.definition, stage)
        store = self._source.store if follow else None
        return printed_in(following(store, self.run_id) if store else replayed(self.events), stage)

    # --- For adapters that keep files in step with a run

    @property
    def parent(self) -> "Part | None":
        """For the view of a `Part.child`: that part."""
        return Part(self._run.parent, self._source) if self._run.parent else None

    @property
    def root(self) -> "View":
        """The view of the whole run."""
        return View(self._run.root, self._source) if self._run.parent else self

    @property
    def key(self) -> str:
        """Tells this run or child workflow from any other, in any store."""
        return f"{self._run.identity}@{self.started!r}"

    @property
    def requests(self) -> tuple[tuple[str, str | None, str], ...]:
        """People's latest notes with a retry or a rollback, each after its stage and task."""
        return self._run.root.requests

    @property
    def output_events(self) -> Mapping[str, Any]:
        """For each finished stage, JSON data that changes whenever its work is done again."""
        return self._run.outputs

    def newest_first(self) -> "Iterator[Part]":
        """`reached`, backwards. It costs only as much as is read."""
        return (Part(unit, self._source) for unit in reversed(self._run.trail.values()))

    def texts(self) -> Iterator[str]:
        """Every output and result in the log that is text, newest first."""
        return (value for value in reversed([*self._run.values.values()]) if isinstance(value, str))

    def notes(self, topic: str) -> list[Any]:
        """The notes of all its parts on this topic."""
        units = queries.family(self._run.stages.values())
        return [data for unit in units for noted, data in unit.notes if noted == topic]

    def _parts(self, units: Iterable[Unit]) -> "list[Part]":
        return [Part(unit, self._source) for unit in units]


@frozen(repr=False)
class Part:
    """A stage, task or item of a `View`.

    Attributes:
        definition: As the log records it: `name`, `checks`, `idempotent`, `output_file` and so on.
        attempts: How many it has begun.
        index: Among the tasks or items of its stage.
        output_event, fork_events: Its output and its forks' results, as `View.value` takes them.
        fallback: The name of the one in use.
        action: What it has open: its `id`, `role` and `gate`.
        stop: Why it is blocked or escalated: its `id`, `kind`, `signal`, `reason` and `cause`.
        checked: The checks that have passed its output.
        rollbacks: How many have reopened or withdrawn it.
        merge: How far its files are on their way into the branch round it, if they are.
        since: When its latest action was handed out.
        notes: The topic and data of each note that its handlers made, oldest first.
    """

    _unit: Unit
    _source: Source = field(
        default=Factory(lambda part: Source(part._unit.run.root), takes_self=True), eq=False
    )

    address = _Reads[Address]("_unit.address")
    definition = _Reads[UnitPlan]("_unit.plan")
    is_item = _Reads[bool]("_unit.is_item")
    state = _Reads[State]("_unit.state")
    outcome = _Reads[Outcome | None]("_unit.outcome")
    attempts = _Reads[int]("_unit.attempt")
    index = _Reads[int]("_unit.index")
    assignee = _Reads[str | None]("_unit.assignee")
    output_event = _Reads[Reference]("_unit.output")
    fork_events = _Reads[Mapping[str, int]]("_unit.forks")
    fallback = _Reads[str | None]("_unit.fallback")
    action = _Reads[OpenAction | None]("_unit.action")
    stop = _Reads[Stop | None]("_unit.stop")
    checked = _Reads[tuple[str, ...]]("_unit.checked")
    rollbacks = _Reads[int]("_unit.rollbacks")
    merge = _Reads[Merge | None]("_unit.merge")
    cost = _Reads[float]("_unit.cost")
    tokens = _Reads[int]("_unit.tokens")
    since = _Reads[float]("_unit.since")
    notes = _Reads[tuple[tuple[str, Any], ...]]("_unit.notes")

    def __repr__(self) -> str:
        return f"<Part {self.address}>"

    @property
    def name(self) -> str:
        """A stage's or task's name, or an item's index."""
        return self._unit.task or self._unit.stage

    @property
    def label(self) -> str:
        """Its name for a person. An item goes by its value, which is masked and shortened."""
        if not self.is_item:
            return self.name
        is_listed = self._unit.team.items and self._unit.team.tasks.get(self.name) is self._unit
        label = label_of(self.item if is_listed else self.history.item)
        if any(map(str.isalpha, label)):
            return label
        return f"{'item' if label == self.name else 'value'} {label}"  # "item" is for an index

    @property
    def title(self) -> str:
        """Its `label`, after those of the parts that it lies within."""
        unit = self._unit
        outer = unit.run.parent if unit.task is None else unit.team
        return f"{Part(outer, self._source).title} \u203a {self.label}" if outer else self.label

    @property
    def brief(self) -> str:
        """What it is to do, in a line: an item's `label`, or how a task's instructions begin."""
        first, _, _ = self.definition.instructions.strip().partition("\n")
        return self.label if self.is_item else label_of(first)

    @property
    def parts(self) -> "list[Part]":
        """Its tasks or items, or the stages of its child workflow."""
        return [Part(unit, self._source) for unit in parts_of(self._unit)]

    @property
    def troubled(self) -> "list[Part]":
        """Its items that have stopped, and then those that once failed."""
        return [Part(unit, self._source) for unit in troubled_items(self._unit)]

    @property
    def listed(self) -> "list[Part]":
        """Its `parts`, but of a large batch only the `troubled`."""
        is_large = self.definition.each and len(self._unit.tasks) > LARGE_BATCH
        return self.troubled if is_large else self.parts

    def walk(self, *, listed: bool = False) -> "Iterator[Part]":
        """Itself, and every part within it."""
        yield self
        if self._unit.tasks or self._unit.child:
            for part in self.listed if listed else self.parts:
                yield from part.walk(listed=listed)

    @property
    def history(self) -> PartHistory:
        """Its `entries` (transitions), `attempts`, `failures`, `stops` and `rollbacks`."""
        history = self._source.history
        is_own = self._unit.run.root is history.run  # or else the history has replayed a copy
        return history.by_part[self._unit if is_own else history.run.at(self.address)]

    @property
    def stamp(self) -> object:
        """Changes whenever anything about it does, for a cache."""
        return self._unit.changed, self._unit.plan, self._unit.team.items

    @property
    def own_attempts(self) -> int | None:
        """None for a team or a batch, whose count also grows with each answer to a part of it."""
        return None if self._unit.tasks else self.attempts

    @property
    def budget(self) -> str:
        """Such as "2/3": the round's attempts so far, and their limit."""
        in_all = f" in this round, {self.attempts} in all"
        return budget_of(self._unit) + (in_all if self.attempts != self._unit.spent else "")

    @property
    def spent(self) -> str:
        unpriced = self._source.unpriced.get(self.address)
        return spending(self.cost, self.tokens, unpriced)

    @property
    def score(self) -> int | None:
        """The lowest review score, or else the self-rating."""
        return queries.pacs_score(self._unit)

    @property
    def output(self) -> Any:
        """Its latest output, which may not have passed the gates."""
        return copy(self._unit.run.value(self._unit.output))

    @property
    def item(self) -> Any:
        """The item of the nearest `each` that it lies within."""
        is_unlisted = self.is_item and not self._unit.team.items  # after a rollback
        return None if is_unlisted else copy(queries.item_of(self._unit))

    @property
    def not_taken(self) -> bool:
        """Whether its `when` said no."""
        return self._unit.wanted is False

    @property
    def result(self) -> str:
        """Its outcome for a person, or nothing."""
        return "not taken" if self.not_taken else self.outcome or ""

    @property
    def shortfall(self) -> str | None:
        """How it falls short of a clean pass, unless only a part within it does."""
        return shortfall_of(self._unit)

    @property
    def batch(self) -> Batch | None:
        """The counts of its items, once it has any. A rollback keeps them until the next list."""
        is_listed = self._unit.items is not None or self._unit.tasks
        return Batch(self._unit) if self.definition.each and is_listed else None

    @property
    def wait(self) -> Wait | None:
        return wait_of(self._unit, self._source.records)

    @property
    def escalation(self) -> Escalation | None:
        """Its own escalation, if it is one of the view's `stopped` parts."""
        run = self._unit.run.root
        return escalation_of(run, self._unit) if self._unit in answerable(run) else None

    # --- For adapters that keep files in step with a run

    @property
    def view(self) -> View:
        """The view of the workflow that it is in, which may be a child."""
        return View(self._unit.run, self._source)

    @property
    def child(self) -> View | None:
        """The view of its child workflow, once that has begun."""
        return View(self._unit.child, self._source) if self._unit.child else None

    @property
    def key(self) -> str:
        """Unlike its address, this stays the same when a new list gives an item another index."""
        unit = self._unit
        return f"{unit.run.identity}/{unit.stage}/{unit.serial or unit.task or ''}"

    @property
    def fresh_start(self) -> str:
        """Changes with a rollback, a new approach, or a fallback that does not keep the files."""
        return f"{self.rollbacks} {queries.way_of(self._unit)}"

    @property
    def drafts(self) -> dict[int, Any]:
        """The last output of each attempt that gave one, by its number."""
        unit = self._unit
        return {n: copy(unit.run.value(to)) for n, to in unit.drafts.items() if to is not None}

    def is_output_of(self, attempt: int) -> bool:
        """Whether its output is the very one that this attempt gave, and not just an equal one."""
        return self._unit.drafts.get(attempt) == self._unit.output


@overload
def view(store: Repository, **filters: Any) -> Overview: ...
@overload
def view(store: Repository, run_id: str) -> View: ...
def view(store: Repository, run_id: str | None = None, **filters: Any) -> View | Overview:
    """The run as it is now, with what only the store knows: who drives it, and its services.

    With no `run_id`, the store: its `workers` and `outages`, and the figures of the runs that pass
    these filters of `fsm.find`.
    """
    if run_id is None:
        return Overview(store, **filters)
    if filters:
        raise DefinitionError("filters go with no run_id")
    run, state = observed(store, run_id)
    records = store.shared_records() if run.open else {}
    return View(run, Source(run, f"run {run_id!r}", state, store=store, records=records))
