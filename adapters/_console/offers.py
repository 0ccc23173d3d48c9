"""The answers that fit an escalation, in the words of a form."""

import json
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from attrs import frozen

from fsm import Choice, Escalation
from fsm.ports.read import Part, View, visible

from .._advice import output_of, output_to_accept

MAX_EDITED = 500_000  # characters of an output that the form is filled with
_CAUSE = attrgetter("signal", "kind", "cause", "origin")


class Offer(NamedTuple):
    choice: Choice
    label: str
    meaning: str
    takes: str = ""  # the field that goes with it: "inputs", "output" or "result"
    warning: str = ""  # if there is one, the console asks first
    counts: str = ""  # what it is about, if that is not a whole item, task or stage

    @property
    def fits_many(self) -> bool:
        """An output or a result is one part's alone."""
        return self.takes not in ("output", "result")


OFFERS = {
    "approve": Offer(Choice.APPROVE, "Approve", "Let it go on."),
    "deny": Offer(
        Choice.DENY,
        "Deny",
        "The call is not made. The work gets your note, and goes on.",
        counts="call",
    ),
    "retry": Offer(Choice.RETRY, "Retry", "Try again. The work gets your note.", "inputs"),
    "again": Offer(
        Choice.RETRY,
        "Run it again",
        "Once you know that it did not take effect.",
        "inputs",
        "The work will run again. If it did take effect, that will happen twice.",
    ),
    "ask": Offer(Choice.RETRY, "Ask again", "With a note, or with other inputs.", "inputs"),
    "go-on": Offer(Choice.RETRY, "Go on", "From where it was, once you have raised the limit."),
    "undo": Offer(Choice.RETRY, "Retry the undo", "Once you have fixed the cause."),
    "happened": Offer(
        Choice.RETRY,
        "It happened",
        "Give its result, and the work goes on from there.",
        "result",
        "The call will count as made, with your result. It will never be made again.",
    ),
    "not-happened": Offer(
        Choice.RETRY,
        "It did not happen",
        "The call is made again.",
        warning="Each call below will be made again. If it did happen, it will happen twice.",
        counts="call",
    ),
    "accept": Offer(Choice.ACCEPT, "Accept", "Take the output as it is, over the gates."),
    "edit": Offer(Choice.ACCEPT, "Edit and accept", "Take your version, unchecked.", "output"),
    "write": Offer(Choice.ACCEPT, "Give the output", "Write it yourself.", "output"),
    "skip": Offer(
        Choice.SKIP,
        "Skip",
        "Go on without it.",
        warning="The run will go on, with no output for what is skipped.",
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
        warning="An aborted run cannot be resumed or rolled back.",
    ),
}
ROLLBACK = Offer(Choice.RETRY, "Roll back", "The outputs of what is done again are withdrawn.")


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

    def alike(self, version: int | None = None) -> list[Part]:
        """The items or tasks that have stopped as this one has, by that version of the run."""
        if self.part is None:
            return []
        cause, seen = _CAUSE(self.part.stop), version or self.run.version
        return [p for p in self.run.stopped if _CAUSE(p.stop) == cause and stopped_at(p) <= seen]


def at_issue(part: Part, reason: str) -> Any:
    """The output that a stopped part waits to have approved, or else the reason for its stop."""
    while part.child and part.child.current:
        part = part.child.current
    is_waiting = part.stop and part.stop.rule == "approval_after"
    return (is_waiting and output_of(part)) or reason


def stopped_at(part: Part) -> int:
    """The event, which its escalation's id names."""
    assert part.stop
    return int(part.stop.id[1:])


def question_in(run: View, part_name: str | None = None) -> Question | None:
    """With no name, it is about the part that the escalation names, or the first stopped one."""
    if part_name is None and (whole := run.escalation):
        part_name = whole.task if whole.item is None else str(whole.item)
        if part_name is None or not run.stopped:
            return Question(run, None, whole)
    part = next((p for p in run.stopped if part_name in (None, p.name)), None)
    escalation = part and part.escalation
    return Question(run, part, escalation) if escalation else None
