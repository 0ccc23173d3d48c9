"""The note in a run's log that says where its workspace is."""

from typing import NamedTuple

from fsm.ports.read import View

TOPIC = "workspace"


class Place(NamedTuple):
    repository: str  # the `.git` folder that all its worktrees share
    folder: str
    branch: str
    base: str  # the commit that the run began from


def place_of(run: View) -> Place | None:
    """None if the run has no workspace, or none yet."""
    notes = run.notes(TOPIC)
    return Place(*(notes[-1][name] for name in Place._fields)) if notes else None
