"""What a rule means to someone who watches a run."""

from enum import Flag, auto


class Meaning(Flag):
    """Test a transition with `Meaning.HELD_UP in transition.means`, and not by its rule's name."""

    NONE = 0
    ROUTINE = auto()  # not worth a line of its own to a person
    WORK_STARTED = auto()  # an attempt, a revision or a fallback
    TEAM_STARTED = auto()  # or the items of an `each`
    CHILD_STARTED = auto()
    ITEMS_LISTED = auto()
    NOT_TAKEN = auto()  # the stage's `when` said no
    OUTPUT = auto()  # an output goes to the gates
    GREEN = auto()  # the self-rating passes
    YELLOW = auto()  # it passes, with a caution
    REVIEWED = auto()
    CALIBRATION_STARTED = auto()  # a fork or a review
    GATE_BROKE = auto()  # it gave no verdict, and the work is kept
    BEFORE_WORK = auto()  # an approval is asked before the work
    GATES_PASSED = auto()  # or after every gate
    DEFERRED = auto()
    REPLACED = auto()  # by its alternative path
    REOPENED = auto()  # a rollback leads to it
    WITHDRAWN = auto()  # a rollback leads to an earlier stage
    INTERRUPTED = auto()
    WAIT_INTERRUPTED = auto()
    HELD_UP = auto()  # by a service
    OUT_OF_PATIENCE = auto()  # with that service
    EMITTED = auto()
    WAITS = auto()  # a call sleeps, or waits for a message
    CALL = auto()  # it is about one step, effect or undo
    UNDONE = auto()
    SETTLING = auto()  # its failure is of an undo or a lookup, and not of an attempt
