"""Makes a worktree fit to work and test in.

A new one gets the checkout's installed packages, the files to `copy`, and the `setup` command.
Before the first work that may cost money, the tests are tried. And when they judge the work, they
see the commit and what was prepared for it, but no ignored file that a handler has made.
"""

import asyncio
import os
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from inspect import isawaitable, unwrap
from itertools import takewhile
from pathlib import Path
from typing import Any

from attrs import evolve

from fsm import Attempt, DefinitionError, Kind, Role, Stage, StageError, Task, Verdict, Workflow
from fsm.ports.handle import blocking, calling, check, part_of, wrap

from .._parts import every_part
from .._shell import failing_tests
from .._shell.folder import ActiveWorkspace, active_workspace, workspace_of
from .._shell.handlers import Tests, Work, check_command, run_for
from .._shell.printing import Printout
from .._shell.process import Ended
from .._text import listed
from . import installs, starting_tests
from .gates import delete_scratch_files, must_not_change
from .git import Git
from .ignored import IgnoredFiles

TRIED = "workspace.tests_start"  # the topic of a note
LONGEST_TRIAL = 60.0  # seconds; tests that run for so long have started

_OPENING_ROLES = Role.WHEN, Role.EACH, Role.WORK
_CACHE = re.compile(r"(^|/)(__pycache__|\.\w*cache)/")

Steps = Generator[Any, Any, Any]


class Preparation:
    """`setup` runs in `folder`, and the paths of `copy` are relative to it."""

    def __init__(self, folder: Path, setup: str | None, copy: str | Sequence[str]) -> None:
        if setup is not None:
            check_command(setup)
        self.folder, self.setup = folder, setup
        self.copy = [check.name(path, "each of copy") for path in check.several(copy)]
        for path in self.copy:
            if Path(path).is_absolute() or not Path(path).parts:
                raise DefinitionError(f"copy takes paths within the checkout, not {path!r}")

    def around(self, workflow: Workflow) -> Workflow:
        """Its handlers must then be given an `ActiveWorkspace`."""
        has_tests = bool(tests_of(every_part(workflow.stages)))
        to_try = {(each.command, each.folder): each for each in _needed_tests(workflow.stages)}
        opening = {stage.name for stage in takewhile(self._may_install, workflow.stages)}

        def prepared(attempt: Attempt, call: Any) -> Steps:
            if (active := workspace_of(attempt)) is None:
                return (yield from call)
            tree = yield from blocking(_Prepared, self, active, attempt)
            token = active_workspace.set(active._replace(variables=tree.variables))
            try:
                is_watched = has_tests and attempt.address.lineage[0].stage not in opening
                yield from tree.open([*to_try.values()] if is_watched else [])
                return (yield from tree.guarded(call) if is_watched else tree.tidied(call))
            finally:
                active_workspace.reset(token)

        first, *rest = workflow.stages
        if first.tasks and not first.when and (to_try or self.setup or self.copy):
            workflow = evolve(workflow, stages=[evolve(first, when=can_start), *rest])
        return wrap(workflow, prepared)

    def _may_install(self, stage: Stage) -> bool:
        """With no `setup`, commands that open the workflow may be what sets the worktree up."""
        is_command = callable(stage.run) and isinstance(unwrap(stage.run), Work)
        return is_command and not (self.setup or tests_of([stage]))


def can_start(attempt: Attempt) -> bool:
    """Has the run's own worktree prepared before a team starts, so that no task is blamed."""
    return True


def tests_of(parts: Iterable[Stage | Task]) -> list[Tests]:
    return [gate for part in parts for gate in map(unwrap, part.verify) if isinstance(gate, Tests)]


def _needed_tests(parts: Sequence[Stage | Task]) -> Iterator[Tests]:
    """Those that the run is sure to come to."""
    for part in parts:
        if not getattr(part, "when", None):
            yield from tests_of([part])
            yield from _needed_tests(getattr(part, "tasks", ()))
            yield from _needed_tests(part.run.stages if isinstance(part.run, Workflow) else ())


