"""What a run's workspace must be asked or told when no handler is at work."""

from attrs import evolve

from .._machine import queries
from .._machine.admit import addressed
from .._machine.inputs import Answered, Input
from .._machine.state import Run
from .._machine.vocabulary import Choice, Status
from .._session.answers import Answer
from .._session.session import Session
from .._views.transitions import logger
from .output_file import read_output_file
from .plugs import workspace_adapters


def answering_with_edits(session: Session, answer: Answer) -> Input:
    """What a person has edited, in an output file or a workspace, is not approved unchecked."""
    run, received = session.run, session.answering(answer, read_output_file)
    assert isinstance(received, Answered)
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


def settle_workspace(run: Run) -> None:
    """A run can end with no handler at work, as when its last stage is skipped."""
    if run.plan.workspace and run.status in (Status.DONE, Status.ABORTED):
        for load in workspace_adapters:
            load().settle(run)
