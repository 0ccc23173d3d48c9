"""Recognises the calls that formats 1 and 2 stored, which would otherwise be made again."""

from itertools import takewhile
from typing import Any

from .._machine.inputs import EffectBegun, Stepped
from .._machine.state import Event
from .._machine.vocabulary import Kind
from .._results import Halt
from . import calls
from .ledger import Ledger


def is_old(event: Event) -> bool:
    return event.rulebook < 3


def old_digest(ledger: Ledger, name: str, arguments: dict[str, Any], todays: str) -> str | None:
    """The digest that ignores which fields of a model were set, if a call of the run has it."""
    work = ledger.recording and ledger.recording.work
    events = (work.unit.run.root if work else ledger.run).events
    if not is_old(events[0]) or (digest := calls.digest(name, arguments, unset=False)) == todays:
        return None
    ids = digest[:24], ledger.digest(name, digest)  # of an effect, and of a step
    old = (event.input for event in takewhile(is_old, events))
    made = (each for each in old if isinstance(each, Stepped | EffectBegun))
    return digest if any(each.call.startswith(ids) for each in made) else None


def made_as_a_step(ledger: Ledger, call: str, tool: str) -> Halt | None:
    """Why to ask a person before an unmarked tool is called, which those formats kept as a step.

    If the work no longer comes to such a step, nothing else would show that the tool has run.
    """
    events = ledger.run.events
    if not is_old(events[0]):
        return None
    made = ledger.unit.calls
    old = (events[event - 1] for event, _ in list(made.steps.values()))
    steps = (event.input for event in old if is_old(event))
    ids = (step.call for step in steps if isinstance(step, Stepped) and step.name == tool)
    if (missed := next((id for id in ids if id not in ledger.reached), None)) is None:
        return None
    if call in made.effects or call in made.cleared:  # a person has been asked
        ledger.reached.add(missed)
        return None
    return Halt(Kind.TRANSIENT, f"{tool} was called before the upgrade")
