"""Gives a workflow a workspace, by wrapping its handlers."""

import os
from collections.abc import Generator
from inspect import isawaitable
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from fsm import Attempt, DefinitionError, Kind, Repository, Role, StageError, Workflow
from fsm.ports.handle import Recorder, blocking, part_of, wrap
from fsm.ports.read import Part, view

from .._shell.folder import ActiveWorkspace, active_workspace, folder_for, workspace_of
from .checkpoints import Checkpoints, locked, opened, settle
from .note import TOPIC, Place, place_of
from .opening import find_repository


class Workspace:
    """What `workspace: git` is in a file: each run has a Git worktree and branch of its own.

    Args:
        folder: Any folder of your checkout.
    """

    def __init__(self, folder: str | os.PathLike[str] = ".") -> None:
        self._folder = Path(folder).resolve()

    def around(self, workflow: Workflow) -> Workflow:
        """A copy of `workflow` whose runs have a workspace.

        Raises:
            DefinitionError: Handlers could work at once, or a stage has no `run`.
        """
        _check(Workflow.check(workflow))
        return wrap(workflow, self._in_worktree, workspace=True)

    def folder(self, attempt: Attempt) -> Path:
        """In a handler: the run's own copy of the folder. Read and write files there."""
        if workspace_of(attempt) is None:
            raise DefinitionError("this handler's workflow has no workspace: see Workspace.around")
        return folder_for(attempt, self._folder)

    def branch(self, store: Repository, run_id: str) -> str | None:
        """The run's branch, or None if it has none yet. If the run is over, it is made final."""
        settle(run := view(store, run_id))
        place = place_of(run)
        return place.branch if place else None

    def _in_worktree(self, attempt: Attempt, call: Any) -> Generator[Any, Any, Any]:
        part, recorder = part_of(attempt), Recorder.of(attempt)
        if not (part and recorder):  # called by hand, outside any run
            return (yield from call)
        visit = _visits.setdefault(recorder, _Visit(part, recorder.action, self._folder))
        try:
            token = active_workspace.set((yield from blocking(visit.begin, attempt)))
            try:
                result = yield from call
            finally:
                active_workspace.reset(token)
        except BaseException:
            yield from blocking(visit.end, True)
            raise
        if not isawaitable(result):  # else it goes on working, and this is called again
            yield from blocking(visit.end, False)
        return result


def _check(workflow: Workflow) -> None:
    for stage in workflow.every_stage():
        if (stage.each or len(stage.tasks) > 1) and workflow.policy.max_parallel > 1:
            raise DefinitionError(
                f"the {'items' if stage.each else 'tasks'} of stage {stage.name!r} would work at "
                f"once in one worktree: give {workflow.name!r} the policy max_parallel: 1"
            )
        if isinstance(stage.run, Workflow):
            _check(stage.run)
        for part in stage.tasks or (stage,):
            if part.run is None:
                raise DefinitionError(
                    f"{part.name!r} has no `run`, and a host that did its work would not be in the "
                    "workspace"
                )


class _Visit:
    """One execution's use of the worktree. Its checks share it, and what they leave in it."""

    def __init__(self, part: Part, action: str, folder: Path) -> None:
        self._run, self._part, self._action, self._folder = part.view.root, part, action, folder
        is_check = part.action is not None and part.action.role is Role.CHECK
        self._calls_left = len(part.definition.checks) if is_check else 1
        self._open: tuple[Path, ActiveWorkspace] | None = None  # with its repository

    def begin(self, attempt: Attempt) -> ActiveWorkspace:
        if self._open is None:
            checkout, repository = find_repository(self._folder)
            with opened(checkout, repository, self._run) as checkpoints:
                if self._part.action is None or self._part.action.id != self._action:
                    raise StageError(Kind.TRANSIENT, "it timed out")  # and its thread went on
                checkpoints.begin(self._part)
            record = checkpoints.record
            has_work = record.top is not None and record.top.parent != record.tip
            active = ActiveWorkspace(attempt.run_id, checkout, record.folder, record.base, has_work)
            self._open = repository, active
            place = Place(str(repository), str(record.folder), record.branch, record.base)
            if place_of(self._run) != place:
                attempt.note(TOPIC, place._asdict())
        return self._open[1]

    def end(self, failed: bool) -> None:
        self._calls_left -= 1
        if self._open and (failed or self._calls_left <= 0):
            (repository, _), self._open = self._open, None
            with locked(repository, self._run) as (shared, record):
                if record and record.action == self._action:  # else it was abandoned
                    Checkpoints(shared, record, self._run).end()


_visits: WeakKeyDictionary[Recorder, _Visit] = WeakKeyDictionary()
