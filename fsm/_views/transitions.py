"""Transitions as records, for the hook, for `logging` and for reading a log back."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from attrs import evolve, field, frozen

from .._log.chain import Chain
from .._machine import queries
from .._machine.failure import Failure
from .._machine.inputs import PRINTED
from .._machine.meaning import Meaning
from .._machine.state import Run, Step, Unit
from .._machine.table import ROWS
from .._machine.vocabulary import Outcome, State, Status, Tactic
from .batches import standing
from .state import Escalation, escalation_of

logger = logging.getLogger("fsm")
logger.addHandler(logging.NullHandler())


class Level(NamedTuple):
    """One workflow on the way to a unit. Names may hold a "/", so `stage` cannot be split."""

    stage: str
    task: str | None
    items: int | None
    standing: str  # as an item: done, failed, waiting or remaining


@frozen(kw_only=True)
class Transition:
    """One fired row, and the stage or task as it left it.

    A stage that gives up passes through BLOCKED or ESCALATED on its way to a fallback. Only when
    the run really comes to rest is `status` other than `running`, and `escalation` set. `paused`
    marks the last transition before a running run is left for the next driver. `call` names the
    step or effect that it is about. `cost` and `tokens` are the stage's or task's so far.
    Under `each`, `items` counts them, and `task` is an item's index. In a child workflow, `stage`
    is the way to it, such as "story/3/review".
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
    by: str | None = None  # who gave the answer or the rollback that caused it
    status: Status = Status.RUNNING
    paused: bool = False
    escalation: Escalation | None = None
    _levels: tuple[Level, ...] = field(default=(), repr=False, eq=False)  # the outermost first
    _service: str | None = field(default=None, repr=False, eq=False)  # that it waits for

    def __str__(self) -> str:
        where = f"{self.stage}/{self.task}" if self.task else self.stage
        cause = f" ({self.failure.kind}: {self.failure.reason!r})" if self.failure else ""
        return f"{self.run_id} {where}: {self.source} -> {self.target} by {self.rule}{cause}"


Hook = Callable[[Transition], object]


class Recorder:
    """A run's observer: collects the transitions of one event at a time."""

    def __init__(self) -> None:
        self._transitions: list[Transition] = []

    def __call__(self, run: Run, unit: Unit, source: State, step: Step) -> None:
        row = ROWS.get(step.rule)
        if row and Meaning.NOTED in row.means and unit.notes[-1][0] == PRINTED:
            return  # `read_printed` gives these
        levels = tuple(map(_level, queries.lineage(unit)))[::-1]
        transition = Transition(
            run_id=run.run_id,
            workflow=run.plan.name,
            event=run.version,
            at=run.updated,
            stage=unit.place,
            task=unit.task,
            source=source,
            target=step.to,
            rule=step.rule,
            reason=row.reason if row else "A rule of another release.",
            attempt=unit.attempt,
            revision=unit.revision,
            approach=unit.approach,
            tactic=unit.tactic,
            failure=step.failure,
            score=queries.pacs_score(unit),
            outcome=unit.outcome,
            wait_until=unit.action.until if unit.action else None,
            call=unit.calls.latest if row and Meaning.CALL in row.means else None,
            cost=unit.cost,
            tokens=unit.tokens,
            items=levels[-1].items,
            by=(person.by or None) if (person := run.people.get(run.version)) else None,
            levels=levels,
            service=unit.held.service.name if unit.held else None,
        )
        self._transitions.append(transition)

    def drain(self, run: Run) -> list[Transition]:
        """Call it after each event."""
        transitions, self._transitions = self._transitions, []
        if transitions and run.status is not Status.RUNNING:
            transitions[-1] = evolve(
                transitions[-1], status=run.status, escalation=escalation_of(run)
            )
        elif transitions and run.paused and not queries.at_work(run):
            transitions[-1] = evolve(transitions[-1], paused=True)
        return transitions


def _level(unit: Unit) -> Level:
    items = len(unit.team.tasks) if unit.is_item or unit.items else None
    return Level(unit.stage, unit.task, items, standing(unit))


def transitions_in(lines: Iterable[str], name: str) -> Iterator[Transition]:
    recorder = Recorder()
    chain = Chain(name, recorder)
    for _ in chain.follow(lines):
        yield from recorder.drain(chain.run)


def announce(transition: Transition, hook: Hook | None) -> None:
    notable = transition.failure or transition.outcome or transition.escalation
    logger.log(logging.INFO if notable else logging.DEBUG, "%s", transition)
    if hook:
        try:
            hook(transition)
        except Exception:  # the decision is already durable; an onlooker must not stop the run
            logger.exception("the transition hook failed on: %s", transition)
