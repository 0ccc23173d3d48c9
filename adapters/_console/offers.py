"""The answers that fit an escalation, in the words of a form."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from attrs import frozen

from fsm import Choice, Escalation, RefusedError, host
from fsm.host import Meaning, Run, Unit

MAX_EDITED = 500_000  # characters of an output that the form is filled with


class Offer(NamedTuple):
    choice: Choice
    label: str
    meaning: str
    takes: str = ""  # "inputs" or "output"
    warning: str = ""  # if there is one, the console asks first


_UNDOES = "Effects that have an undo will be undone."
OFFERS = {
    "approve": Offer(Choice.APPROVE, "Approve", "Let it go on."),
    "retry": Offer(Choice.RETRY, "Retry", "Try again. The work gets your note.", "inputs"),
    "ask": Offer(Choice.RETRY, "Ask again", "With a note, or with other inputs.", "inputs"),
    "go-on": Offer(Choice.RETRY, "Go on", "From where it was, once you have raised the limit."),
    "undo": Offer(Choice.RETRY, "Retry the undo", "Once you have fixed the cause."),
    "happened": Offer(
        Choice.RETRY,
        "It happened",
        "Give its result, and the work goes on from there.",
        "output",
        "The call will count as made, with your result. It will never be made again.",
    ),
    "not-happened": Offer(
        Choice.RETRY,
        "It did not happen",
        "The call is made again.",
        warning="The call will be made again. If it did happen, it will happen twice.",
    ),
    "accept": Offer(Choice.ACCEPT, "Accept", "Take the output as it is, over the gates."),
    "edit": Offer(Choice.ACCEPT, "Edit and accept", "Take your version, unchecked.", "output"),
    "write": Offer(Choice.ACCEPT, "Give the output", "Write it yourself.", "output"),
    "skip": Offer(
        Choice.SKIP,
        "Skip",
        "Go on without it.",
        warning=f"The run will go on without this output. {_UNDOES}",
    ),
    "leave": Offer(
        Choice.SKIP,
        "Skip the undo",
        "Go on, and leave the effect as it is.",
        warning="This undo will not be tried again.",
    ),
    "abort": Offer(
        Choice.ABORT,
        "Abort",
        "End the whole run.",
        warning=f"An aborted run cannot be resumed or rolled back. {_UNDOES}",
    ),
}
_BY_CAUSE: dict[tuple[str, Choice], list[str]] = {
    ("effect", Choice.RETRY): ["happened", "not-happened"],
    ("limit", Choice.RETRY): ["go-on"],
    ("undo", Choice.RETRY): ["undo"],
    ("undo", Choice.SKIP): ["leave"],
}


@frozen
class Question:
    """An open escalation: the run's, or that of its stopped item or task `part`."""

    run: Run
    part: Unit | None
    escalation: Escalation

    @property
    def unit(self) -> Unit:
        """Where the trouble is, however deep that lies."""
        return host.speaker(self.part or self.run.stages[self.escalation.stage])

    @property
    def reached(self) -> Unit:
        """What is accepted or skipped. An item within an item cannot be named: its stage is."""
        return host.addressee(self.run, self.escalation, self.part)

    @property
    def output(self) -> Any:
        """What an answer would keep. A person may have edited the output file."""
        if not self.unit.fallback and (path := host.output_file_of(self.unit)):
            with suppress(RefusedError):
                if (text := host.read_output_file(path, self.unit.run)) is not None:
                    return text
        return self.escalation.output

    def offers(self) -> dict[str, Offer]:
        stop = self.unit.stop
        assert stop
        as_it_is = [] if Choice.APPROVE in self.escalation.choices else ["accept"]
        usual = {
            Choice.RETRY: ["ask" if Meaning.BEFORE_WORK in host.meaning_of(stop.rule) else "retry"],
            Choice.ACCEPT: [*as_it_is, "edit"] if self._has_output() else ["write"],
        }
        return {
            name: OFFERS[name]
            for choice in self.escalation.choices
            for name in _BY_CAUSE.get((stop.cause, choice)) or usual.get(choice, [str(choice)])
        }

    def _has_output(self) -> bool:
        return self.reached is self.unit and self.output is not None

    def draft(self) -> tuple[str, str]:
        """The output for the editor, and whether that is `text` or `json`."""
        output = self.output if self._has_output() else None
        if output is None or (isinstance(output, str) and host.visible(output) == output):
            text, form = output or "", "text"
        else:  # a text box would change control characters, so they are written as escapes
            try:
                text, form = json.dumps(output, indent=2, ensure_ascii=False), "json"
            except TypeError:  # it holds bytes
                return "", "json"
            text = text if host.visible(text) == text else json.dumps(output, indent=2)
        return text if len(text) <= MAX_EDITED else "", form

    def alike(self) -> list[Unit]:
        """The items or tasks that have stopped as this one has, itself included."""
        cause = self.escalation.signal, self.escalation.kind
        parts = host.stopped_parts(self.run)
        return [p for p in parts if p.stop and (p.stop.signal, p.stop.kind) == cause]


def question_in(run: Run, part_name: str | None = None) -> Question | None:
    """Without a name: about the part that speaks for the run, or else the first that is left."""
    parts, whole = host.stopped_parts(run), host.escalation_of(run)
    if part_name is None and whole:
        part_name = whole.task if whole.item is None else str(whole.item)
        if part_name is None or not parts:
            return Question(run, None, whole)
    part = next((p for p in parts if part_name in (None, p.task)), None)
    escalation = part and host.escalation_of(run, part)
    return Question(run, part, escalation) if escalation else None
