"""Keeps a run's branch in step with its log.

Between handlers everything is committed. While a part's handler works, that part's changes are
uncommitted again, so that `git status` and `git diff` show them.

The order makes a kill harmless: what is in the worktree gets a commit and a ref, then the record is
saved, and only then are the files or the branch touched.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fsm import Kind, Role, StageError, Status
from fsm.ports.read import Part, View

from .git import Git
from .note import place_of
from .opening import is_checkout, new_record, safe
from .record import Layer, Record, load, record_path, repository_of
from .standing import standing
from .worktree import Worktree, own_folder, repository_lock

logger = logging.getLogger("fsm")


class Checkpoints:
    """Make it only with the run's lock, which `shared` holds."""

    def __init__(self, shared: Git, record: Record, run: View) -> None:
        self.record, self._repository, self._run = record, shared.folder, run
        self._tree = Worktree(shared, record)
        self._work_is_lost = self._tree.is_new and record.changer == "work"
        if self._work_is_lost:
            record.changer = "nobody"  # what it had not committed went with the folder

    def begin(self, part: Part) -> None:
        assert part.action
        record, is_work = self.record, part.action.role is Role.WORK
        record.seen = self._run.version
        self._match_log(part, is_work=is_work)
        if is_work:
            self._open_layer(part)
        if (top := record.top) and top.unit == part.key and top.head != top.tip:
            # `git stash` fails on a file that is listed but not added, and only work needs that.
            self._tree.uncommit(top.head, listing_new_files=not is_work)
        record.changer, record.action = "work" if is_work else "nobody", part.action.id
        self._save()

    def end(self) -> None:
        self._keep_changes()
        self._set(afresh=False)
        self._release()
        if self._work_is_lost:
            raise StageError(Kind.LOGIC, "the worktree was deleted, and the changes with it")

    def settle(self) -> None:
        """When no handler is due: commits a person's edits, and takes off what does not count."""
        self._match_log(None)
        self._release()

    def _release(self) -> None:
        self.record.changer, self.record.action = "person", None
        self._save()

    def _match_log(self, due: Part | None, *, is_work: bool = False) -> None:
        record = self.record
        self._keep_changes()
        before = record.stack
        while misfit := self._restack(standing(record, self._run, due)):
            if not (due and is_work and misfit.unit == due.key):
                raise StageError(
                    Kind.RESOURCE,
                    f"the changes of {misfit.label} conflict with those now on {record.branch}: "
                    f"roll back to its stage. They are kept as {self._ref_of(misfit)}",
                )
            misfit.start = None  # the work that is due can do it again
        dropped = [record.layers[index] for index in sorted({*before} - {*record.stack})]
        for layer in dropped:
            if layer.edited:
                logger.warning("your edits are set aside with the attempt: %s", self._ref_of(layer))
        self._set(afresh=bool(dropped))

    def _keep_changes(self) -> None:
        record, top, git = self.record, self.record.top, self._tree.git
        is_work = top is not None and record.changer == "work"
        subject = "Edits by hand" if record.changer == "person" else "Set aside"
        message = self._message(top.label if top and is_work else subject)
        head, commit = self._tree.find(message, record.tip)
        if record.changer == "nobody":
            if commit != record.tip and git("diff-tree", "--name-only", record.tip, commit):
                git("update-ref", f"{record.refs}/aside-{commit[:10]}", commit)
        elif top and is_work:
            top.head, top.tip = head, commit
            self._keep(top)
        elif commit != record.tip:
            logger.warning("your edits in %s are committed to %s", record.folder, record.branch)
            if top:
                top.head, top.tip, top.edited = commit, commit, True
                self._keep(top)
            else:
                record.floor = commit

    def _restack(self, stack: list[int]) -> Layer | None:
        """Lays each layer on the one before it. Gives the first that does not fit, if any."""
        record, tip, moves = self.record, self.record.floor, []
        for layer in (record.layers[index] for index in stack):
            if layer.parent == tip:
                tip = layer.tip
            elif new_tip := self._tree.replayed(layer, tip, self._message(layer.label)):
                moves.append((layer, tip, tip := new_tip))
            else:
                return layer
        for layer, parent, tip in moves:
            layer.parent, layer.head, layer.tip = parent, parent, tip
            self._keep(layer)
        record.stack = stack
        return None

    def _open_layer(self, part: Part) -> None:
        record, top, tip = self.record, self.record.top, self.record.tip
        label = str(part.address)
        layer = Layer(part.key, part.fresh_start, part.attempts, label, tip, tip, tip)
        if top and top.unit == layer.unit:
            if top.attempt == layer.attempt:
                return
            layer.parent, layer.head, layer.replaces = top.parent, top.head, record.stack.pop()
            layer.edited = top.edited
        record.stack.append(len(record.layers))
        record.layers.append(layer)

    def _set(self, *, afresh: bool) -> None:
        self.record.changer = "nobody"
        self._save()
        self._tree.set(self.record.tip, afresh=afresh)

    def _keep(self, layer: Layer) -> None:
        if layer.tip != layer.parent:
            self._tree.git("update-ref", self._ref_of(layer), layer.tip)

    def _ref_of(self, layer: Layer) -> str:
        number = next(n for n, other in enumerate(self.record.layers, 1) if other is layer)
        name = safe(f"{number}-{layer.label.replace('/', '-')}-attempt-{layer.attempt}")
        return f"{self.record.refs}/{name}"

    def _message(self, what: str) -> str:
        return f"{what} (run {self._run.run_id} of {self._run.workflow})\n"

    def _save(self) -> None:
        self.record.save(record_path(self._repository, self._run))


@contextmanager
def locked(repository: Path, run: View) -> Iterator[tuple[Git, Record | None]]:
    """The run's record, and a `Git` in the `.git` folder that holds the run's lock."""
    path = record_path(repository, run)
    with Git(repository).having(GIT_DIR=str(repository)).locking(path.with_suffix(".lock")) as git:
        yield git, load(path)


@contextmanager
def opened(checkout: Path, repository: Path, run: View) -> Iterator[Checkpoints]:
    """The run's workspace, which is made if the run has none."""
    with locked(repository, run) as (shared, record):
        if record is None:
            if place := place_of(run):
                reason = f"the run's work is on {place.branch} in {place.repository}"
                raise StageError(Kind.RESOURCE, f"{reason}, and {repository} has no record of it")
            with Git(checkout).locking(repository_lock(repository)) as git:
                record = new_record(git, run)
                record.save(record_path(repository, run))
        if record.checkout != str(checkout) and not is_checkout(Path(record.checkout), repository):
            record.checkout = str(checkout)  # it has been moved or copied
        yield Checkpoints(shared, record, run)


def settle(run: View) -> None:
    """A run that is over gets a person's edits on its branch, and loses what was skipped."""
    if run.status not in (Status.DONE, Status.ABORTED) or not (repository := repository_of(run)):
        return
    with locked(repository, run) as (shared, record):
        if record and record.seen < run.version:  # else it is done, or a rollback has overtaken us
            record.seen = run.version
            is_right = record.changer == "person" and standing(record, run, None) == record.stack
            if own_folder(repository, record.folder) or not is_right:
                Checkpoints(shared, record, run).settle()
