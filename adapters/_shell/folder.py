"""The folder in which an attempt's commands run, and what a workspace adds to their environment."""

import os
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from fsm import Attempt

# Git sets these for a hook or an alias. They would lead a command back to the user's checkout.
_GIT_PATHS = {
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
}


class ActiveWorkspace(NamedTuple):
    """While a handler runs in a workspace, what lies under `checkout` is found under `worktree`."""

    run_id: str
    checkout: Path
    worktree: Path
    base: str  # the commit that the worktree was made from
    has_work: bool  # it has changes from an earlier try of this work
    start: str | None = None  # where the stage began; None if no stage's own change is being judged
    commit: str = "HEAD"  # what a gate judges
    variables: Mapping[str, str] = {}  # what preparing the worktree adds to the environment


active_workspace: ContextVar[ActiveWorkspace | None] = ContextVar("fsm_workspace", default=None)


def workspace_of(attempt: Attempt) -> ActiveWorkspace | None:
    """A run that a handler starts is not in that handler's workspace."""
    active = active_workspace.get()
    return active if active and active.run_id == attempt.run_id else None


def folder_for(attempt: Attempt, path: Path) -> Path:
    """Where `path`, a workflow's folder or a file in it, is for this attempt."""
    active, plain = workspace_of(attempt), Path(os.path.normpath(path))
    if active is None or plain.is_relative_to(active.worktree):
        return path
    if not plain.is_relative_to(active.checkout):
        # An agent that is defined in Python has only the current folder, wherever that is.
        return active.worktree if plain == Path.cwd() else path
    copy = active.worktree / plain.relative_to(active.checkout)
    if path.is_dir():  # it may hold nothing that is committed
        copy.mkdir(parents=True, exist_ok=True)
    return copy


def environment_for(attempt: Attempt) -> Mapping[str, str]:
    if (active := workspace_of(attempt)) is None:
        return os.environ
    # With the ceiling, a git whose worktree has lost its `.git` does not find the user's.
    ceilings = str(active.worktree.parent), os.environ.get("GIT_CEILING_DIRECTORIES")
    return without_git_paths(os.environ) | {
        **active.variables,
        "FSM_BASE": active.base,
        "FSM_CHECKOUT": str(active.checkout),
        "GIT_CEILING_DIRECTORIES": os.pathsep.join(filter(None, ceilings)),
    }


def without_git_paths(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name not in _GIT_PATHS}
