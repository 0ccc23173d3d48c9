"""How an answer to an escalation is addressed, and which answers a run has been given."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._log.chain import Chain
from .._machine import queries
from .._machine.inputs import Answered, RolledBack
from .._machine.state import Run, Unit
from .._machine.vocabulary import Choice, State
from .escalation import Escalation


def answer_options(escalation: Escalation, choice: Choice) -> list[str]:
    """Without a task or an item, `accept` and `skip` would be for the whole stage."""
    options = ["--escalation", escalation.id]
    if choice in (Choice.ACCEPT, Choice.SKIP):
        if escalation.task:
            options += ["--task", escalation.task]
        if escalation.item is not None:
            options += ["--item", str(escalation.item)]
    return options


def addressee(run: Run, escalation: Escalation, part: Unit | None = None) -> Unit:
    """What such an `accept` or `skip` reaches. Only the outermost item or task can be named."""
    speaker = queries.speaker(part or run.stages[escalation.stage])
    parts = [unit for unit in queries.lineage(speaker) if unit.task is not None]
    unit = parts[-1] if parts else speaker
    while unit.stop and unit.stop.of_child and unit.child and unit.child.current:
        unit = unit.child.current
    return unit


def stopped_parts(run: Run) -> list[Unit]:
    """The items or tasks that can be answered by name. They still can once one of them has been."""
    stage = run.current
    if stage is None or stage.aborted or stage.aborting:
        return []
    while stage.child and stage.child.current and not stage.fallback:
        stage = stage.child.current
    is_open = stage.stop.task if stage.stop else stage.state is State.PENDING
    return sorted(queries.stopped_tasks(stage), key=lambda part: part.index) if is_open else []


def request_of(escalation: Escalation) -> str:
    return escalation.request


class Given(NamedTuple):
    """An answer or a rollback, as the log has it. `to` is the stage, task or item that it names."""

    event: int
    at: float
    choice: str
    to: str | None
    by: str
    note: str


def answers_in(lines: Iterable[str], name: str) -> Iterator[Given]:
    for event in Chain(name).follow(lines):
        match said := event.input:
            case Answered():
                yield Given(event.seq, event.at, said.choice, said.task, said.by, said.note)
            case RolledBack():
                yield Given(event.seq, event.at, "rollback", said.stage, said.by, said.note)
