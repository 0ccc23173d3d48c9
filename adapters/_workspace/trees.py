"""Opens the trees of a run: its own, and one for each task or item that has begun."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from attrs import frozen

from fsm import Kind, StageError, Status
from fsm.ports.read import Part, View

from .beginning import open_layer
from .checkpoints import Tree
from .git import Git
from .migration import migrate
from .note import place_of
from .opening import is_checkout, named, new_record
from .record import FORMAT, Record, load, record_path, repository_of
from .standing import is_in_step, owner_of
from .worktree import own_folder


@frozen
class Trees:
    """`git` is in the `.git` folder, and holds the run's lock."""

    git: Git
    run: View

    def record_of(self, owner: Part | None) -> Record | None:
        if owner:  # an old record round it may still hold its layers
            self.record_of(owner_of(self.run, owner.address.of_stage))
        record = load(record_path(self.git.folder, self.run, owner))
        if record and record.format < FORMAT:
            migrate(self.git, self.run, owner, record)
        return record

    def create(self, checkout: Path, land: str | None) -> Record:
        """The run's own record, which is made if it has none. `land` is a ref."""
        repository = self.git.folder
        if (record := load(path := record_path(repository, self.run))) is None:
            if place := place_of(self.run):
                reason = f"the run's work is on {place.branch} in {place.repository}"
                raise StageError(Kind.RESOURCE, f"{reason}, and {repository} has no record of it")
            with self.git.locking() as git:
                record = new_record(Git(checkout, locks=git.locks), self.run, land)
                record.save(path)
        if record.checkout != str(checkout) and not is_checkout(Path(record.checkout), repository):
            record.checkout = str(checkout)  # it has been moved or copied
            record.save(path)
        if land not in (None, record.follows):
            record.follows = land
            record.save(path)
        return record

    def open(self, owner: Part | None) -> Tree:
        root = self.record_of(None)
        assert root
        if owner is None:
            return Tree(self.git, self.run, root)
        if (record := self.record_of(owner)) is None:
            with self.git.locking() as git:
                name = ".".join([root.name, *owner.address.path])
                record = named(git, name, root.checkout, root.tip)
                record.save(record_path(git.folder, self.run, owner))
        record.checkout = root.checkout
        return Tree(self.git, self.run, record, owner, partial(self._ready_for, owner))

    def _ready_for(self, task: Part) -> Tree:
        team = self.run.at(task.address.of_stage)
        outer = self.open(owner_of(self.run, team.address))
        outer.match_log()
        open_layer(outer, team)
        outer.release()
        return outer


@contextmanager
def locked(repository: Path, run: View) -> Iterator[Trees]:
    lock = record_path(repository, run).with_suffix(".lock")
    with Git(repository).having(GIT_DIR=str(repository)).locking(lock) as git:
        yield Trees(git, run)


def settle(run: View) -> None:
    """A run that is over gets a person's edits on its branch, and loses what was skipped."""
    if run.status not in (Status.DONE, Status.ABORTED) or not (repository := repository_of(run)):
        return
    with locked(repository, run) as trees:
        record = trees.record_of(None)
        if record and record.seen < run.version:  # else it is done, or a rollback has overtaken us
            is_right = is_in_step(record, run)
            if own_folder(repository, record.folder) or record.changer != "person" or not is_right:
                tree = trees.open(None)
                tree.match_log()
                tree.release()
