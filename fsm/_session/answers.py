"""A person's answer to an escalation, and the input for the machine that it becomes."""

from collections.abc import Callable, Mapping
from typing import Any

from attrs import evolve, field, frozen

from .. import _arguments as check
from .._errors import DefinitionError, RefusedError
from .._machine import queries
from .._machine.inputs import Answered
from .._machine.state import Run, Unit
from .._machine.vocabulary import Choice
from .._values import to_data
from .interpret import run_inputs

NOT_GIVEN: Any = ...
ReadFile = Callable[[str, Run], str | None]


@frozen
class Answer:
    """An answer to the escalation. The arguments are those of `fsm.resolve`."""

    choice: Choice | str
    note: str = field(default="", kw_only=True)
    inputs: Mapping[str, Any] | None = field(default=None, kw_only=True)
    output: Any = field(default=NOT_GIVEN, kw_only=True)
    attempt: int | None = field(default=None, kw_only=True)
    escalation: str | None = field(default=None, kw_only=True)
    task: str | None = field(default=None, kw_only=True)
    assignee: str | None = field(default=None, kw_only=True)
    drop_need: str | None = field(default=None, kw_only=True)


def note_text(note: Any) -> str:
    if not isinstance(note, str):
        raise DefinitionError(f"a note must be text, not {note!r:.60}")
    return str(to_data(note, "the note"))


def as_input(run: Run, answer: Answer, read_file: ReadFile | None) -> Answered:
    received = checked(answer)
    stage = run.current
    unit = stage and (stage.tasks.get(received.task) if received.task else stage)
    if unit is None:
        return received  # the machine says why it does not fit
    if answer.attempt is not None:
        return evolve(received, has_value=True, value=run.value(_draft(unit, answer.attempt)))
    path = None if unit.fallback or received.has_value else unit.plan.output_file
    approves_output = received.choice is Choice.APPROVE and queries.passed_every_gate(unit)
    if not path or not read_file or not (approves_output or received.choice is Choice.ACCEPT):
        return received
    text = read_file(path, run)
    if text is None or (approves_output and text == run.value(unit.output)):
        return received
    return evolve(received, has_value=True, value=to_data(text, path), edited=approves_output)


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
    return Answered(
        check.member(answer.choice, Choice, "the choice"),
        note_text(answer.note),
        run_inputs(answer.inputs),
        has_output,
        to_data(answer.output, "the output") if has_output else None,
        **named,
    )


def _draft(unit: Unit, attempt: int) -> Any:
    if attempt not in unit.drafts:
        others = ", ".join(map(str, list(unit.drafts)[-10:])) or "none"
        raise RefusedError(
            f"attempt {attempt} of {unit.plan.name!r} gave no output; those that did: {others}"
        )
    return unit.drafts[attempt]
