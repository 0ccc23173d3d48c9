"""Facts about a run's effects, which the rules and the handlers' calls both go by."""

import json
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain

from .queries import family, lineage
from .state import Cause, Due, Effect, Reference, Run, Unit
from .vocabulary import Outcome


def key_of(unit: Unit, call: str) -> str:
    """An effect's idempotency key. Once it has been undone, making it again is another request."""
    times_undone = unit.calls.times_undone.get(call, 0) if unit.has_calls else 0
    request = [unit.run.identity, unit.stage, unit.serial or unit.task, call, times_undone]
    return sha256(json.dumps(request).encode()).hexdigest()[:32]


def is_keyed(call: str) -> bool:
    """The id of any other call ends with how many equal ones came before it."""
    return "." not in call


def effects_in(units: Iterable[Unit]) -> Iterator[Effect]:
    return (e for unit in family(units) if unit.has_calls for e in unit.calls.effects.values())


def open_in(units: Iterable[Unit]) -> Iterator[Effect]:
    return (e for unit in family(units) if unit.has_calls for e in unit.calls.open.values())


# --- What must be dealt with before other work


def is_undoable(effect: Effect) -> bool:
    """One that only a person could settle waits for them, and a part goes with its whole."""
    is_unknown = effect.result is None and effect.is_stuck
    is_a_part = effect.begun.within in effect.unit.calls.effects
    return effect.begun.undoable and not (is_unknown or is_a_part)


def next_undo(run: Run, unit: Unit) -> int | None:
    """The event of the newest effect that is owed: a task's own, or any in a stage's workflow."""
    order = unit.run.owed_order if unit.task is None else unit.owed_order
    return -order[0] if order else None


def next_doubt(run: Run, unit: Unit) -> Effect | None:
    """The open effect that the unit must have settled now. Its own work may settle others."""
    stuck = (e for e in unit.calls.open.values() if e.is_stuck) if unit.has_calls else ()
    others = (e for e in run.doubts.values() if e.unit is unit or _is_in_charge(unit, e))
    return next(chain(stuck, others), None)


def asked_about(unit: Unit) -> Effect | None:
    """The effect of the unit's question, unless its own late end has answered that."""
    return unit.calls.in_hand if _asks(unit) and is_open(unit.calls.in_hand) else None


def has_its_answer(unit: Unit) -> bool:
    return _asks(unit) and not is_open(unit.calls.in_hand)


def _asks(unit: Unit) -> bool:
    return unit.stop is not None and unit.stop.cause is Cause.EFFECT and not unit.stop.of_child


def is_open(effect: Effect | None) -> bool:
    return effect is not None and effect.unit.calls.open.get(effect.begun.call) is effect


def _is_in_charge(unit: Unit, effect: Effect) -> bool:
    """Of a doubt in other work, which has been set aside or has ended."""
    owner = effect.unit
    is_asked = owner.stop is not None and owner.stop.cause is Cause.EFFECT
    if not (effect.is_covered or unit.aborting or (effect.unwanted and not is_asked)):
        return False
    return any(u is unit if unit.task is not None else u.run is unit.run for u in lineage(owner))


# --- What rests on effects that no longer stand


def was_set_aside(stage: Unit) -> bool:
    """Whether work round this stage of a child has had its effects undone, and not reopened it."""
    if stage.outcome is Outcome.ACCEPTED:
        return is_void(stage, stage.output)
    is_skipped = stage.outcome is Outcome.SKIPPED or stage.due is Due.SKIP
    if is_skipped or stage.outcome in (Outcome.DEFERRED, Outcome.REPLACED):
        return False
    parts = stage.child.trail if stage.child else stage.tasks
    is_own = stage.has_calls and stage.calls.set_aside == stage.edition
    return is_own or any(map(was_set_aside, parts.values()))


def is_void(unit: Unit, output: Reference) -> bool:
    """Whether an effect that stood when this output was given has been undone since."""
    return bool(undone_since(unit, output))


def undone_since(unit: Unit, output: Reference) -> list[int]:
    """The events that began those effects."""
    given, undone = _latest(output), unit.calls.undone if unit.has_calls else ()
    return [made for made, ended in undone if made < given < ended]


def _latest(output: Reference) -> int:
    if isinstance(output, dict | list):
        return max(map(_latest, output.values() if isinstance(output, dict) else output), default=0)
    return output or 0


# --- Which other work's effects count as a unit's own


def predecessors(unit: Unit) -> Iterator[Unit]:
    """The units in whose place it works: as or after a fallback, on a path, or in a new list."""
    for inner in lineage(unit):
        stage = inner.team
        yield from (
            [inner]
            if inner is not unit
            else family(inner.child.stages.values() if inner.child else ())
        )
        if inner.is_item:
            yield from family(stage.roster[len(stage.tasks) :])
        yield from family(stage.run.stages[plan.name] for plan in stage.plan.alternative)
        while stage.replaces:
            stage = stage.replaces
            yield from family([stage])


def in_one_stage(unit: Unit, other: Unit) -> bool:
    """False if they lie in two stages of some workflow. A path counts as the stage it replaces."""
    return all(
        _origin(ours).stage == _origin(theirs).stage for ours, theirs in _levels(unit, other)
    )


def side_by_side(unit: Unit, other: Unit) -> bool:
    """Whether they lie in two tasks of a team, or two items of its present list."""
    return any(
        ours is not theirs
        and ours.team is theirs.team
        and theirs.team.tasks.get(theirs.task or "") is theirs
        for ours, theirs in _levels(unit, other)
    )


def _levels(unit: Unit, other: Unit) -> Iterator[tuple[Unit, Unit]]:
    return zip([*lineage(unit)][::-1], [*lineage(other)][::-1], strict=False)


def _origin(unit: Unit) -> Unit:
    stage = unit.team
    return _origin(stage.replaces) if stage.replaces else stage
