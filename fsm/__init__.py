"""Decides, durably, what happens when a step of an AI agent fails or is not good enough."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING

from ._lazy import lazy_names

# In the checkout this folder hides the installed package, which alone has `adapters` inside it.
__path__ = extend_path(__path__, __name__)

_HOMES = {
    "_classify": "ErrorRule classify",
    "_errors": "ConflictError CorruptRunError DefinitionError Error RefusedError RunBusyError "
    "RunNotFoundError StoreError",
    "_views.diagrams": "diagram",
    "_views.replay": "Replay replay",
    "_views.reports": "report",
    "_log.repository": "Repository RunSummary",
    "_machine.address": "Address",
    "_machine.failure": "Failure",
    "_machine.inputs": "Rating",
    "_machine.policy": "Policy Recipe",
    "_machine.state": "Setback",
    "_machine.vocabulary": "Activity Choice Kind Outcome Recipient Role Signal State Status Tactic",
    "_results": "ApprovalNeeded Denied Output Pause StageError Verdict",
    "_session.actions": "Action",
    "_views.finding": "find",
    "_drivers.api": "arun load run start",
    "_drivers.answering": "resolve rollback",
    "_drivers.awaitable": "afind aload aresolve arollback astart",
    "_drivers.worker": "Worker",
    "_machine.service": "Service",
    "_define.attempt": "Attempt current_attempt",
    "_define.effects": "effect",
    "_define.steps": "step",
    "_define.waits": "areceive emit receive sleep",
    "_drivers.sending": "asend send",
    "_views.watching": "awatch watch",
    "_define.guidance": "guidance",
    "_drivers.decorator": "EscalationError stage",
    "_views.transitions": "Transition",
    "_drivers.stepping": "Stepper",
    "_views.escalation": "Escalation",
    "_views.state": "RunState StageState",
    "_define.workflow": "Alternative Stage Task Workflow",
    "_define.parts": "Fallback Fork Review Rollback",
    "_watchdog.advice": "Advice",
    "_watchdog.watchdog": "Watchdog",
}

if TYPE_CHECKING:
    from . import checks as checks, core as core, testing as testing
    from ._classify import ErrorRule as ErrorRule, classify as classify
    from ._define.attempt import Attempt as Attempt, current_attempt as current_attempt
    from ._define.effects import effect as effect
    from ._define.guidance import guidance as guidance
    from ._define.parts import (
        Fallback as Fallback,
        Fork as Fork,
        Review as Review,
        Rollback as Rollback,
    )
    from ._define.steps import step as step
    from ._define.waits import (
        areceive as areceive,
        emit as emit,
        receive as receive,
        sleep as sleep,
    )
    from ._define.workflow import (
        Alternative as Alternative,
        Stage as Stage,
        Task as Task,
        Workflow as Workflow,
    )
    from ._drivers.answering import resolve as resolve, rollback as rollback
    from ._drivers.api import (
        arun as arun,
        load as load,
        run as run,
        start as start,
    )
    from ._drivers.awaitable import (
        afind as afind,
        aload as aload,
        aresolve as aresolve,
        arollback as arollback,
        astart as astart,
    )
    from ._drivers.decorator import (
        EscalationError as EscalationError,
        stage as stage,
    )
    from ._drivers.sending import asend as asend, send as send
    from ._drivers.stepping import Stepper as Stepper
    from ._drivers.worker import Worker as Worker
    from ._errors import (
        ConflictError as ConflictError,
        CorruptRunError as CorruptRunError,
        DefinitionError as DefinitionError,
        Error as Error,
        RefusedError as RefusedError,
        RunBusyError as RunBusyError,
        RunNotFoundError as RunNotFoundError,
        StoreError as StoreError,
    )
    from ._log.repository import Repository as Repository, RunSummary as RunSummary
    from ._machine.address import Address as Address
    from ._machine.failure import Failure as Failure
    from ._machine.inputs import Rating as Rating
    from ._machine.policy import Policy as Policy, Recipe as Recipe
    from ._machine.service import Service as Service
    from ._machine.state import Setback as Setback
    from ._machine.vocabulary import (
        Activity as Activity,
        Choice as Choice,
        Kind as Kind,
        Outcome as Outcome,
        Recipient as Recipient,
        Role as Role,
        Signal as Signal,
        State as State,
        Status as Status,
        Tactic as Tactic,
    )
    from ._results import (
        ApprovalNeeded as ApprovalNeeded,
        Denied as Denied,
        Output as Output,
        Pause as Pause,
        StageError as StageError,
        Verdict as Verdict,
    )
    from ._session.actions import Action as Action
    from ._views.diagrams import diagram as diagram
    from ._views.escalation import Escalation as Escalation
    from ._views.finding import find as find
    from ._views.replay import Replay as Replay, replay as replay
    from ._views.reports import report as report
    from ._views.state import (
        RunState as RunState,
        StageState as StageState,
    )
    from ._views.transitions import Transition as Transition
    from ._views.watching import awatch as awatch, watch as watch
    from ._watchdog.advice import Advice as Advice
    from ._watchdog.watchdog import Watchdog as Watchdog
else:
    __all__, _find = lazy_names(globals(), _HOMES)

    def __getattr__(name: str) -> object:
        is_module = name in ("checks", "core", "testing")
        return import_module(f"{__name__}.{name}") if is_module else _find(name)

    def __dir__() -> list[str]:
        return __all__
