"""The answers that fit an escalation, and which part each would reach."""

from collections.abc import Iterator
from typing import Any

from attrs import frozen

from .._machine import effects
from .._machine.address import Address
from .._machine.admit import addressed, is_deniable
from .._machine.inputs import Answered
from .._machine.meaning import Meaning
from .._machine.state import Cause, Run, Unit
from .._machine.table import meaning_of
from .._machine.vocabulary import Choice, Signal

_OPTIONS = {
    "approve": (Choice.APPROVE, "Let it go on"),
    "deny": (Choice.DENY, "Refuse this call, and let the work go on (add --note TEXT to say why)"),
    "retry": (Choice.RETRY, "Try again (add --note TEXT for guidance, or --input KEY=VALUE)"),
    "again": (Choice.RETRY, "Run it again. If it did take effect, that happens twice"),
    "ask": (Choice.RETRY, "Be asked again, after a change with --note TEXT or --input KEY=VALUE"),
    "go-on": (Choice.RETRY, "Go on where it was, once you have raised the limit"),
    "undo": (Choice.RETRY, "Try the undo again"),
    "happened": (Choice.RETRY, "Say that it did happen, with its RESULT"),
    "not-happened": (Choice.RETRY, "Say that it did not happen"),
    "accept": (Choice.ACCEPT, "Take its last output as it is"),
    "write": (Choice.ACCEPT, "Give the output yourself, in place of TEXT"),
    "skip": (Choice.SKIP, "Go on without it"),
    "leave": (Choice.SKIP, "Go on without this undo"),
    "abort": (Choice.ABORT, "End the run for good"),
}
_RETRIES = {
    Cause.EFFECT: ("happened", "not-happened"),
    Cause.LIMIT: ("go-on",),
    Cause.UNDO: ("undo",),
}
_OUTPUTS = {"happened": ("--output-json", "RESULT"), "write": ("--output", "TEXT")}


@frozen
class Option:
    """One way to answer an escalation.

    Attributes:
        name: `approve`; `deny` (one call); `retry`, `again` (work that may have taken effect),
            `ask` (again, before the work), `go-on` (after a limit), `undo`, `happened` or
            `not-happened`; `accept` or `write` (with an output of one's own); `skip` or `leave`
            (an undo); `abort`.
        choice, arguments: What to give `fsm.resolve`. The arguments are `escalation`, and a `task`
            or an `item`. `happened` and `write` also need an `output`.
        meaning: What it does, in words that go before its command.
        reaches: The part that it acts on.
    """

    name: str
    choice: Choice
    arguments: dict[str, Any]
    meaning: str
    reaches: Address

    @property
    def flags(self) -> list[str]:
        """The arguments as `fsm resolve` takes them, with a placeholder for an output."""
        named = (word for key, value in self.arguments.items() for word in (f"--{key}", str(value)))
        return [*named, *_OUTPUTS.get(self.name, ())]


def options_for(run: Run, speaker: Unit, part: Unit | None, *, of_run: bool) -> tuple[Option, ...]:
    """`speaker` is the unit in trouble, and `part` the task or item that an answer can name."""
    assert run.current

    def option(name: str) -> Option:
        choice, meaning = _OPTIONS[name]
        # Without a name, `accept` and `skip` would be for the whole stage.
        needs_name = choice in (Choice.ACCEPT, Choice.SKIP) or not (of_run or name == "abort")
        named = part if needs_name else None
        unit = _reached(run, choice, named)
        if choice in (Choice.ACCEPT, Choice.SKIP) and name != "leave" and _is_nested(unit):
            meaning += f" ({unit.address})"
        owner = named if named and not of_run else run.current
        arguments: dict[str, Any] = {"escalation": owner.stop.id} if owner and owner.stop else {}
        if named:
            arguments |= {"item": named.index} if named.is_item else {"task": named.task}
        return Option(name, choice, arguments, meaning, unit.address)

    return tuple(map(option, _names(run, speaker, _reached(run, Choice.ACCEPT, part))))


def _reached(run: Run, choice: Choice, named: Unit | None) -> Unit:
    unit = addressed(run, Answered(choice, task=named.task if named else None))
    assert unit
    return unit


def _is_nested(unit: Unit) -> bool:
    return unit.is_item or unit.run.parent is not None


def _names(run: Run, speaker: Unit, accepted: Unit) -> Iterator[str]:
    stop = speaker.stop
    assert stop
    if stop.cause is Cause.APPROVAL:
        yield "approve"
    if is_deniable(speaker):
        yield "deny"
    if stop.cause in _RETRIES:
        yield from _RETRIES[stop.cause]
    elif Meaning.BEFORE_WORK in meaning_of(stop.rule):
        yield "ask"
    else:
        yield "again" if stop.signal is Signal.OUTCOME_UNKNOWN else "retry"
    if effects.next_undo(run, speaker) is None:
        if accepted.output is not None or accepted.plan.output_file:
            yield "accept"
        yield "write"
    yield "leave" if stop.cause is Cause.UNDO else "skip"
    yield "abort"
