"""Effects whose outcome is unknown, and work that may repeat one, in words for a person."""

from collections.abc import Sequence

from .._machine import effects, queries
from .._machine.state import Cause, Due, Effect, Run, Unit
from .._machine.vocabulary import State, Status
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
    units = (unit for unit in queries.family(queries.stages_in_play(run)) if not unit.child)
    return [
        f"{unit.plan.name!r} is not idempotent and has already run, and will run again"
        for unit in units
        if not unit.plan.idempotent
        and unit.state is State.PENDING
        and unit.due is Due.ATTEMPT
        and unit.attempt
    ]


def _open(run: Run) -> list[Effect]:
    return [e for e in run.effects.values() if e.result is None and not e.source]


def _listed(listed: Sequence[Effect]) -> str:
    more = f", and {len(listed) - _SHOWN:,} more in the log" if listed[_SHOWN:] else ""
    return ", ".join(effect.begun.summary for effect in listed[:_SHOWN]) + more
