"""What `fsm` asks of a run's workspace when no handler is at work."""

import logging

from fsm import StageError
from fsm.host import Run

from . import checkpoints
from .changes import is_edited

logger = logging.getLogger("fsm")


def has_edits(run: Run) -> bool:
    try:
        return is_edited(run)
    except (StageError, OSError):
        return True  # the gates will see, or say what is wrong


def settle(run: Run) -> None:
    """The run's end is already in its log, so a failure here is only told."""
    try:
        checkpoints.settle(run)
    except (StageError, OSError) as error:
        logger.warning("the branch of run %r is not final: %s", run.run_id, error)
