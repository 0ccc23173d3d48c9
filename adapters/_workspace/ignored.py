"""Knows where a worktree's ignored files came from, and hides those that handlers made.

It is all kept in a folder that goes when the worktree does. Whatever a kill cuts short is finished
by `recover`.
"""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from attrs import Factory, asdict, define

from .._stores.disk import write_whole
from .git import Git
from .installs import remove

Stamps = dict[str, str]  # by path


@define
class Origins:
    is_set_up: bool = False
    prepared: list[str] = Factory(list)  # files and whole folders that were copied or set up
    spoiled: list[str] = Factory(list)  # those of them in which a handler has changed a file
    made: list[str] = Factory(list)  # files that handlers have added
    before: Stamps | None = None  # while a handler is watched


class IgnoredFiles:
    """A file that appears while no handler is watched is a person's, and is left alone."""

    def __init__(self, git: Git, tree: Path, private: Path) -> None:
        self._git, self._tree = git, tree
        self._file, self._aside = private / "ignored.json", private / "aside"
        self.origins = Origins()
        with suppress(FileNotFoundError):
            self.origins = Origins(**json.loads(self._file.read_bytes()))

    def save(self) -> None:
        write_whole(self._file, json.dumps(asdict(self.origins)).encode(), synced=True)

    def names(self, *options: str) -> set[str]:
        names = self._git.paths("ls-files", "--others", "--ignored", "--exclude-standard", *options)
        return {name.removesuffix("/") for name in names}

    def _stamps(self) -> Stamps:
        stamps = {}
        for name in self.names():
            with suppress(FileNotFoundError):
                status = (self._tree / name).lstat()
                stamps[name] = f"{status.st_size} {status.st_mtime_ns}"
        return stamps

    def add_prepared(self, names: Iterable[str]) -> None:
        self.origins.prepared = sorted({*self.origins.prepared, *names})

    def watch(self) -> None:
        self.origins.before = self._stamps()
        self.save()

    def recover(self) -> None:
        """Ends any watch, and puts back what is hidden, unless another file has taken its place."""
        origins = self.origins
        if (before := origins.before) is not None:
            now, made = self._stamps(), set(origins.made)
            changed = [name for name in before.keys() - made if before[name] != now.get(name)]
            above = {str(path) for name in changed for path in (name, *Path(name).parents)}
            origins.spoiled = sorted({*origins.spoiled, *above.intersection(origins.prepared)})
            origins.made, origins.before = sorted(made | (now.keys() - before)), None
            self.save()
        if self._aside.exists():
            for name in origins.made:
                if os.path.lexists(self._aside / name) and not os.path.lexists(self._tree / name):
                    _move(self._aside / name, self._tree / name)
            remove(self._aside)

    def delete_spoiled(self) -> None:
        """So that it is copied or set up again."""
        while self.origins.spoiled:
            remove(self._tree / self.origins.spoiled.pop())

    def hide(self) -> list[str]:
        """Gives the files that it has moved away."""
        hidden = self.origins.made = sorted(self.names().intersection(self.origins.made))
        for name in hidden:
            _move(self._tree / name, self._aside / name)
            with suppress(OSError):  # Python would take an empty folder for a package
                os.removedirs((self._tree / name).parent)
        return hidden


def _move(source: Path, target: Path) -> None:
    with suppress(FileExistsError, NotADirectoryError):  # a file has taken the place of its folder
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
