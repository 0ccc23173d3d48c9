"""What is known of one run's workspace. It is a file in the repository's `.git/fsm`.

It is not in the log, since it must also change when no action is open to take a note.
"""

import json
from hashlib import sha256
from pathlib import Path
from typing import Literal

from attrs import Factory, asdict, define

from fsm.ports.read import View

from .._stores.disk import sync_folder, write_whole
from .note import place_of


@define
class Layer:
    """What one attempt of a stage, task or item has changed: the commits after `parent`."""

    unit: str
    start: str | None  # attempts with the same start build on each other
    attempt: int
    label: str
    parent: str
    head: str  # the last commit that we must leave as it is; only ours may follow it
    tip: str
    replaces: int | None = None  # the layer of the attempt that it went on from
    edited: bool = False  # by a person


@define
class Record:
    name: str
    checkout: str
    base: str
    floor: str  # what the first layer lies on: `base`, and any edits made before there was one
    layers: list[Layer] = Factory(list)
    stack: list[int] = Factory(list)  # the layers on the branch
    # Whose the changes in the worktree are. Those of "nobody" are a gate's, or half a reset.
    changer: Literal["work", "person", "nobody"] = "nobody"
    action: str | None = None  # whose handler has the worktree
    seen: int = 0  # the latest event of the run that the worktree has been brought in step with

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
    def top(self) -> Layer | None:
        return self.layers[self.stack[-1]] if self.stack else None

    @property
    def tip(self) -> str:
        return self.top.tip if self.top else self.floor

    def save(self, path: Path) -> None:
        write_whole(path, json.dumps(asdict(self)).encode(), synced=True)
        sync_folder(path.parent)


def record_path(repository: Path, run: View) -> Path:
    """Not by the run's id, which another store may have too."""
    return repository / "fsm" / f"{sha256(run.key.encode()).hexdigest()[:32]}.json"


def load(path: Path) -> Record | None:
    try:
        data = json.loads(path.read_text())
    except FileNotFoundError:
        return None
    return Record(**data | {"layers": [Layer(**layer) for layer in data["layers"]]})


def repository_of(run: View) -> Path | None:
    """The `.git` folder with the run's record. None if it has no workspace on this machine."""
    place = place_of(run)
    repository = Path(place.repository) if place else None
    return repository if repository and record_path(repository, run).exists() else None
