"""What a run keeps of its handlers' steps, effects and spending. Only `apply` uses this.

A call is known by an id that its handler computes. The machine never looks inside one.

An effect is *open* from its beginning until its outcome is known. Work that is handed out again
settles its own open effects. Those that no work will come back to are the run's `doubts`, and those
that were set aside and have an undo are `owed`. The rules deal with both before anything else.
"""

from collections.abc import Iterable
from heapq import heappop, heappush

from attrs import evolve

from .effects import is_keyed, is_open, is_undoable, key_of, next_doubt, open_in
from .inputs import Delayed, EffectBegun, EffectEnded, Emitted, Progress, Spent, Stepped
from .queries import family, has_role, lineage
from .spending import expect
from .state import Cause, Changes, Effect, Run, Unit
from .vocabulary import Role, Settled

_ENDINGS = {
    (Settled.BY_ITSELF, True): "",
    (Settled.BY_ITSELF, False): ", which failed",
    (Settled.LOOKUP, True): ", which its lookup found",
    (Settled.LOOKUP, False): ", which its lookup did not find",
    (Settled.REPEAT, True): ", made again to learn its result",
    (Settled.FOUND, True): ", which had been made already",
    (Settled.FOUND, False): ", which no unmarked tool has made",
    (Settled.PERSON, True): ", which a person says happened",
    (Settled.PERSON, False): ", which a person says did not happen",
}


def hear(run: Run, progress: Progress) -> None:
    unit, is_late = run.actors[progress.action], progress.action not in run.open
    calls = unit.calls
    match progress:
        case Spent(cost=cost, tokens=tokens):
            payers: set[Run | Unit] = {run, *lineage(unit), *(u.team for u in lineage(unit))}
            for payer in payers:
                payer.cost, payer.tokens = round(payer.cost + cost, 10), payer.tokens + tokens
            run.typical = expect(run.typical, cost, tokens)
            run.unpriced = progress.unpriced or run.unpriced
        case Stepped(call=call, error=None):
            calls.latest, run.values[run.version] = f"step {progress.name}", progress.value
            if not (is_late and call in calls.steps):  # later calls build on the one in the log
                calls.steps[call] = run.version, progress.inner
            if not is_late:
                got_to(unit, progress.position)
        case Delayed(service=service, failure=failure):
            calls.latest = f"request to {service}: {failure.reason:.200}"
        case Emitted(pieces=pieces) if has_role(unit, Role.WORK):
            calls.emitted = [] if progress.restart else calls.emitted
            calls.emitted += pieces
        case EffectBegun():
            _begin(run, unit, progress)
        case EffectEnded(call=call, happened=happened):
            effect = run.effects.get(progress.effect) or calls.effects.get(call)
            if effect is None and is_late and (effect := calls.cleared.pop(call, None)):
                _enter(run, effect)  # a person said that it had not happened, and now it has
            if effect and effect.result is None:
                run.values[run.version], effect.inner = progress.value, progress.inner
                _settle(run, unit, effect, run.version if happened else None, progress.how)
            if happened and not is_late:
                got_to(unit, progress.position)


def got_to(unit: Unit, position: int) -> None:
    if unit.action and unit.action.role is Role.WORK:
        calls = unit.calls
        if calls.edition != unit.edition:
            calls.edition, calls.recorded, calls.furthest = unit.edition, 0, 0
            calls.brief = unit.tactic, unit.feedback
        calls.recorded += 1
        calls.reached = max(calls.reached, position)


def _begin(run: Run, unit: Unit, begun: EffectBegun) -> None:
    assert unit.action
    if earlier := unit.calls.effects.get(begun.call):
        _remove(run, earlier)
    maker = unit.action.role, unit.action.gate
    effect = Effect(begun, run.version, unit, unit.edition, maker, key_of(unit, begun.call))
    effect.source, effect.is_stuck = run.effects.get(begun.repeats), not begun.safe
    if effect.source:
        effect.source.sharers[effect] = None
    _enter(run, effect)
    unit.calls.cleared.pop(begun.call, None)
    unit.calls.latest = f"effect {begun.summary}"


