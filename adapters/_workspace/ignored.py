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

from .._stores.disk import write_whole
from .git import Git
from .installs import remove

_KEPT = "is_set_up", "prepared", "spoiled", "made", "before"


class IgnoredFiles:
    """A file that appears while no handler is watched is a person's, and is left alone."""

    def __init__(self, git: Git, private: Path) -> None:
        self._git, self._tree = git, git.folder
        self._file, self._aside = private / "ignored.json", private / "aside"
        self.is_set_up = False
        self.prepared: list[str] = []  # files and whole folders that were copied or set up
        self.spoiled: list[str] = []  # those of them in which a handler has changed a file
        self.made: list[str] = []  # files that handlers have added
        self.before: dict[str, str] | None = None  # each file's stamp, while a handler is watched
        with suppress(FileNotFoundError):
            vars(self).update(json.loads(self._file.read_bytes()))

    def save(self) -> None:
        kept = {name: getattr(self, name) for name in _KEPT}
        write_whole(self._file, json.dumps(kept).encode(), synced=True)

    def names(self, *options: str) -> set[str]:
        names = self._git.paths("ls-files", "--others", "--ignored", "--exclude-standard", *options)
        return {name.removesuffix("/") for name in names}

    def _stamps(self) -> dict[str, str]:
        stamps = {}
        for name in self.names():
            with suppress(FileNotFoundError):
                status = (self._tree / name).lstat()
                stamps[name] = f"{status.st_size} {status.st_mtime_ns}"
        return stamps

    def add_prepared(self, names: Iterable[str]) -> None:
        self.prepared = sorted({*self.prepared, *names})

    def watch(self) -> None:
        self.before = self._stamps()
        self.save()

    def recover(self) -> None:
        """Ends any watch, and puts back what is hidden, unless another file has taken its place."""
        if (before := self.before) is not None:
            now, made = self._stamps(), set(self.made)
            changed = [name for name in before.keys() - made if before[name] != now.get(name)]
            above = {str(path) for name in changed for path in (name, *Path(name).parents)}
            self.spoiled = sorted({*self.spoiled, *above.intersection(self.prepared)})
            self.made, self.before = sorted(made | (now.keys() - before)), None
            self.save()
        if self._aside.exists():
            for name in self.made:
                if os.path.lexists(self._aside / name) and not os.path.lexists(self._tree / name):
                    _move(self._aside / name, self._tree / name)
            remove(self._aside)

    def delete_spoiled(self) -> None:
        """So that it is copied or set up again."""
        while self.spoiled:
            remove(self._tree / self.spoiled.pop())

    def hide(self) -> list[str]:
        """Gives the files that it has moved away."""
        hidden = self.made = sorted(self.names().intersection(self.made))
        for name in hidden:
            _move(self._tree / name, self._aside / name)
            with suppress(OSError):  # Python would take an empty folder for a package
                os.removedirs((self._tree / name).parent)
        return hidden


def _move(source: Path, target: Path) -> None:
    with suppress(FileExistsError, NotADirectoryError):  # a file has taken the place of its folder
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
