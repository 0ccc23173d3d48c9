"""A person's answer to an escalation, and the input for the machine that it becomes."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from attrs import evolve, field, frozen

from .. import _arguments as check
from .._define.returns import shape_in_plan
from .._errors import DefinitionError, RefusedError
from .._machine import effects
from .._machine.admit import addressed
from .._machine.inputs import Answered
from .._machine.state import Run, Unit
from .._machine.vocabulary import Choice
from .._values import Misfit, to_data
from .interpret import run_inputs

NOT_GIVEN: Any = ...


@frozen
class Answer:
    """An answer to an escalation. `fsm.resolve` takes these fields as its arguments.

    Attributes:
        choice: `retry`, `approve`, `deny`, `accept`, `skip` or `abort`. A `retry` starts a new
            round with the tactic `guided`. After a broken gate it runs only that gate again, and a
            team's tasks keep what they have spent. `deny` makes the call that asked raise `Denied`.
        note: Recorded, and added to the next attempt's feedback. It replaces the feedback if the
            output has since passed every gate.
        inputs: Merged into the run's inputs.
        output: With `accept`: the output that is to stand. The default is the escalation's.
            With `retry`: the result of an effect of unknown outcome, which did happen.
        attempt: With `accept`: take the output of this attempt instead.
        escalation: The escalation's id. The answer is refused unless that one is open.
        task: Answer for this task of a team, and not for its stage.
        item: Answer for the item of an `each` with this index, counted from 0.
        assignee: With `retry` of a task: who does it now.
        drop_need: With `retry` of a task: a need to do without.
        by: Who answers. It is recorded.
    """

    choice: Choice | str
    note: str = field(default="", kw_only=True)
    inputs: Mapping[str, Any] | None = field(default=None, kw_only=True)
    output: Any = field(default=NOT_GIVEN, kw_only=True)
    attempt: int | None = field(default=None, kw_only=True)
    escalation: str | None = field(default=None, kw_only=True)
    task: str | None = field(default=None, kw_only=True)
    item: int | None = field(default=None, kw_only=True)
    assignee: str | None = field(default=None, kw_only=True)
    drop_need: str | None = field(default=None, kw_only=True)
    by: str | None = field(default=None, kw_only=True)


def who(by: str | None) -> str:
    return "" if by is None else check.name(by, "by")


def note_text(note: Any) -> str:
    if not isinstance(note, str):
        raise DefinitionError(f"a note must be text, not {note!r:.60}")
    return str(to_data(note, "the note"))


def as_input(run: Run, answer: Answer) -> Answered:
    received = checked(answer)
    unit = addressed(run, received)
    if unit is None:
        return received  # the machine says why it does not fit
    if answer.attempt is not None:
        return evolve(received, has_value=True, value=run.value(_draft(unit, answer.attempt)))
    is_accepted = received.has_value and received.choice is Choice.ACCEPT
    return accepting(received, unit) if is_accepted else received


def accepting(answer: Answered, unit: Unit) -> Answered:
    """Text that holds what `returns` asks for is read. Anything else overrides it, as a gate."""
    with suppress(Misfit):
        return evolve(answer, value=fitted(answer.value, unit))
    return answer


def fitted(data: Any, unit: Unit) -> Any:
    return shape_in_plan(unit.plan.returns).fit(data) if unit.plan.returns else data


def checked(answer: Answer) -> Answered:
    """Raises `DefinitionError` for what would be wrong whatever the run."""
    has_output = answer.output is not NOT_GIVEN
    if answer.attempt is not None:
        check.whole(answer.attempt, "attempt", 1)
        if has_output:
            raise DefinitionError("give either an output or the attempt to take it from")
    names = {
        name: getattr(answer, name) for name in ("escalation", "task", "assignee", "drop_need")
    }
    named: dict[str, Any] = {
        k: check.name(name, k) for k, name in names.items() if name is not None
    }
    if answer.item is not None:
        if answer.task is not None:
            raise DefinitionError("give either a task or an item")
        named["task"] = str(check.whole(answer.item, "item", 0))
    return Answered(
        check.member(answer.choice, Choice, "the choice"),
        note_text(answer.note),
        run_inputs(answer.inputs),
        has_output,
        to_data(answer.output, "the output") if has_output else None,
        by=who(answer.by),
        **named,
    )


def _draft(unit: Unit, attempt: int) -> Any:
    if attempt not in unit.drafts:
        others = ", ".join(map(str, list(unit.drafts)[-10:])) or "none"
        raise RefusedError(
            f"attempt {attempt} of {unit.plan.name!r} gave no output; those that did: {others}"
        )
    if effects.is_void(unit, unit.drafts[attempt]):
        raise RefusedError(
            f"effects that attempt {attempt} of {unit.plan.name!r} rests on have been undone, so "
            "give the output yourself"
        )
    return unit.drafts[attempt]
