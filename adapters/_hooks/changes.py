"""Tells whether any of the project's files has changed."""

import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from stat import S_ISDIR

from fsm import StageError

from .._workspace.git import Git
from .protected import is_among


def digest_of_files(but: list[str]) -> str:
    stamps = [each for each in _stamps(Path.cwd()) if not is_among(os.path.normpath(each[0]), but)]
    return sha256(ascii(stamps).encode()).hexdigest()


def _stamps(folder: Path) -> Iterator[tuple[str, int, int, int]]:
    for path in sorted(set(_files(folder))):
        with suppress(OSError):  # it has been deleted
            found = path.lstat()
            yield str(path), found.st_size, found.st_mtime_ns, found.st_mode
            if S_ISDIR(found.st_mode):  # Git lists a repository within this one as one name
                yield from _stamps(path) if (path / ".git").exists() else ()


def _files(folder: Path) -> Iterator[Path]:
    """Those that Git does not ignore. If it lists none in here, those outside hidden folders."""
    listed = ""
    with suppress(StageError):
        listed = Git(folder)("ls-files", "-z", "--cached", "--others", "--exclude-standard", ":/")
    names = list(filter(None, listed.split("\0")))
    yield from (folder / name for name in names)
    if all(name.startswith("../") for name in names):
        for parent, folders, files in os.walk(folder):
            folders[:] = [name for name in folders if not name.startswith(".")]
            yield from (Path(parent, name) for name in files)
