"""What is done about an effect after its call: looking it up, and undoing it."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import Any

from attrs import evolve

from .. import _limits as limits
from .._errors import DefinitionError, RunBusyError, StoreError
from .._machine.effects import is_keyed, is_undoable
from .._machine.inputs import EffectEnded
from .._machine.state import Effect
from .._machine.vocabulary import Kind, Role, Settled
from .._procedures import Block, Do, Nap, Procedure, arun_calls, run_calls
from .._results import Stuck
from .._values import copy, to_data
from . import makers
from .attempt import Attempt, running
from .declaring import Handler
from .ledger import POLL, Frame, Ledger, within
from .makers import Made
from .record import Known
from .workflow import is_async


@contextmanager
def with_key(attempt: Attempt, key: str) -> Iterator[None]:
    token = running.set(evolve(attempt, key=key))
    try:
        yield
    finally:
        running.reset(token)


def holding(ledger: Ledger, call: str, key: str, procedure: Procedure) -> Procedure:
    """Runs the procedure while no thread or process of the store is at work on this effect.

    A lookup beside a try that is still under way would find nothing, and the effect be made twice.
    """
    held, store, deadline = ExitStack(), ledger.store, monotonic() + limits.LATE_EFFECT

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
        while not (yield Block(take)):
            if monotonic() > deadline:
                raise Stuck(Kind.TRANSIENT, "an earlier try of the effect has not ended")
            yield Nap(POLL, Future())
            if ledger.closed:
                ledger.check_wanted(call)
        return (yield from procedure)
    finally:
        yield Block(held.close)


def unrecorded(ledger: Ledger, function: Callable[[], Any]) -> Procedure:
    """Steps within it are ordinary calls: a recorded lookup would give an old answer."""
    with within(Frame(ledger, records=False)):
        return (yield Do(function))


def look_up(attempt: Attempt, ledger: Ledger, made: Made, key: str) -> Procedure:
    """Gives the effect's result, or `None` if it is not there."""
    assert made.definition.lookup
    with with_key(attempt, key):
        found = yield from unrecorded(ledger, made.of(made.definition.lookup))
    return None if found is False else found


def as_data(made: Made, result: Any) -> Any:
    durable = made.definition.durable
    return to_data(durable.keep(result), f"the result of {durable.name}")


def settle(attempt: Attempt, ledger: Ledger, effect: Effect, made: Made) -> Procedure:
    """Records the outcome of an open effect, if that can be learnt. Gives whether it could."""
    definition, call = made.definition, effect.begun.call
    # To repeat an effect is to make it, so that is done only if it is wanted or will be undone.
    # Its parts would be made anew with it, since nothing is recorded here.
    may_repeat = is_undoable(effect) if effect.unwanted else not effect.is_covered
    if definition.lookup:
        result, how = (yield from look_up(attempt, ledger, made, effect.key)), Settled.LOOKUP
    elif definition.idempotent and may_repeat and call not in effect.unit.calls.parts:
        with with_key(attempt, effect.key):
            result = yield from unrecorded(ledger, made.of(definition.durable.function))
        how = Settled.REPEAT
    else:
        return False
    happened = result is not None or how is Settled.REPEAT
    data = as_data(made, result) if happened else None
    action = ledger.notes.action
    yield ledger.saving(EffectEnded(action, call, data, 0, (), happened, how, effect.event))
    if effect.unit is ledger.unit:
        ledger.record.learnt[call] = Known(data) if happened else None
    return True


def handler_for(role: Role, ledger: Ledger) -> Handler:
    """The handler of a `lookup` or an `undo` action."""
    effect = ledger.unit.calls.in_hand
    assert effect
    made = makers.find(ledger, effect)

    def procedure(attempt: Attempt) -> Procedure:
        if made is None:
            raise makers.out_of_reach(effect)
        work = (_undo if role is Role.UNDO else settle)(attempt, ledger, effect, made)
        return holding(ledger, effect.begun.call, effect.key, work)

    async def awaited(attempt: Attempt) -> None:
        await arun_calls(procedure(attempt))

    if made:
        definition = made.definition
        own = definition.undo if role is Role.UNDO else definition.lookup
        if is_async(own or definition.durable.function):
            return awaited
    return lambda attempt: run_calls(procedure(attempt))


def _undo(attempt: Attempt, ledger: Ledger, effect: Effect, made: Made) -> Procedure:
    definition, is_open = made.definition, effect.result is None
    if definition.undo is None:
        raise DefinitionError(f"the effect {effect.begun.name} no longer has an undo")
    result = definition.durable.restore(copy(ledger.run.value(effect.result)))
    if definition.lookup and (is_open or effect.undo_tries > 1):
        if (found := (yield from look_up(attempt, ledger, made, effect.key))) is None:
            return  # it never happened, or an undo that was cut short has done its work
        result = found if is_open else result
    elif is_open:  # it is idempotent, so this tells its result and does nothing twice
        with with_key(attempt, effect.key):
            result = yield from unrecorded(ledger, made.of(definition.durable.function))
    with ledger.acting():
        yield from unrecorded(ledger, made.of(definition.undo, result))
