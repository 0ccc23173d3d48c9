"""The guards and changes of the rules that settle effects: doubts, lookups and undos.

A skip, a deferral, an acceptance or an abort is held until the effects that it covers are settled.
"""

from collections.abc import Iterable

from . import changes, effects, guards, queries, stops
from .changes import OPEN
from .state import Cause, Changes, Due, Effect, Unit
from .turn import Turn
from .vocabulary import Kind, Recipient, Role, Signal, State

# --- Guards


def _stuck_doubt(turn: Turn) -> Effect | None:
    if not turn.run.effects or guards.is_waiting(turn) or queries.is_undo_or_lookup(turn.unit):
        return None
    effect = effects.next_doubt(turn.run, turn.unit)
    return effect if effect and effect.is_stuck else None


def doubt_needs_a_person(turn: Turn) -> bool:
    return _stuck_doubt(turn) is not None


def doubt_is_covered(turn: Turn) -> bool:
    effect = _stuck_doubt(turn)
    return effect is not None and effect.is_covered


def lookup_due(turn: Turn) -> bool:
    return guards.has_doubt(turn) and guards.has_slot(turn)


def is_looking_up(turn: Turn) -> bool:
    return queries.has_role(turn.unit, Role.LOOKUP)


def lookup_settled(turn: Turn) -> bool:
    return is_looking_up(turn) and not effects.is_open(turn.unit.calls.in_hand)


def lookup_has_tries(turn: Turn) -> bool:
    return is_looking_up(turn) and not guards.is_last_try(turn)


def undo_due(turn: Turn) -> bool:
    return guards.owes_undo(turn) and guards.has_slot(turn)


def is_undoing(turn: Turn) -> bool:
    return queries.has_role(turn.unit, Role.UNDO)


def undo_tries_spent(turn: Turn) -> bool:
    return is_undoing(turn) and guards.is_last_try(turn)


def _need_settling(made: Iterable[Effect]) -> bool:
    """Whether setting these aside calls for a lookup, a question or an undo."""
    return any(effects.is_undoable(e) or (e.result is None and not e.is_left) for e in made)


def _settles_its_own(unit: Unit) -> bool:
    """A team does that for its tasks before it forms again, and so not while it is at work."""
    return unit.task is None or unit.team.state is State.RUNNING


def skip_must_wait(turn: Turn) -> bool:
    unit, made = turn.unit, effects.effects_in([turn.unit])
    return _settles_its_own(unit) and (
        unit.aborting or _need_settling(made) or guards.has_effects_to_settle(turn)
    )


def acceptance_must_wait(turn: Turn) -> bool:
    unit = turn.unit
    return _settles_its_own(unit) and (
        unit.aborting or any(effects.open_in([unit])) or guards.has_doubt(turn)
    )


def abort_must_wait(turn: Turn) -> bool:
    """A second `abort`, when an undo has given up, leaves the remaining effects as they are."""
    stop = turn.unit.stop
    is_final = turn.unit.aborting and not (stop and stop.cause is Cause.EFFECT)
    return not is_final and _need_settling(turn.run.effects.values())


def deferral_must_wait(turn: Turn) -> bool:
    return guards.deferrable(turn) and _need_settling(effects.effects_in([turn.unit]))


def abort_due(turn: Turn) -> bool:
    return turn.unit.aborting and not guards.has_effects_to_settle(turn)


def skip_due(turn: Turn) -> bool:
    return turn.unit.due is Due.SKIP and not guards.has_effects_to_settle(turn)


def deferral_due(turn: Turn) -> bool:
    return turn.unit.due is Due.DEFERRAL and not guards.has_effects_to_settle(turn)


def acceptance_due(turn: Turn) -> bool:
    return turn.unit.due is Due.ACCEPTANCE and not guards.has_effects_to_settle(turn)


# --- Changes


def _doubt_in_hand(turn: Turn) -> Effect:
    effect = effects.next_doubt(turn.run, turn.unit)
    assert effect
    return effect


def start_lookup(turn: Turn) -> Changes:
    return changes.issue(turn, Role.LOOKUP, str(_doubt_in_hand(turn).event))


def finish_lookup(turn: Turn) -> Changes:
    return {"undo_failures": 0}


def give_up_lookup(turn: Turn) -> Changes:
    effect = turn.unit.calls.in_hand
    assert effect
    return finish_lookup(turn) | ({"stuck": effect.event} if effects.is_open(effect) else {})


def leave_doubt(turn: Turn) -> Changes:
    return {"left": _doubt_in_hand(turn).event}


def start_undo(turn: Turn) -> Changes:
    return changes.issue(turn, Role.UNDO, str(effects.next_undo(turn.run, turn.unit)))


def finish_undo(turn: Turn) -> Changes:
    effect = turn.unit.calls.in_hand
    event = effect.event if effect and effect.event in turn.run.owed else 0
    return {"undone": event, "undo_failures": 0, "stop": None}


def retry_undo(turn: Turn) -> Changes:
    failures = turn.unit.undo_failures + 1
    return {"undo_failures": failures} | (changes.wait(turn, failures) if turn.recipe.waits else {})


def retry_undo_as_told(turn: Turn) -> Changes:
    return {"undo_failures": 0, "stop": None}


def hold_skip(turn: Turn) -> Changes:
    return (
        OPEN
        | changes.owe_undos(turn)
        | changes.cover_doubts(turn)
        | {"due": Due.SKIP, "undo_failures": 0}
    )


def hold_deferral(turn: Turn) -> Changes:
    return OPEN | changes.owe_undos(turn) | {"due": Due.DEFERRAL, "undo_failures": 0}


def hold_acceptance(turn: Turn) -> Changes:
    return changes.accept(turn) | OPEN | {"due": Due.ACCEPTANCE, "undo_failures": 0}


def hold_abort(turn: Turn) -> Changes:
    return (
        OPEN | changes.cover_doubts(turn) | {"aborting": True, "action": None, "undo_failures": 0}
    )


def effect_unknown(turn: Turn) -> Changes:
    effect, history = _doubt_in_hand(turn), turn.unit.history
    if effect.source:
        reason = f"{effect.begun.summary} may repeat {effect.source.begun.summary}"
    else:
        failed = turn.failure or (history[-1] if history and effect.begun.safe else None)
        why = f": {failed.reason}" if failed else ""
        reason = f"{effect.begun.summary} may or may not have happened{why}"
    needed = Signal.OUTCOME_UNKNOWN, Recipient.USER
    stop = stops.new_stop(turn, Kind.TRANSIENT, *needed, reason, cause=Cause.EFFECT)
    return stop | stops.where_it_was(turn)


def undo_given_up(turn: Turn) -> Changes:
    effect = turn.unit.calls.in_hand
    assert effect
    reason = f"{effect.begun.summary} could not be undone: {turn.fault.reason}"
    needed = turn.recipe.signal, Recipient.USER
    return stops.new_stop(turn, turn.fault.kind, *needed, reason, cause=Cause.UNDO)
