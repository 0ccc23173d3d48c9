"""The answers that fit an escalation, in the words of a form."""

import json
from functools import cached_property
from typing import Any, NamedTuple

from attrs import frozen

from fsm import Choice, Escalation
from fsm.ports.read import Part, View, visible

from .._advice import output_to_accept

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
    "deny": Offer(
        Choice.DENY, "Deny", "The call is not made. The work gets your note, and goes on."
    ),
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


@frozen
class Question:
    """An open escalation: the run's, or that of its stopped item or task `part`."""

    run: View
    part: Part | None
    escalation: Escalation

    @cached_property
    def _output(self) -> Any:
        return output_to_accept(self.run, self.escalation)

    def offers(self) -> dict[str, Offer]:
        """The escalation's options, each by the name that the form sends."""
        names = [option.name for option in self.escalation.options]
        if self._output is None or self.escalation.is_approval:  # `approve` takes it as it is
            names = [name for name in names if name != "accept"]
        if self._output is not None:
            names = ["edit" if name == "write" else name for name in names]
        return {name: OFFERS[name] for name in names}

    def draft(self) -> tuple[str, str]:
        """The output for the editor, and whether that is `text` or `json`."""
        output = self._output
        if output is None or (isinstance(output, str) and visible(output) == output):
            text, form = output or "", "text"
        else:  # a text box would change control characters, so they are written as escapes
            try:
                text, form = json.dumps(output, indent=2, ensure_ascii=False), "json"
            except TypeError:  # it holds bytes
                return "", "json"
            text = text if visible(text) == text else json.dumps(output, indent=2)
        return text if len(text) <= MAX_EDITED else "", form

    def alike(self) -> list[Part]:
        """The items or tasks that have stopped as this one has, itself included."""
        cause = self.escalation.signal, self.escalation.kind
        return [p for p in self.run.stopped if p.stop and (p.stop.signal, p.stop.kind) == cause]


def question_in(run: View, part_name: str | None = None) -> Question | None:
    """Without a name: about the part that the run's escalation names, or else the first left."""
    if part_name is None and (whole := run.escalation):
        part_name = whole.task if whole.item is None else str(whole.item)
        if part_name is None or not run.stopped:
            return Question(run, None, whole)
    part = next((p for p in run.stopped if part_name in (None, p.name)), None)
    escalation = part and part.escalation
    return Question(run, part, escalation) if escalation else None
