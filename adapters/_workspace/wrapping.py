"""Gives a workflow a workspace, by wrapping its handlers."""

import os
from collections.abc import Generator, Sequence
from inspect import isawaitable, unwrap
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from attrs import evolve

from fsm import Attempt, DefinitionError, Kind, Repository, Role, Stage, StageError, State, Workflow
from fsm.ports.handle import Recorder, blocking, check, part_of, wrap
from fsm.ports.read import Part, view

from .._parts import every_part
from .._shell.folder import ActiveWorkspace, active_workspace, folder_for, workspace_of
from .._shell.handlers import Tests
from .beginning import open_layer
from .checkpoints import Tree
from .merging import bring_in
from .note import TOPIC, Place, place_of
from .opening import find_repository
from .preparing import Preparation, tests_of
from .record import Record
from .standing import owner_of
from .trees import locked, settle

LAND = "land"  # the name of the stage


class Workspace:
    """What `workspace: git` is in a file: each run has a Git worktree and branch of its own.

    So has each task and item, whose work is merged into the run's branch once it has passed.

    * An id that is taken or is no valid branch name is adjusted. `fsm status` shows the result.
    * Our commits run no hooks and are not signed. Commits that the work makes are kept, unless the
      run lands. A finished stage that it resets away is put back.
    * After `abort`, the branch keeps the finished stages.
    * Ignored files are never committed. A repository that the work makes is committed as plain
      files. A change in a submodule must be committed there.
    * A worktree or branch that you delete is made again from the run's last commit.
    * A child workflow uses its parent's worktree. A task that is done again, skipped or deferred
      after it came in has its earlier changes reverted.
    * `setup` counts towards the stage's `timeout`, and what it writes is never committed. With no
      `setup`, commands that open the workflow may install things.
    * A workspace cannot be added or removed once a run has begun.

    Args:
        folder: Any folder of your checkout.
        setup: A shell command that makes a new worktree fit to work in. It runs again before tests.
        copy: Ignored files of your checkout that each worktree needs, such as ".env".
        land: A branch of yours. A run starts from it, and a last stage, "land", brings it in.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = ".",
        *,
        setup: str | None = None,
        copy: str | Sequence[str] = (),
        land: str | None = None,
    ) -> None:
        self._folder = Path(folder).resolve()
        self._preparation = Preparation(self._folder, setup, copy)
        self._land = None if land is None else check.name(land, "land")

    def around(self, workflow: Workflow) -> Workflow:
        """A copy of `workflow` whose runs have a workspace.

        Raises:
            DefinitionError: A stage has no `run`, or has the name of the stage that lands.
        """
        parts = list(every_part(Workflow.check(workflow).stages))
        for part in parts:
            if part.run is None and not getattr(part, "tasks", ()):
                raise DefinitionError(
                    f"{part.name!r} has no `run`, and a host that did its work would not be in the "
                    "workspace"
                )
        prepared = self._preparation.around(workflow)
        tests = {each.__name__ for each in tests_of(parts)}

        def merge(attempt: Attempt) -> dict[str, Any]:
            part, (checkout, repository) = part_of(attempt), find_repository(self._folder)
            assert part
            with locked(repository, part.view.root) as trees:
                _note(attempt, part, repository, trees.create(checkout, self._ref))
                return bring_in(trees, part, tests)

        flow = wrap(prepared, self._in_worktree, merge=merge, lands=bool(self._land))
        if self._land is None:
            return flow
        if any(stage.name == LAND for stage in flow.every_stage()):
            raise DefinitionError(f"`land` adds a stage named {LAND!r}, so rename your own")

        def branch(attempt: Attempt) -> str | None:
            """This stage has no work but its merge. Its output says where to."""
            return self._land

        return evolve(flow, stages=[*flow.stages, Stage(LAND, branch)])

    def folder(self, attempt: Attempt) -> Path:
        """In a handler: its own copy of the folder. Read and write files there."""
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
        visit = _visits.setdefault(recorder, _Visit(part, attempt, recorder.action))
        try:
            active = yield from blocking(visit.begin, attempt, self._folder, self._ref)
            token = active_workspace.set(active)
            try:
                result = (yield from call) if visit.calls(call.handler) else True
            finally:
                active_workspace.reset(token)
        except BaseException:
            yield from blocking(visit.end, True)
            raise
        if not isawaitable(result):  # else it goes on working, and this is called again
            yield from blocking(visit.end, False)
        return result

    @property
    def _ref(self) -> str | None:
        return self._land and f"refs/heads/{self._land}"


def _note(attempt: Attempt, part: Part, repository: Path, record: Record) -> None:
    place = Place(str(repository), str(record.folder), record.branch, record.base)
    if place_of(part.view.root) != place:
        attempt.note(TOPIC, place._asdict())


class _Visit:
    """One execution's use of a worktree. Its checks share it, and what they leave in it."""

    def __init__(self, part: Part, attempt: Attempt, action: str) -> None:
        self._run, self._part, self._action = part.view.root, part, action
        self._owner = owner_of(self._run, part.address)
        is_check = attempt.role is Role.CHECK
        self._calls_left = len(self._run.at(attempt.address).definition.checks) if is_check else 1
        is_recheck = is_check and part.state is State.CALIBRATING
        self._merged = part.merge.commit if part.merge and is_recheck else None
        self._only_tests = False
        self._open: tuple[Path, ActiveWorkspace] | None = None  # with its repository

    def calls(self, handler: Any) -> bool:
        """Of another task's checks, only the tests say anything about this task's merge."""
        return not self._only_tests or isinstance(unwrap(handler), Tests)

    def begin(self, attempt: Attempt, folder: Path, land: str | None) -> ActiveWorkspace:
        if self._open is None:
            checkout, repository = find_repository(folder)
            with locked(repository, self._run) as trees:
                if self._part.action is None or self._part.action.id != self._action:
                    raise StageError(Kind.TRANSIENT, "it timed out")  # and its thread went on
                root = trees.create(checkout, land)
                tree = trees.open(self._owner)
                tree.match_log()
                if attempt.role is Role.WORK:
                    open_layer(tree, self._part)
                self._open = repository, self._active(attempt, checkout, tree)
                tree.hand_over(self._part, self._merged)
                judged = self._run.at(attempt.address).key
                self._only_tests = bool(self._merged) and judged in tree.record.only_tests
            _note(attempt, self._part, repository, root if self._owner else tree.record)
        return self._open[1]

    def _active(self, attempt: Attempt, checkout: Path, tree: Tree) -> ActiveWorkspace:
        record = tree.record
        where = attempt.run_id, checkout, record.folder
        if self._merged:
            return ActiveWorkspace(*where, tree.target, True, None, self._merged)
        start = tree.start_of(self._part)
        return ActiveWorkspace(*where, record.since, start != record.tip, start, record.tip)

    def end(self, failed: bool) -> None:
        self._calls_left -= 1
        if self._open and (failed or self._calls_left <= 0):
            (repository, _), self._open = self._open, None
            with locked(repository, self._run) as trees:
                record = trees.record_of(self._owner)
                if record and record.action == self._action:  # else it was abandoned
                    trees.open(self._owner).take_back(failed=failed)


_visits: WeakKeyDictionary[Recorder, _Visit] = WeakKeyDictionary()
