"""What `fsm` asks of a run's workspace when no handler is at work."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fsm import StageError
from fsm.ports.handle import Plugin
from fsm.ports.read import Part, View

from .._shell import leftovers
from .changes import is_edited
from .trees import settle

logger = logging.getLogger("fsm")
_filters = ContextVar("fsm_filters", default=True)


@contextmanager
def without_filters() -> Iterator[None]:
    """Within this, Git runs no program that a repository names. So no branch is made final."""
    token = _filters.set(False)
    try:
        yield
    finally:
        _filters.reset(token)


class Workspaces(Plugin):
    def has_edits(self, part: Part) -> bool:
        try:
            return is_edited(part, _filters.get())
        except (StageError, OSError):
            return True  # the gates will see, or say what is wrong

    def run_ended(self, run: View) -> None:
        """The run's end is already in its log, so a failure here is only a warning."""
        leftovers.end_all(run)
        try:
            if _filters.get():
                settle(run)
        except (StageError, OSError) as error:
            logger.warning("the branch of run %r is not final: %s", run.run_id, error)
