"""The words that the machine, its log and its users share."""

from enum import StrEnum, auto


class State(StrEnum):
    """Where a stage, or a task of a team, stands."""

    PENDING = "PENDING"
    RUNNING = "RUNNING"
    VERIFYING = "VERIFYING"
    PACS = "PACS"
    CALIBRATING = "CALIBRATING"
    DONE = "DONE"
    BLOCKED = "BLOCKED"
    ESCALATED = "ESCALATED"


class Status(StrEnum):
    """Where a whole run stands."""

    RUNNING = auto()
    DONE = auto()
    BLOCKED = auto()
    ESCALATED = auto()
    ABORTED = auto()


class Activity(StrEnum):
    """What a run whose status is `running` is doing."""

    WORKING = auto()  # a driver has it
    WAITING = auto()  # for a time, a service or a message
    READY = auto()  # new, answered or interrupted: a driver can take it up
    ORPHANED = auto()  # its driver died at work
    HOSTED = auto()  # a host steps it


class Outcome(StrEnum):
    """How a stage or task came to be DONE."""

    PASSED = auto()
    DEGRADED = auto()
    ACCEPTED = auto()
    SKIPPED = auto()
    DEFERRED = auto()
    REPLACED = auto()


class Kind(StrEnum):
    """What sort of failure it was. The kind picks the recipe."""

    TRANSIENT = auto()
    LOGIC = auto()
    LOW_CONFIDENCE = auto()
    CONTRADICTION = auto()
    TRANSIENT_IPC = auto()
    CONTEXT_DRIFT = auto()
    RESOURCE = auto()
    PERMISSION = auto()
    INVALID_INPUT = auto()
    UNRECOVERABLE = auto()
    UNKNOWN = auto()
    TOOL_NOT_FOUND = auto()
    LOOP_DETECTED = auto()
    APPROVAL_BLOCKED = auto()
    MODEL_CONFUSION = auto()


class Tactic(StrEnum):
    """What to do differently from last time."""

    EXTEND_TIMEOUT = auto()
    ALTERNATIVE_INVOCATION = auto()
    CONSTRAIN = auto()
    RESTRUCTURE = auto()
    SCRUTINIZE = auto()
    RECONCILE = auto()
    REANCHOR = auto()
    REVISE = auto()
    ADD_DETAIL = auto()
    ADJUST_CONTEXT = auto()
    FALLBACK = auto()
    ENHANCE = auto()
    GUIDED = auto()


class Signal(StrEnum):
    """What an escalation asks for."""

    GUIDANCE_REQUIRED = "GUIDANCE_REQUIRED"
    DESIGN_REVIEW_REQUIRED = "DESIGN_REVIEW_REQUIRED"
    RESOURCE_REQUIRED = "RESOURCE_REQUIRED"
    PERMISSION_REQUIRED = "PERMISSION_REQUIRED"
    INPUT_REQUIRED = "INPUT_REQUIRED"
    DECISION_REQUIRED = "DECISION_REQUIRED"
    CAPABILITY_REQUIRED = "CAPABILITY_REQUIRED"
    APPROVAL_REQUIRED = "APPROVAL_REQUIRED"
    REVIEW_REQUIRED = "REVIEW_REQUIRED"
    LOOP_DETECTED = "LOOP_DETECTED"
    HANDOFF = "HANDOFF"
    ATTEMPTS_EXHAUSTED = "ATTEMPTS_EXHAUSTED"
    BUDGET_EXHAUSTED = "BUDGET_EXHAUSTED"
    GATE_BROKEN = "GATE_BROKEN"
    OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN"
    STEP_MISMATCH = "STEP_MISMATCH"
    TASK_FAILED = "TASK_FAILED"


class Recipient(StrEnum):
    """Whom an escalation is for."""

    USER = auto()
    TEAM_LEAD = auto()
    ORCHESTRATOR = auto()


class Choice(StrEnum):
    """An answer to an escalation."""

    RETRY = auto()
    APPROVE = auto()
    DENY = auto()
    ACCEPT = auto()
    SKIP = auto()
    ABORT = auto()


class Settled(StrEnum):
    """How an effect's outcome came to be known."""

    BY_ITSELF = auto()  # it returned, or its error proves that nothing was done
    LOOKUP = auto()
    REPEAT = auto()  # it is idempotent, and was called again
    FOUND = auto()  # it was never called, because it had been made elsewhere
    PERSON = auto()


class Role(StrEnum):
    """What an action asks of whoever drives the run."""

    WORK = auto()
    CHECK = auto()
    RATE = auto()
    FORK = auto()
    REVIEW = auto()
    MERGE = auto()
    WAIT = auto()
    UNDO = auto()
    LOOKUP = auto()
    WHEN = auto()
    EACH = auto()
