"""Formats 1 and 2 knew a call by a digest that ignored which fields of a model were set."""

from itertools import takewhile
from typing import Any

from .._machine.inputs import EffectBegun, Stepped
from .._machine.state import Event
from . import calls
from .ledger import Ledger


def is_old(event: Event) -> bool:
    return event.rulebook < 3


def old_digest(ledger: Ledger, name: str, arguments: dict[str, Any], todays: str) -> str | None:
    """That digest, if a call of the run has it, which would otherwise be made again."""
    work = ledger.recording and ledger.recording.work
    events = (work.unit.run.root if work else ledger.run).events
    if not is_old(events[0]) or (digest := calls.digest(name, arguments, unset=False)) == todays:
        return None
    ids = digest[:24], ledger.digest(name, digest)  # of an effect, and of a step
    old = (event.input for event in takewhile(is_old, events))
    made = (each for each in old if isinstance(each, Stepped | EffectBegun))
    return digest if any(each.call.startswith(ids) for each in made) else None
