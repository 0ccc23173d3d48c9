"""What is known of one tree. It is a file in the repository's `.git/fsm`.

It is not in the log, since it must also change when no action is open to take a note.
"""

import json
from hashlib import sha256
from pathlib import Path
from typing import Literal

from attrs import Factory, asdict, define, frozen

from fsm.ports.read import Part, View

from .._stores.disk import sync_folder, write_whole
from .note import place_of

FORMAT = 2


@define
class Layer:
    """What one attempt of a stage, task or item has changed, from `parent` to `tip`.

    A team's layer holds what its tasks have brought in.
    """

    unit: str
    start: str  # attempts with the same start build on each other
    attempt: int
    label: str
    parent: str
    head: str  # the last commit that we must leave as it is; only ours may follow it
    tip: str
    replaces: int | None = None  # the layer of the attempt that it went on from
    edited: bool = False  # by a person
    base: str | None = None  # the tree's, if that has moved
    merges: str | None = None  # the second parent of our commit
    conflicts: list[str] = Factory(list)  # the files of that merge which needed an edit
    fault: str = ""  # why its work cannot stand


@frozen
class Brought:
    """A tree's work has moved its target from one commit to another, at this event of the run.

    If it `is_whole`, work from outside came with it. `before` is then a commit with that work and
    none of the tree's own, or empty if the two cannot be told apart.
    """

    before: str
    after: str
    event: int
    is_whole: bool = False


@define
class Record:
    name: str
    checkout: str
    base: str  # the commit that the tree began from
    floor: str  # what the first layer lies on: `base`, and any edits made before there was one
    layers: list[Layer] = Factory(list)
    stack: list[int] = Factory(list)  # the layers on the branch
    # Whose the changes in the worktree are. Those of "nobody" are a gate's, or half a reset.
    changer: Literal["work", "person", "nobody"] = "nobody"
    action: str | None = None  # whose handler has the worktree
    seen: int = 0  # the latest event of the run that the worktree has been brought in step with
    format: int = FORMAT

    follows: str | None = None  # of the run's tree: the user's branch that it began from
    rollbacks: int = 0  # of the first stage, when it did
    brought: list[Brought] = Factory(list)
    taken_out: list[str] = Factory(list)  # the `after` of what tasks brought in, and we reverted
    passed: list[str] = Factory(list)  # the commits of finished stages, and of what was brought in
    last_in: str = ""  # the commit that its latest task brought in
    judged: dict[str, str] = Factory(dict)  # by unit: the commit that its checks saw last
    only_tests: list[str] = Factory(list)  # the units of other tasks whose tests judge its merge
    mender: str | None = None  # the unit that is to work with the target merged in
    is_mending: bool = False  # it has begun to

    @property
    def branch(self) -> str:
        return f"fsm/{self.name}"

    @property
    def refs(self) -> str:
        return f"refs/fsm/{self.name}"

    @property
    def folder(self) -> Path:
        return Path(self.checkout, ".fsm", "worktrees", self.name)

    @property
    def stacked(self) -> list[Layer]:
        return [self.layers[index] for index in self.stack]

    @property
    def top(self) -> Layer | None:
        return self.layers[self.stack[-1]] if self.stack else None

    @property
    def tip(self) -> str:
        return self.top.tip if self.top else self.floor

    @property
    def since(self) -> str:
        """The commit against which `tip` shows the tree's own work, and nobody else's."""
        return (self.top and self.top.base) or self.base

    def move_to(self, commit: str) -> None:
        """Adds commits that are no work in progress."""
        if top := self.top:
            top.head, top.tip, top.merges = commit, commit, None
        else:
            self.floor = commit

    def save(self, path: Path) -> None:
        write_whole(path, json.dumps(asdict(self)).encode(), synced=True)
        sync_folder(path.parent)


def record_path(repository: Path, run: View, owner: Part | None = None) -> Path:
    """Of the run's tree, or a task's. Not by the run's id, which another store may have too."""
    keys = [run.key, owner.key] if owner else [run.key]
    name = "-".join(sha256(key.encode()).hexdigest()[:32] for key in keys)
    return repository / "fsm" / f"{name}.json"


def load(path: Path) -> Record | None:
    try:
        data = json.loads(path.read_text())
    except FileNotFoundError:
        return None
    layers = [Layer(**layer) for layer in data["layers"]]
    brought = [Brought(**each) for each in data.get("brought", ())]
    return Record(**{"format": 1} | data | {"layers": layers, "brought": brought})


def repository_of(run: View) -> Path | None:
    """The `.git` folder with the run's record. None if it has no workspace on this machine."""
    place = place_of(run)
    repository = Path(place.repository) if place else None
    return repository if repository and record_path(repository, run).exists() else None