def _enter(run: Run, effect: Effect) -> None:
    begun, calls = effect.begun, effect.unit.calls
    run.effects[effect.event] = calls.effects[begun.call] = calls.open[begun.call] = effect
    if is_keyed(begun.call):
        run.keyed.setdefault(begun.call, {})[effect] = None
    if begun.within:
        calls.parts.setdefault(begun.within, set()).add(begun.call)


def _remove(run: Run, effect: Effect) -> None:
    call, calls = effect.begun.call, effect.unit.calls
    if run.effects.pop(effect.event, None):
        del calls.effects[call]
        run.keyed.get(call, {}).pop(effect, None)
        if effect.source:
            effect.source.sharers.pop(effect, None)
        _close(run, effect)
        _forgive(run, effect)


def _close(run: Run, effect: Effect) -> None:
    effect.unit.calls.open.pop(effect.begun.call, None)
    run.doubts.pop(effect.event, None)


def _settle(run: Run, by: Unit, effect: Effect, result: int | None, how: Settled) -> None:
    begun, calls = effect.begun, effect.unit.calls
    by.calls.latest = f"effect {begun.summary}{_ENDINGS[how, result is not None]}"
    effect.result, effect.how, effect.is_left = result, how, False
    for waiting in [sharer for sharer in effect.sharers if sharer.begun.call == begun.call]:
        _remove(run, waiting)  # other work has come to the same call, and can now try it again
    if effect.source and how is Settled.PERSON and result is None:
        effect.source.edition = -1  # the person has seen that the work does not come back to it
    is_source_gone = begun.repeats and not (effect.source and effect.source.event in run.effects)
    if result is None or is_source_gone:
        _remove(run, effect)
        calls.cleared[begun.call] = effect
    else:
        _close(run, effect)
        effect.inner = tuple(
            dict.fromkeys([*effect.inner, *sorted(calls.parts.get(begun.call, ()))])
        )
        for call in effect.inner if begun.unmarked else ():
            calls.around.setdefault(call, []).append(effect)
    if effect.unwanted:
        _owe(run, [effect] if result else _parts_of(effect))


def _parts_of(effect: Effect) -> list[Effect]:
    calls = effect.unit.calls
    inner = {*calls.parts.get(effect.begun.call, ()), *effect.inner}
    return [calls.effects[call] for call in sorted(inner) if call in calls.effects]


def finish(run: Run, unit: Unit) -> None:
    """The unit's handler has given its result, and so will not come back to what is open."""
    for effect in unit.calls.open.values():
        run.doubts[effect.event] = effect


def give_up(run: Run, unit: Unit) -> None:
    for effect in unit.calls.open.values():
        _give_up_on(run, effect)


def _give_up_on(run: Run, effect: Effect) -> None:
    """Only a person can settle it now. If it happened and is unwanted, it is then owed again."""
    effect.is_stuck = True
    if effect.result is None:
        _forgive(run, effect)


def follow(run: Run, unit: Unit, changes: Changes) -> None:
    """Keeps up with the changes that a rule has just made to the unit."""
    if (action := changes.get("action")) and action.role in (Role.UNDO, Role.LOOKUP):
        effect = unit.calls.in_hand = run.effects[int(action.gate)]
        effect.undo_tries += action.role is Role.UNDO
        unit.calls.latest = f"{action.role} of {effect.begun.summary}"
    elif action and action.role is Role.WORK and unit.has_calls:
        calls = unit.calls
        calls.furthest, calls.resumes = max(calls.furthest, calls.reached), calls.suspended
        got_further = calls.has_news and calls.edition == unit.edition
        calls.reached = calls.furthest + 1 if got_further else 0
        calls.suspended, calls.has_news = "", False
    if (stop := changes.get("stop")) and stop.cause is Cause.EFFECT and not stop.of_child:
        unit.calls.in_hand = next_doubt(run, unit) or unit.calls.in_hand
    if (settled := changes.get("settled")) and (told := unit.calls.in_hand):
        source = told.source  # if that is the very same call, the answer is about it
        is_same = source and source.result is None and source.begun.call == told.begun.call
        _settle(run, unit, source if source and is_same else told, settled.result, Settled.PERSON)
    if event := changes.get("stuck"):
        _give_up_on(run, run.effects[event])
    if event := changes.get("left"):
        _leave(run, unit, run.effects[event])
    if event := changes.get("undone"):
        _strike_off(run, run.effects[event])
    if changes.get("covers"):
        shown = *open_in(run.stages.values() if unit.aborting else [unit]), unit.calls.in_hand
        for doubt in shown:
            if doubt and is_open(doubt):
                doubt.is_covered, run.doubts[doubt.event] = True, doubt
    if changes.get("owes"):
        _disown(run, unit, [unit])
    if changes.get("aborting"):
        _disown(run, unit, run.stages.values())


