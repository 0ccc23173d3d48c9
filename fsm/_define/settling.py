"""What is done about an effect after its call: looking it up, and undoing it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from attrs import evolve

from .. import _limits as limits
from .._errors import DefinitionError, RunBusyError, StoreError
from .._machine.effects import is_keyed, is_undoable
from .._machine.inputs import EffectEnded
from .._machine.state import Effect
from .._machine.vocabulary import Kind, Role, Settled
from .._procedures import Block, Do, Procedure, arun_calls, naps, run_calls
from .._results import Stuck
from .._values import copy, to_data
from . import bound_effects
from .attempt import Attempt, running
from .bound_effects import BoundEffect
from .declaring import Handler, is_async
from .known_effects import Known
from .ledger import Frame, Ledger, within


@contextmanager
def with_key(attempt: Attempt, key: str) -> Iterator[None]:
    token = running.set(evolve(attempt, key=key))
    try:
        yield
    finally:
        running.reset(token)


def under_lock(ledger: Ledger, call: str, key: str, procedure: Procedure) -> Procedure:
    """Runs the procedure while no thread or process of the store is at work on this effect.

    A lookup beside a try that is still under way would find nothing, and the effect be made twice.
    """
    held, store = ExitStack(), ledger.store

    def take() -> bool:
        try:
            if store:
                held.enter_context(store.hold(f"effect {call if is_keyed(call) else key}"))
        except RunBusyError:
            return False
        except StoreError as error:
            ledger.notes.trouble = error
            raise
        return True

    try:
        pauses = naps(limits.LATE_EFFECT)
        while not (yield Block(take)):
            if (pause := next(pauses, None)) is None:
                raise Stuck(Kind.TRANSIENT, "an earlier try of the effect has not ended")
            yield pause
            if ledger.closed:
                ledger.check_may_go_on(call)
        return (yield from procedure)
    finally:
        yield Block(held.close)


def unrecorded(ledger: Ledger, function: Callable[[], Any]) -> Procedure:
    """Steps within it are ordinary calls: a recorded lookup would give an old answer."""
    with within(Frame(ledger, records=False)):
        return (yield Do(function))


def look_up(attempt: Attempt, ledger: Ledger, bound: BoundEffect, key: str) -> Procedure:
    """Gives the effect's result, or `None` if it is not there."""
    assert bound.definition.lookup
    with with_key(attempt, key):
        found = yield from unrecorded(ledger, bound.partial(bound.definition.lookup))
    return None if found is False else found


def _repeat(attempt: Attempt, ledger: Ledger, bound: BoundEffect, key: str) -> Procedure:
    """For an idempotent effect, this gives its result and does nothing twice."""
    with with_key(attempt, key):
        return (yield from unrecorded(ledger, bound.partial(bound.definition.marked.function)))


def as_data(bound: BoundEffect, result: Any) -> Any:
    marked = bound.definition.marked
    return to_data(marked.keep(result), f"the result of {marked.name}")


def settle(attempt: Attempt, ledger: Ledger, effect: Effect, bound: BoundEffect) -> Procedure:
    """Records the outcome of an open effect, if that can be learnt. Gives whether it could."""
    definition, call = bound.definition, effect.begun.call
    # To repeat an effect is to make it, so that is done only if it is wanted or will be undone.
    # Its inner effects would be made anew with it, since nothing is recorded here.
    may_repeat = is_undoable(effect) if effect.unwanted else not effect.is_covered
    if definition.lookup:
        result, how = (yield from look_up(attempt, ledger, bound, effect.key)), Settled.LOOKUP
    elif definition.idempotent and may_repeat and call not in effect.unit.calls.parts:
        result, how = (yield from _repeat(attempt, ledger, bound, effect.key)), Settled.REPEAT
    else:
        return False
    happened = result is not None or how is Settled.REPEAT
    data = as_data(bound, result) if happened else None
    action = ledger.notes.action
    yield ledger.save(EffectEnded(action, call, data, 0, (), happened, how, effect.event))
    if effect.unit is ledger.unit:
        ledger.effects.learnt[call] = Known(data) if happened else None
    return True


def handler_for(role: Role, ledger: Ledger) -> Handler:
    """The handler of a `lookup` or an `undo` action."""
    effect = ledger.unit.calls.in_hand
    assert effect
    bound = bound_effects.find(ledger, effect)

    def procedure(attempt: Attempt) -> Procedure:
        if bound is None:
            raise bound_effects.not_found(effect)
        work = (_undo if role is Role.UNDO else settle)(attempt, ledger, effect, bound)
        return under_lock(ledger, effect.begun.call, effect.key, work)

    async def awaited(attempt: Attempt) -> None:
        await arun_calls(procedure(attempt))

    if bound:
        definition = bound.definition
        own = definition.undo if role is Role.UNDO else definition.lookup
        if is_async(own or definition.marked.function):
            return awaited
    return lambda attempt: run_calls(procedure(attempt))


def _undo(attempt: Attempt, ledger: Ledger, effect: Effect, bound: BoundEffect) -> Procedure:
    definition, is_open = bound.definition, effect.result is None
    if definition.undo is None:
        raise DefinitionError(f"the effect {effect.begun.name} no longer has an undo")
    result = definition.marked.restore(copy(ledger.run.value(effect.result)))
    if definition.lookup and (is_open or effect.undo_tries > 1):
        if (found := (yield from look_up(attempt, ledger, bound, effect.key))) is None:
            return  # it never happened, or an undo that was cut short has done its work
        result = found if is_open else result
    elif is_open:
        result = yield from _repeat(attempt, ledger, bound, effect.key)
    with ledger.acting():
        yield from unrecorded(ledger, bound.partial(definition.undo, result))
