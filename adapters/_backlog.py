"""The stories of a backlog, as `fsm status` and the console show them."""

from contextlib import suppress
from itertools import islice

from fsm import StageError
from fsm.ports.read import Part, View

_MOST = 50  # stories, since each takes a few Git commands


def backlog_of(run: View) -> dict[Part, tuple[str, str]]:
    """For each task or item with a tree of its own: its change and where that is, and its task."""
    if not run.definition.workspace:
        return {}
    from ._workspace.outlook import stories_of  # here, since Git's modules are slow to import

    parts = list(islice((part for part in run.walk() if part.address.task is not None), _MOST))
    with suppress(StageError):  # the repository may be on another machine
        if changes := stories_of(run, parts):
            return {part: (str(changes.get(part.address, "")), part.brief) for part in parts}
    return {}