def _leave(run: Run, unit: Unit, effect: Effect) -> None:
    if effect.source:  # it was only proposed
        unit.calls.latest = f"effect {effect.begun.summary}, which was not made"
        _remove(run, effect)
    else:
        unit.calls.latest = f"effect {effect.begun.summary}, whose outcome is left to a person"
        effect.is_left = True
        _close(run, effect)
        _forgive(run, effect)


def _disown(run: Run, by: Unit, stages: Iterable[Unit]) -> None:
    """Sets work aside. An effect that other work still uses passes to that work."""
    effects = [e for u in family(stages) if u.has_calls for e in u.calls.effects.values()]
    for effect in effects:
        effect.unwanted = True
    for effect in effects:
        effect.lost_to = -1 if effect.unit is by else effect.unit.edition
        if effect.result is None and effect.source:  # it was only proposed
            _remove(run, effect)
        elif effect.result is None and not effect.is_left:
            run.doubts[effect.event] = effect
        elif effect.how is Settled.FOUND:  # it is looked for again when it is next wanted
            if effect.source:  # whose maker may now undo it
                effect.unit.calls.set_aside = effect.lost_to
            _remove(run, effect)
        elif is_undoable(effect) and effect.event not in run.owed:
            _pass_on(run, effect)
    _owe(run, effects)


def _pass_on(run: Run, effect: Effect) -> None:
    if heir := next((e for e in effect.sharers if e.result and not e.unwanted), None):
        heir.begun = evolve(effect.begun, call=heir.begun.call, within=heir.begun.within)
        heir.key, heir.result, heir.how = effect.key, effect.result, effect.how
        heir.source, heir.sharers = None, {e: None for e in effect.sharers if e is not heir}
        for sharer in heir.sharers:
            sharer.source = heir
        _forget(run, effect)


def _owe(run: Run, effects: Iterable[Effect]) -> None:
    for effect in effects:
        if effect.event in run.effects and effect.event not in run.owed and is_undoable(effect):
            run.owed[effect.event] = effect
            for scope in _scopes(effect.unit):
                heappush(scope.owed_order, -effect.event)


def _forgive(run: Run, effect: Effect) -> None:
    if run.owed.pop(effect.event, None):
        for scope in _scopes(effect.unit):
            while scope.owed_order and -scope.owed_order[0] not in run.owed:
                heappop(scope.owed_order)


def _scopes(unit: Unit) -> list[Run | Unit]:
    """Whoever may make its undos: each task and each workflow that it lies within."""
    return [*(u for u in lineage(unit) if u.task is not None), *(u.run for u in lineage(unit))]


def _strike_off(run: Run, effect: Effect) -> None:
    """Its parts are undone with it, and whatever stood for it or round it no longer stands."""
    around = effect.unit.calls.around.pop(effect.begun.call, ())
    for gone in effect, *_parts_of(effect), *effect.sharers, *around:
        if gone.event in run.effects:
            for unit in {*lineage(gone.unit), *(u.team for u in lineage(gone.unit))}:
                unit.calls.undone.append((gone.event, run.version))
            _forget(run, gone)


def _forget(run: Run, effect: Effect) -> None:
    """Making it again is another request, with another idempotency key."""
    _remove(run, effect)
    call, calls = effect.begun.call, effect.unit.calls
    calls.times_undone[call] = calls.times_undone.get(call, 0) + 1
    calls.set_aside = effect.lost_to
