"""What a run keeps of its handlers' steps, effects and spending. Only `apply` uses this.

A call is known by an id that its handler computes. The machine never looks inside one.
"""

from collections.abc import Iterable
from heapq import heappop, heappush

from .inputs import EffectBegun, EffectEnded, Progress, Spent, Stepped
from .queries import family, lineage
from .spending import expect
from .state import Changes, Effect, Run, Unit
from .vocabulary import Role


def hear(run: Run, unit: Unit, progress: Progress) -> None:
    calls = unit.calls
    match progress:
        case Spent(cost=cost, tokens=tokens):
            payers: set[Run | Unit] = {run, *lineage(unit), *(u.team for u in lineage(unit))}
            for payer in payers:
                payer.cost, payer.tokens = round(payer.cost + cost, 10), payer.tokens + tokens
            expect(run, cost, tokens)
            run.unpriced = progress.unpriced or run.unpriced
        case Stepped(call=call):
            calls.steps[call] = run.version, progress.inner
            calls.latest = f"step {progress.name}"
            _got_to(run, unit, progress.value, progress.position)
        case EffectBegun(call=call):
            calls.effects.pop(call, None)  # so that the newest is last
            calls.effects[call] = Effect(progress, run.version, unit.edition)
            calls.latest = f"effect {progress.summary}"
            if not progress.safe:
                calls.in_doubt[call] = None
        case EffectEnded(call=call) if effect := calls.effects.get(call):
            outcome = "" if progress.happened else ", which failed"
            calls.latest, effect.inner = f"effect {effect.begun.summary}{outcome}", progress.inner
            _settle(unit, call, run.version if progress.happened else None)
            if progress.happened:
                _got_to(run, unit, progress.value, progress.position)


def _got_to(run: Run, unit: Unit, value: object, position: int) -> None:
    run.values[run.version] = value
    if unit.action and unit.action.role is Role.WORK:
        calls = unit.calls
        if calls.edition != unit.edition:
            calls.edition, calls.recorded, calls.furthest = unit.edition, 0, 0
            calls.brief = unit.tactic, unit.feedback
        calls.recorded += 1
        calls.reached = max(calls.reached, position)


def _settle(unit: Unit, call: str, result: int | None) -> None:
    unit.calls.in_doubt.pop(call, None)
    if result is None:
        del unit.calls.effects[call]
    else:
        unit.calls.effects[call].result = result


def follow(run: Run, unit: Unit, changes: Changes) -> None:
    """Keeps up with the changes that a row has just made to the unit."""
    if (action := changes.get("action")) and action.role is Role.UNDO:
        effect = run.owed_by_event[int(action.gate)][1]
        effect.undo_tries += 1
        unit.calls.latest = f"undo of {effect.begun.summary}"
    elif action and action.role is Role.WORK and unit.has_calls:
        unit.calls.furthest, unit.calls.reached = max(unit.calls.furthest, unit.calls.reached), 0
    if settled := changes.get("settled"):
        unit.calls.effects[settled.call].told = True
        _settle(unit, settled.call, settled.result)
        _owe(run, unit, [e for e in undoable(unit) if e.unwanted])
    if event := changes.get("undone"):
        _strike_off(run, event)
    if changes.get("owes"):
        _disown(run, [unit])
    if changes.get("aborting"):
        _disown(run, run.stages.values())


def _disown(run: Run, stages: Iterable[Unit]) -> None:
    """An effect that is in doubt is owed only once a person has said that it happened."""
    for unit in family(stages):
        if unit.has_calls:
            for effect in unit.calls.effects.values():
                effect.unwanted = True
            _owe(run, unit, undoable(unit))


def _owe(run: Run, unit: Unit, effects: list[Effect]) -> None:
    for effect in effects:
        if effect.event not in run.owed_by_event:
            run.owed_by_event[effect.event] = unit, effect
            unit.calls.owed.append(effect.event)
            heappush(run.owed, -effect.event)
    unit.calls.owed.sort()


def _strike_off(run: Run, event: int) -> None:
    owner, effect = run.owed_by_event.pop(event)
    call, calls = effect.begun.call, owner.calls
    calls.owed.pop()  # the newest is always first to go
    del calls.effects[call]
    calls.times_undone[call] = calls.times_undone.get(call, 0) + 1
    while run.owed and -run.owed[0] not in run.owed_by_event:
        heappop(run.owed)


def undoable(unit: Unit) -> list[Effect]:
    """Those that stand or may stand. One that only a person could settle is left to them."""
    if not unit.has_calls:
        return []
    effects = unit.calls.effects.items()
    return [e for call, e in effects if e.begun.undoable and call not in unit.calls.in_doubt]
