"""A person's answer to an escalation, and the input for the machine that it becomes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from attrs import evolve, field, frozen

from .. import _arguments as check
from .._define.returns import shape_in_plan
from .._errors import DefinitionError, RefusedError
from .._machine import effects
from .._machine.admit import addressed, answerable
from .._machine.inputs import Answered
from .._machine.state import Run, Unit, event_of
from .._machine.vocabulary import Choice
from .._values import Misfit, to_data
from .interpret import run_inputs

NOT_GIVEN: Any = ...
_Stops = dict[str | None, str]  # the escalation's id of each item or task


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
        escalation: The escalation's id. The answer is refused unless that one is open, or if an
            item or task that it names has stopped since.
        task: Answer for this task of a team, and not for its stage; or for each in a list.
        item: Answer for the item of an `each` with this index, counted from 0; for each in a list;
            or with "all", for each that has stopped. Either all of them are answered, or none.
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
    task: str | Sequence[str] | None = field(default=None, kw_only=True)
    item: int | Sequence[int] | Literal["all"] | None = field(default=None, kw_only=True)
    assignee: str | None = field(default=None, kw_only=True)
    drop_need: str | None = field(default=None, kw_only=True)
    by: str | None = field(default=None, kw_only=True)


def who(by: str | None) -> str:
    return "" if by is None else check.name(by, "by")


def note_text(note: Any) -> str:
    if not isinstance(note, str):
        raise DefinitionError(f"a note must be text, not {note!r:.60}")
    return str(to_data(note, "the note"))


@frozen
class Answers:
    """The inputs of one answer, on their way to a run that was at this `version`."""

    inputs: list[Answered]
    started: float
    version: int


def as_inputs(run: Run, answer: Answer) -> list[Answered]:
    """One for each item or task that it names. They are to be recorded in one commit."""
    received, names = checked(answer), _names(answer)
    if answer.task is None and answer.item is None:
        return [_with_output(run, received, answer)]
    stopped = {unit.task: unit.stop.id for unit in answerable(run) if unit.stop}
    if not (named := names or list(stopped)):
        raise RefusedError(f"no item of run {run.run_id!r} has stopped")
    for name in (name for name in named if name not in stopped and len(named) > 1):
        noun = f"task {name!r}" if answer.item is None else f"item {name}"
        raise RefusedError(f"{noun} of run {run.run_id!r} has not stopped, so none is answered")
    ids = stopped | _newer_than(run, answer.escalation, stopped)
    each = (evolve(received, task=n, escalation=ids.get(n, answer.escalation)) for n in named)
    return [_with_output(run, one, answer) for one in each]


def _newer_than(run: Run, seen: str | None, stopped: _Stops) -> _Stops:
    """Each answer gets its part's own escalation id, but for these, which the machine refuses."""
    if seen is None:
        return {}
    own = run.current and run.current.stop
    is_open = seen in stopped.values() or (own and own.id == seen)
    return {n: seen for n, id in stopped.items() if not is_open or event_of(id) > event_of(seen)}


def _with_output(run: Run, received: Answered, answer: Answer) -> Answered:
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
    _names(answer)
    names = {name: getattr(answer, name) for name in ("escalation", "assignee", "drop_need")}
    named: dict[str, Any] = {
        k: check.name(name, k) for k, name in names.items() if name is not None
    }
    return Answered(
        check.member(answer.choice, Choice, "the choice"),
        note_text(answer.note),
        run_inputs(answer.inputs),
        has_output,
        to_data(answer.output, "the output") if has_output else None,
        by=who(answer.by),
        **named,
    )


def _names(answer: Answer) -> list[str | None]:
    """Of the items or tasks that it lists. There are none with `item="all"`."""
    if answer.task is not None and answer.item is not None:
        raise DefinitionError("give either a task or an item")
    given = answer.task if answer.item is None else answer.item
    if given is None or answer.item == "all":
        return []
    if isinstance(given, Iterator) or not (listed := check.several(given)):
        raise DefinitionError("give the items or tasks to answer as a list that is not empty")
    if answer.item is None:
        return list(dict.fromkeys(check.name(task, "task") for task in listed))
    return list(dict.fromkeys(str(check.whole(item, "item", 0)) for item in listed))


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
