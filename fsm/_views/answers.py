"""What people have told a run."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from .. import _classify
from .._machine.inputs import Answered, EffectBegun, RolledBack
from .._machine.state import Event, Run
from .._machine.vocabulary import Choice

_MAX_NAMED = 10  # of the items or tasks that one answer covers


class GivenAnswer(NamedTuple):
    """An answer, or a rollback. `to` is the task or item that it names, or the rollback's stage.

    `words` follow the person's name, and say what it did: a `retry` may say that a call happened.
    """

    event: int
    at: float
    choice: str
    to: str | None
    by: str
    note: str
    words: str


def answers_in(run: Run) -> Iterator[GivenAnswer]:
    effects: dict[object, str] = {}  # in words, by the event that began each and by its call
    for event in run.events:
        when = event.seq, event.at
        match said := event.input:
            case EffectBegun():
                effects[event.seq] = effects[said.call] = said.summary
            case Answered():
                words = _in_words(said, event, effects)
                yield GivenAnswer(*when, said.choice, said.task, said.by, _note(said), words)
            case RolledBack():
                words = f"rolled back to {said.stage}"
                words += "" if said.item is None else f", for item {said.item} alone"
                yield GivenAnswer(*when, "rollback", said.stage, said.by, _note(said), words)


def _note(said: Answered | RolledBack) -> str:
    return said.note and _classify.redact(said.note)


def joined(answers: Iterable[GivenAnswer]) -> Iterator[GivenAnswer]:
    """The log has an answer to many items once for each. Here it is one, whose words name them."""
    for _, same in groupby(answers, attrgetter("at", "by", "words", "note")):
        first, *others = same
        if first.to and first.choice != "rollback":
            names = [given.to or "" for given in (first, *others)]
            noun = ("items " if others else "item ") if first.to.isdigit() else ""
            more = f" and {len(names) - _MAX_NAMED:,} more" if names[_MAX_NAMED:] else ""
            words = f"{first.words} for {noun}{', '.join(names[:_MAX_NAMED])}{more}"
            first = first._replace(words=words)
        yield first


def _in_words(said: Answered, event: Event, effects: dict[object, str]) -> str:
    for step in event.steps:
        if settled := step.changes.get("settled"):
            outcome = "happened" if settled.result else "did not happen"
            return f"said that {effects[settled.call]} {outcome}"
        if undone := step.changes.get("undone"):
            return f"went on without undoing {effects[undone]}"
    if said.has_value:
        return "approved an edited output" if said.choice is Choice.APPROVE else "gave the output"
    return f"answered {said.choice}"
