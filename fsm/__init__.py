"""Decides, durably, what happens when a step of an AI agent fails or is not good enough."""

from . import checks
from ._classify import ErrorRule, classify
from ._errors import (
    ConflictError,
    CorruptRunError,
    DefinitionError,
    Error,
    RefusedError,
    RunBusyError,
    RunNotFoundError,
    StoreError,
)
from ._explain.diagrams import diagram
from ._explain.replay import Replay, replay
from ._explain.reports import report
from ._log.repository import Repository, RunSummary
from ._machine.failure import Failure
from ._machine.inputs import Rating
from ._machine.policy import Policy, Recipe
from ._machine.vocabulary import (
    Choice,
    Kind,
    Outcome,
    Recipient,
    Role,
    Signal,
    State,
    Status,
    Tactic,
)
from ._results import ApprovalNeeded, Output, Pause, StageError, Verdict
from ._runner.actions import Action
from ._runner.api import arun, load, resolve, rollback, run
from ._runner.attempt import Attempt
from ._runner.decorator import EscalationError, current_attempt, stage
from ._runner.observe import Transition
from ._runner.stepping import Stepper
from ._runner.view import Escalation, RunState, StageState
from ._runner.workflow import Alternative, Fallback, Fork, Review, Rollback, Stage, Task, Workflow
from ._watchdog import Advice, Watchdog

__all__ = [
    "Action",
    "Advice",
    "Alternative",
    "ApprovalNeeded",
    "Attempt",
    "Choice",
    "ConflictError",
    "CorruptRunError",
    "DefinitionError",
    "Error",
    "ErrorRule",
    "Escalation",
    "EscalationError",
    "Failure",
    "Fallback",
    "Fork",
    "Kind",
    "Outcome",
    "Output",
    "Pause",
    "Policy",
    "Rating",
    "Recipe",
    "Recipient",
    "RefusedError",
    "Replay",
    "Repository",
    "Review",
    "Role",
    "Rollback",
    "RunBusyError",
    "RunNotFoundError",
    "RunState",
    "RunSummary",
    "Signal",
    "Stage",
    "StageError",
    "StageState",
    "State",
    "Status",
    "Stepper",
    "StoreError",
    "Tactic",
    "Task",
    "Transition",
    "Verdict",
    "Watchdog",
    "Workflow",
    "arun",
    "checks",
    "classify",
    "current_attempt",
    "diagram",
    "load",
    "replay",
    "report",
    "resolve",
    "rollback",
    "run",
    "stage",
]
