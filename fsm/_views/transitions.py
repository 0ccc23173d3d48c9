"""The record of a rule that fired: for the hook, for `logging` and for the history."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from attrs import evolve, frozen

from .._machine import queries
from .._machine.address import Address
from .._machine.apply import apply, begin
from .._machine.failure import Failure
from .._machine.inputs import Answered, Delayed, RolledBack, Started
from .._machine.meaning import Meaning
from .._machine.state import Event, Observer, Run, Step, Unit
from .._machine.table import RULES, STOPPED, meaning_of
from .._machine.vocabulary import Outcome, State, Status, Tactic
from .batches import LARGE_BATCH, Batch, standing
from .data import not_in_json
from .escalation import Escalation, escalation_of
from .migration import as_emitted
from .text import effort

_OF_A_TRY = Meaning.ROUTINE | Meaning.CALIBRATION_STARTED

logger = logging.getLogger("fsm")
logger.addHandler(logging.NullHandler())


@frozen(kw_only=True)
class Transition:
    """A rule that fired, and the stage, task or item as it left it.

    A stage that gives up passes through BLOCKED or ESCALATED on its way to a fallback. Only when
    the run really stops is `status` other than `running`, and `escalation` set.

    Attributes:
        address: The part. `stage` is its stage as text, such as "story/3/review" in a child
            workflow, and `task` a task's name or an item's index.
        rule, reason, means: The rule's name, its sentence, and its `Meaning`. Go by the last,
            since a later release may have other rules.
        call: The step or effect that it is about, or what the work waits for.
        cost, tokens: The part's so far.
        items, batch_sizes: Under `each`, how many items there are; and the same for each address
            of `address.lineage`.
        batch: As a stage's items are listed, their counts.
        standing: How a batch now counts the part: `done`, `failed`, `waiting` or `remaining`.
        service: The one that the part waits for.
        by: Who gave the answer or the rollback that caused it.
        paused: Whether it is the last before a running run is left for the next driver.
    """

    run_id: str
    workflow: str
    event: int
    at: float
    stage: str
    task: str | None
    source: State
    target: State
    rule: str
    reason: str
    attempt: int
    revision: int
    approach: str
    tactic: Tactic | None
    failure: Failure | None
    score: int | None
    outcome: Outcome | None
    wait_until: float | None
    call: str | None = None
    cost: float = 0.0
    tokens: int = 0
    items: int | None = None
    by: str | None = None
    status: Status = Status.RUNNING
    paused: bool = False
    escalation: Escalation | None = None
    address: Address = not_in_json(Address(""))
    means: Meaning = not_in_json(Meaning.NONE)
    service: str | None = not_in_json(None)
    batch_sizes: tuple[int | None, ...] = not_in_json(())
    batch: Batch | None = not_in_json(None)
    standing: str = not_in_json("remaining")

    @property
    def effort(self) -> str:
        """Such as "attempt 2, revision 1"."""
        return effort(self.attempt, self.revision, self.approach)

    @property
    def in_wait(self) -> bool:
        """Whether it belongs to a wait for `service`: the work is held up, or only tries again."""
        return Meaning.HELD_UP in self.means or not (self.ends_wait or self.means & ~_OF_A_TRY)

    @property
    def ends_wait(self) -> bool:
        """Whether a part that has waited for a service does so no more, unless it is held up."""
        return bool(self.failure or self.target in (State.DONE, *STOPPED) or not self.service)

    @property
    def in_large_batch(self) -> bool:
        """Whether it is of an item, or lies within one, in a batch that is too large to list."""
        levels = zip(self.address.lineage, self.batch_sizes, strict=True)
        return any(level.task and (size or 0) > LARGE_BATCH for level, size in levels)

    def __str__(self) -> str:
        cause = f" ({self.failure.kind}: {self.failure.reason!r})" if self.failure else ""
        return f"{self.run_id} {self.address}: {self.source} -> {self.target} by {self.rule}{cause}"


Hook = Callable[[Transition], object]


def transition_of(
    run: Run, unit: Unit, source: State, step: Step, /, sort: type = Transition, **more: Any
) -> Any:
    """Call it just after the step. `run` is the whole run, also for a child."""
    means, address = meaning_of(step.rule), unit.address
    sizes = tuple(map(_batch_size, queries.lineage(unit)))[::-1]
    is_timed = Meaning.WAITS in means or not unit.waits  # a message only moves the end to now
    return sort(
        run_id=run.run_id,
        workflow=run.plan.name,
        event=run.version,
        at=run.updated,
        stage=str(address.of_stage) if address.within else unit.stage,
        task=unit.task,
        source=source,
        target=step.to,
        rule=step.rule,
        reason=explain(step.rule),
        attempt=unit.attempt,
        revision=unit.revision,
        approach=unit.approach,
        tactic=unit.tactic,
        failure=None if is_failed_merge(step) else step.failure,
        score=queries.pacs_score(unit),
        outcome=unit.outcome,
        wait_until=unit.action.until if unit.action and is_timed else None,
        call=_call_in_words(unit, step) if Meaning.CALL in means else None,
        cost=unit.cost,
        tokens=unit.tokens,
        items=sizes[-1],
        address=address,
        means=means,
        service=unit.held.service.name if unit.held else None,
        batch_sizes=sizes,
        batch=Batch(unit) if Meaning.ITEMS_LISTED in means else None,
        standing=standing(unit),
        **more,
    )


def _call_in_words(unit: Unit, step: Step) -> str:
    if woken := step.changes.get("woken"):
        return f"{'got' if woken.message else 'the time is up for'} {unit.calls.latest}"
    return unit.calls.latest


def explain(rule: str) -> str:
    return RULES[rule].reason if rule in RULES else f"The rule {rule}, of another release."


def _held_up(transition: Transition, delay: Delayed) -> Transition:
    """A request that is sent again in place waits for its service, as work that is held up does."""
    means, failure = transition.means | Meaning.HELD_UP, delay.failure
    return evolve(
        transition,
        means=means,
        failure=failure,
        service=delay.service,
        wait_until=delay.until,
        call=None,
    )


def is_failed_merge(step: Step) -> bool:
    """Such a step's failure is not reported, since the work's next step has the same one."""
    return bool(step.failure) and step.to is State.CALIBRATING and "merge" in step.changes


class Collector:
    """A run's observer: collects the transitions of one event at a time, as `record` makes them.

    Live output is no transition to users. `watch` and `View.printed` give it.
    """

    def __init__(self, record: Callable[..., Any] = transition_of) -> None:
        self._record = record
        self._transitions: list[Transition] = []

    def __call__(self, run: Run, unit: Unit, source: State, step: Step) -> None:
        if Meaning.EMITTED not in meaning_of(step.rule):
            self._transitions.append(self._record(run, unit, source, step))

    def drain(self, run: Run) -> list[Transition]:
        """Call it after each event. It adds what only the whole event shows."""
        transitions, self._transitions = self._transitions, []
        received = run.events[-1].input
        if as_emitted(received) is not received:
            del transitions[0]
        if isinstance(received, Delayed) and transitions[0].call:  # unless it is late news
            transitions[0] = _held_up(transitions[0], received)
        if isinstance(received, Answered | RolledBack) and received.by:
            transitions = [evolve(transition, by=received.by) for transition in transitions]
        if transitions and run.status is not Status.RUNNING:
            transitions[-1] = evolve(
                transitions[-1], status=run.status, escalation=escalation_of(run)
            )
        elif transitions and run.paused and not run.at_work:
            transitions[-1] = evolve(transitions[-1], paused=True)
        return transitions


def _batch_size(unit: Unit) -> int | None:
    return len(unit.team.tasks) if unit.is_item or unit.items else None


def replayed(events: Iterable[Event], observer: Observer | None = None) -> Iterator[Run]:
    """Applies a run's events to a new run, and yields it after each."""
    for event in events:
        if isinstance(event.input, Started):
            run = begin(event.input, event.at)
            run.observer = observer
        apply(run, event)
        yield run


def announce(transition: Transition, hook: Hook | None) -> None:
    notable = transition.failure or transition.outcome or transition.escalation
    logger.log(logging.INFO if notable else logging.DEBUG, "%s", transition)
    if hook:
        try:
            hook(transition)
        except Exception:  # the decision is already durable; a hook must not stop the run
            logger.exception("the transition hook failed on: %s", transition)
