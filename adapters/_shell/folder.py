"""The folder in which an attempt's commands run."""

from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from fsm import Attempt


class Move(NamedTuple):
    """While a workspace is in use, what lies under `origin` is found under `copy`."""

    run_id: str
    origin: Path
    copy: Path


moved: ContextVar[Move | None] = ContextVar("fsm_workspace", default=None)


def folder_for(attempt: Attempt, path: Path) -> Path:
    """Where `path`, a workflow's folder or a file in it, is for this attempt."""
    move = moved.get()
    if move is None or move.run_id != attempt.run_id or not path.is_relative_to(move.origin):
        return path
    return move.copy / path.relative_to(move.origin)