class _Prepared:
    """A worktree, for the length of one handler."""

    def __init__(self, preparation: Preparation, active: ActiveWorkspace, attempt: Attempt) -> None:
        self._preparation, self._active, self._attempt = preparation, active, attempt
        own = Git(active.worktree)("rev-parse", "--absolute-git-dir")
        # With explicit paths, since the work may delete the worktree's `.git`.
        self._git = Git(active.worktree).having(GIT_DIR=own, GIT_WORK_TREE=str(active.worktree))
        self._private = Path(own, "fsm")  # Git deletes it with the worktree
        installs.write_hook(active, self._private)
        self.ignored = IgnoredFiles(self._git, self._private)
        self.ignored.recover()
        if not self.ignored.is_set_up:
            self._copy()
        self.variables = installs.variables(active, self._private, self.ignored.prepared)

    def open(self, to_try: list[Tests]) -> Steps:
        """Sets it up if it is new, and tries the tests if this is the run's first work."""
        to_try = to_try if to_try and self._is_first_work() else []
        is_new = not self.ignored.is_set_up
        if to_try or (is_new and self._preparation.setup):
            yield from self._leaving_no_change(self._set_up_and_try(is_new, to_try))
        if is_new:
            self.ignored.is_set_up = True
            yield from blocking(self.ignored.save)

    def guarded(self, call: Any) -> Steps:
        """Calls a handler of a workflow that has tests."""
        if isinstance(unwrap(call.handler), Tests):
            return (yield from self._on_the_commit(call))
        return (yield from self._watched(self.tidied(call)))

    def tidied(self, call: Any) -> Steps:
        result, part = (yield from call), part_of(self._attempt)
        is_done = self._attempt.role is Role.WORK and not isawaitable(result)
        if is_done and part and must_not_change.__name__ in part.definition.checks:
            yield from blocking(delete_scratch_files, self._git, self._active, self._attempt)
        return result

    # --- Copying and setting up

    def _untracked(self) -> list[str]:
        """What the user's checkout has beside its commit. A folder stands for all that is in it."""
        names = Git(self._active.checkout).paths("ls-files", "--others", "--directory")
        return [name.removesuffix("/") for name in names]

    def _copy(self) -> None:
        self.ignored.delete_spoiled()
        checkout, worktree = self._active.checkout, self._active.worktree
        names = [name for pattern in self._preparation.copy for name in self._matching(pattern)]
        for name in self._untracked():
            if installs.is_install(checkout / name) and (worktree / name).parent.is_dir():
                names.append(name)
        for name in names:
            installs.copy(name, self._active, self._private)
        self.ignored.add_prepared(names)

    def _matching(self, pattern: str) -> Iterator[str]:
        folder, checkout = self._preparation.folder, self._active.checkout
        stop = partial(self._attempt.stop, Kind.RESOURCE)
        found = (Path(os.path.normpath(path)) for path in folder.glob(pattern))
        paths = [path for path in found if not path.is_relative_to(checkout / ".fsm")]
        if not paths or not all(checkout in path.parents for path in paths):
            raise stop(f"the workspace cannot copy {pattern}: it is not in the checkout")
        for path in paths:
            name = str(path.relative_to(checkout))
            is_ignored = self._git.ask("check-ignore", "--", name + "/" * path.is_dir())
            if not (is_ignored or installs.is_install(path)):
                reason = f"the workspace cannot copy {name}, which would then be committed"
                raise stop(f"{reason}: ignore it in a committed .gitignore")
            yield name

    def _set_up(self) -> Steps:
        """Gives what went wrong, if anything."""
        if (command := self._preparation.setup) is None:
            return ""
        before = yield from blocking(self.ignored.names, "--directory")
        ended = yield from calling(partial(self._run, command, self._preparation.folder))
        after = yield from blocking(self.ignored.names, "--directory")
        self.ignored.add_prepared(after - before)
        if ended.exit_code == 0:
            return ""
        return f"the set-up command exited with {ended.exit_code}:\n{failing_tests.feedback(ended)}"

    async def _run(self, command: str, folder: Path) -> Ended:
        return await run_for(self._attempt, command, folder, "")

    def _leaving_no_change(self, steps: Steps) -> Steps:
        """Undoes what the steps write, which would otherwise be committed as the work's."""
        with self._git.on_scratch_index(self._private.with_name("index")) as git:
            before = yield from blocking(git.write_all)
            try:
                return (yield from steps)
            finally:
                if (yield from blocking(git.write_all)) != before:
                    yield from blocking(git, "read-tree", "--reset", "-u", before)

    # --- Trying the tests

    def _is_first_work(self) -> bool:
        """Not after a retry with a note, which says to go on although the tests cannot start."""
        part = part_of(self._attempt)
        if not part or self._attempt.role not in _OPENING_ROLES or self._active.has_work:
            return False
        return not (part.view.requests or part.view.root.notes(TRIED))

    def _set_up_and_try(self, is_new: bool, to_try: list[Tests]) -> Steps:
        fault = is_new and (yield from self._set_up())
        if fault and not self._active.has_work:  # which may have caused it, and can mend it
            yield from blocking(self._stop, fault)
        for tests in to_try:
            ended = yield from self._watched(calling(partial(self._run_briefly, tests)))
            if ended and ended.exit_code:
                yield from blocking(self._require_start, tests, ended)
        if to_try:
            self._attempt.note(TRIED, True, save="later")

    async def _run_briefly(self, tests: Tests) -> Ended | None:
        with closing(Printout(self._attempt, tests.__name__)) as printout:
            printout.add("stderr", b"Trying the tests before any work. They may fail.\n")
        seconds = min(LONGEST_TRIAL, (self._attempt.timeout or float("inf")) / 4)
        with suppress(TimeoutError):
            return await asyncio.wait_for(self._run(tests.command, tests.folder), seconds)
        return None

    def _require_start(self, tests: Tests, ended: Ended) -> None:
        tree = self._active.worktree
        absent = [name for name in self._untracked() if not os.path.lexists(tree / name)]
        if missed := starting_tests.missed(ended, tree, absent):
            advice = f"They need {listed(missed)}, which is not committed."
            advice += " Name it in the workspace's `copy`, or else commit it and start a new run."
        elif starting_tests.cannot_start(ended, tree, self._git):
            advice = "Mend the command, or give the workspace a `setup` or files to `copy`."
        else:
            return
        self._stop(
            f"the tests cannot start, even before the work: {tests.__name__}\n{advice}\n"
            "If the task is to make them start, retry with a note.\n"
            + failing_tests.feedback(ended)
        )

    def _stop(self, reason: str) -> None:
        """A retry prepares the worktree afresh, and so takes up what has been mended."""
        self.ignored.is_set_up, self.ignored.spoiled = False, [*self.ignored.prepared]
        self.ignored.delete_spoiled()
        self.ignored.save()
        raise self._attempt.stop(Kind.RESOURCE, reason)

    # --- Judging

    def _watched(self, steps: Any) -> Steps:
        yield from blocking(self.ignored.watch)
        try:
            return (yield from steps)
        finally:
            with suppress(StageError, OSError):  # the worktree is gone, which is reported elsewhere
                yield from blocking(self.ignored.recover)

    def _on_the_commit(self, call: Any) -> Steps:
        yield from blocking(self._copy)
        try:
            hidden = yield from blocking(self.ignored.hide)
            if fault := (yield from self._set_up()):  # the work may have changed what it installs
                verdict = Verdict(False, f"After the change, {fault}")
            else:
                verdict = yield from self._watched(call)
        finally:
            yield from blocking(self.ignored.recover)
        if verdict.passed or not (hidden := [name for name in hidden if not _CACHE.search(name)]):
            return verdict
        hint = f"Git ignores these files, so the tests ran without them: {listed(hidden)}."
        return evolve(verdict, reason=f"{verdict.reason}\n{hint}")
