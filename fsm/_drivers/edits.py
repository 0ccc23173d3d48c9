"""What a person has edited outside the log, in an output file or a workspace."""

from hashlib import sha256
from typing import Any

from attrs import evolve

from .._errors import RefusedError
from .._machine import queries
from .._machine.admit import addressed
from .._machine.inputs import Answered
from .._machine.output_paths import output_path
from .._machine.state import Run, Unit
from .._machine.vocabulary import Choice, Status
from .._session.answers import accepting, fitted
from .._values import Misfit, to_data
from .._views.transitions import logger
from .output_file import read_output_file
from .plugs import workspace_adapters

# Notes with the digest of an output file: as its command left it, and after another handler.
_LEFT, _CHANGED = "output_file.left", "output_file.changed"


def with_edits(run: Run, answer: Answered) -> Answered:
    """The answer, with what was edited as its output, so that nothing is approved unchecked."""
    return _with_workspace(run, _with_file(run, answer))


def _with_file(run: Run, received: Answered) -> Answered:
    if received.has_value or (unit := addressed(run, received)) is None:
        return received
    approves_output = received.choice is Choice.APPROVE and queries.passed_every_gate(unit)
    reads, path = approves_output or received.choice is Choice.ACCEPT, output_file_of(unit)
    if not (reads and path) or (text := read_output_file(path, unit.run)) is None:
        return received
    if (approves_output or unit.fallback) and _is_as_left(text, unit):
        return received
    received = evolve(received, has_value=True, value=to_data(text, path))
    return _approving(received, run, unit, path) if approves_output else accepting(received, unit)


def output_file_of(unit: Unit) -> str | None:
    """Where its output file is. In a workspace, that is not where the plan has it."""
    declared = unit.plan.output_file
    places = (note for topic, note in reversed(unit.notes) if topic == "output_file.place")
    usual = declared and output_path(declared, unit)
    return next((note["path"] for note in places if note["declared"] == declared), usual)


def _is_as_left(text: str, unit: Unit) -> bool:
    topics = (_LEFT, _CHANGED) if unit.fallback else (_LEFT,)
    left: Any = next((note for topic, note in reversed(unit.notes) if topic in topics), {})
    return bool(left.get("digest") == sha256(text.encode()).hexdigest())


def _approving(answer: Answered, run: Run, unit: Unit, path: str) -> Answered:
    try:
        value = fitted(answer.value, unit)
    except Misfit as misfit:
        raise RefusedError(f"{path} has been edited, and no longer fits. {misfit}") from None
    if value == run.value(unit.output):
        return evolve(answer, has_value=False, value=None)
    return evolve(answer, value=value, edited=True)


def _with_workspace(run: Run, received: Answered) -> Answered:
    if not run.plan.workspace or received.choice is not Choice.APPROVE or received.has_value:
        return received
    unit = addressed(run, received)
    if not (unit and queries.passed_every_gate(unit)):
        return received
    has_gates = unit.plan.checks or unit.plan.rater or unit.plan.reviews
    if not (has_gates and any(load().has_edits(run) for load in workspace_adapters)):
        return received
    logger.warning("run %r: your edits go through the gates of %r", run.run_id, unit.plan.name)
    return evolve(received, has_value=True, value=run.value(unit.output), edited=True)


def run_ended(run: Run) -> None:
    """A run can end with no handler at work, as when its last stage is skipped."""
    if run.plan.workspace and run.status in (Status.DONE, Status.ABORTED):
        for load in workspace_adapters:
            load().settle(run)
