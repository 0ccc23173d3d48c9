"""Effects whose outcome is unknown, and work that may repeat one, in words for a person."""

from collections.abc import Iterator, Sequence

from .._machine import effects, queries
from .._machine.state import Cause, Due, Effect, Run, Unit
from .._machine.vocabulary import Outcome, State, Status
from .._values import bare_result

_SHOWN = 50


def advice(run: Run, unit: Unit) -> str:
    """For a question about an effect: the line that avoids it next time."""
    if unit.stop is None or unit.stop.cause is not Cause.EFFECT or run.status is Status.ABORTED:
        return ""
    if (effect := effects.asked_about(unit)) is None:
        return "That call has ended since, and its outcome is recorded: answer retry."
    begun, source = effect.begun, effect.source
    gave = source and source.result
    earlier = f"The earlier call gave {bare_result(run.value(gave))!r:.200}. " if gave else ""
    if begun.unmarked:
        line = "@fsm.step if it is safe to repeat, or else @fsm.effect(key=..., lookup=...)"
    elif begun.safe and not (begun.module and begun.arguments is not None):
        line = "@fsm.effect(key=..., lookup=...) at the top level of a module, with plain arguments"
    else:
        line = "@fsm.effect(key=..., lookup=...)"
    return f"{earlier}To avoid this question, mark {begun.name} with {line}."


def beside(run: Run, unit: Unit) -> str:
    """The open effects that the unit's question is not about. `skip` or `abort` may cover them."""
    asked = None if run.status is Status.ABORTED else effects.asked_about(unit)
    others = [e for e in _open(run) if e is not asked]
    return f"In doubt{' too' if asked else ''}: {_listed(others)}." if others else ""


def warnings_of(run: Run) -> list[str]:
    """The undos that are owed, the effects that an ended run leaves, and work that will repeat."""
    made = (e for e in run.effects.values() if e.result and not (e.source or e.begun.unmarked))
    owed = [run.owed[event] for event in sorted(run.owed, reverse=True)]
    lists = {
        "Owed, when it is next driven: the undo of": owed,
        "Left in doubt:": _open(run) if run.status is Status.DONE else [],
        "Not undone:": list(made) if run.status is Status.ABORTED else [],
    }
    found = [f"{opening} {_listed(listed)}." for opening, listed in lists.items() if listed]
    return found + [f"Note: {warning}." for warning in repeat_warnings(run)]


def repeat_warnings(run: Run) -> list[str]:
    """Names the work that must not be repeated unasked, has run, and is due to run again."""
    names = dict.fromkeys(unit.plan.name for unit in _repeating(run))
    return [f"{name!r} is not idempotent and has already run, and will run again" for name in names]


def _repeating(run: Run) -> Iterator[Unit]:
    for unit in queries.family(queries.stages_in_play(run)):
        is_due = unit.state is State.PENDING and unit.due is Due.ATTEMPT and not unit.aborting
        if is_due and unit.attempt and not (unit.plan.idempotent or unit.child or unit.roster):
            yield unit


# --- What an answer will do

_REPEATS = "Will run again, though it is not idempotent and may have taken effect"
_Outlook = dict[tuple[str, object], str]  # a name, by what becomes of it and by its identity


def outlook(run: Run) -> _Outlook:
    """What the run is going to do about each effect, and the work that it is going to repeat."""
    is_ending = run.current is not None and (run.current.aborting or run.current.aborted)
    fates = ((_fate(run, effect, is_ending), effect) for effect in run.effects.values())
    # An abort is the last word on every effect, so it also shows the fates that stay as they were.
    found: _Outlook = {(fate, (e.event, is_ending)): e.begun.summary for fate, e in fates if fate}
    repeating = () if is_ending else _repeating(run)
    return found | {(_REPEATS, unit.address): str(unit.address) for unit in repeating}


def changed(before: _Outlook, after: _Outlook) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for key, name in after.items():
        if key not in before:
            found.setdefault(key[0], []).append(name)
    return found


def _fate(run: Run, effect: Effect, is_ending: bool) -> str | None:
    """None for one that the work goes on with, or that only stands for another."""
    is_over, is_owed = run.status is Status.ABORTED, effect.event in run.owed
    if effect.source:
        return None
    if effect.result is None:
        is_left = is_over or effect.is_left or (effect.is_stuck and effect.is_covered)
        fates = {
            "May have happened, and will be neither checked nor undone": is_left,
            "May have happened, and you may be asked about it": effect.is_stuck,
            "May have happened: will be checked, and undone if it has": is_owed,
            "May have happened: will be checked, but not undone": effect.event in run.doubts,
        }
    else:
        around = (unit for inner in queries.lineage(effect.unit) for unit in (inner, inner.team))
        is_skipped = any(u.outcome is Outcome.SKIPPED or u.due is Due.SKIP for u in around)
        is_unwanted = is_ending or is_skipped or effect.edition != effect.unit.edition
        is_whole = not (effect.begun.unmarked or effect.begun.within in effect.unit.calls.effects)
        fates = {
            "Will be undone": is_owed and not is_over,
            "Has happened, and will not be undone": is_whole and (is_unwanted or effect.unwanted),
        }
    return next((words for words, holds in fates.items() if holds), None)


def _open(run: Run) -> list[Effect]:
    return [e for e in run.effects.values() if e.result is None and not e.source]


def _listed(listed: Sequence[Effect]) -> str:
    more = f", and {len(listed) - _SHOWN:,} more in the log" if listed[_SHOWN:] else ""
    return ", ".join(effect.begun.summary for effect in listed[:_SHOWN]) + more
