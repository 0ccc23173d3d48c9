"""What a row means to someone who watches a run. Reports, progress lines and spans go by this."""

from enum import Flag, auto


class Meaning(Flag):
    NONE = 0
    ROUTINE = auto()  # not worth a line of its own to a person
    WORK_STARTED = auto()  # an attempt, a revision or a fallback
    TEAM_STARTED = auto()
    CHILD_STARTED = auto()
    ITEMS_LISTED = auto()
    NOT_TAKEN = auto()  # the stage's `when` said no
    OUTPUT = auto()  # an output goes to the gates
    GREEN = auto()
    YELLOW = auto()
    REVIEWED = auto()
    CALIBRATION_STARTED = auto()
    GATE_BROKE = auto()
    APPROVAL = auto()  # the run waits for one
    BEFORE_WORK = auto()
    GATES_PASSED = auto()
    DEFERRED = auto()
    REPLACED = auto()
    REOPENED = auto()
    WITHDRAWN = auto()
    INTERRUPTED = auto()
    WAIT_INTERRUPTED = auto()
    HELD_UP = auto()  # by a service
    OUT_OF_PATIENCE = auto()
    NOTED = auto()
    CALL = auto()  # it is about one step, effect or undo
    CALL_BEGUN = auto()
    UNDONE = auto()
    TIDYING = auto()  # its failure is of an undo or a lookup, and not of an attempt
