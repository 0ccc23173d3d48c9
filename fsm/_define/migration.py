"""Formats 1 and 2 kept an agent's unmarked tool call as a step, known by its place in the talk.

If the work no longer comes to such a step, nothing else would show that the tool has run.
"""

from .._machine.inputs import Stepped
from .._machine.vocabulary import Kind
from .._procedures import Procedure
from .._results import Halt
from .digest_migration import is_old
from .effect_call import EffectCall


def ask_if_made_as_a_step(call: EffectCall, tool: str) -> Procedure:
    ledger, events = call.ledger, call.ledger.run.events
    if not is_old(events[0]):
        return
    calls = ledger.unit.calls
    old = (events[event - 1] for event, _ in list(calls.steps.values()))
    steps = (event.input for event in old if is_old(event))
    ids = (step.call for step in steps if isinstance(step, Stepped) and step.name == tool)
    if (missed := next((id for id in ids if id not in ledger.reached), None)) is None:
        return
    if call.id in calls.effects or call.id in calls.cleared:  # a person has been asked
        ledger.reached.add(missed)
        return
    yield from call.ask_a_person(Halt(Kind.TRANSIENT, f"{tool} was called before the upgrade"))
