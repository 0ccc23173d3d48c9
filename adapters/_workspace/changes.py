"""What a run has changed, for a person who is to approve it."""

import re
import shutil
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fsm.ports.read import View

from .git import Git
from .note import Place
from .record import Record, load, record_path, repository_of
from .standing import standing
from .worktree import git_in, own_folder

MAX_DIFF = 1 << 20  # bytes, of all the patches together
MAX_PATCH = 100_000  # and of one
_DIFF = "diff-tree", "--find-renames", "--no-ext-diff", "--no-textconv"
# An entry of `--numstat -z`. A rename has an empty name, and then the old and the new.
_ENTRY = re.compile(r"([\d-]+)\t([\d-]+)\t(?:\0([^\0]+)\0)?([^\0]+)\0")


class File(NamedTuple):
    """A changed file. A binary one has no line counts. `cut` bytes of its patch are left out."""

    path: str
    renamed_from: str
    added: int | None
    removed: int | None
    patch: str
    cut: int


def is_settled(run: View, place: Place) -> bool:
    """For a run that is over: false while `settle` has yet to take work off or put it back."""
    record = load(record_path(Path(place.repository), run))
    return record is None or standing(record, run, None) == record.stack


def is_edited(run: View, filters: bool) -> bool:
    """For a run that rests: whether its files differ from those that its last handler left."""
    if (found := _find(run, filters)) is None:
        return False
    shared, record, end = found
    return bool(end and shared("diff-tree", "--name-only", record.tip, end))


def _find(run: View, filters: bool) -> tuple[Git, Record, str | None] | None:
    """With the tree of the worktree as it is now, or else the branch. Nothing is changed."""
    repository = repository_of(run)
    if not repository or not (record := load(record_path(repository, run))):
        return None
    shared = Git(repository).having(GIT_DIR=str(repository), GIT_NO_LAZY_FETCH="1")
    end = shared.resolve(f"refs/heads/{record.branch}")
    if own := own_folder(repository, record.folder):
        with TemporaryDirectory() as scratch:
            git = git_in(shared, record.folder, own).having(GIT_INDEX_FILE=f"{scratch}/index")
            if (own / "index").exists():
                shutil.copy2(own / "index", scratch)
                if filters:
                    git.ask("add", "--all")
                else:
                    _add_shallowly(git := _without_filters(git))
                end = git.ask("write-tree") or end
    return shared, record, end


def diff(run: View, *, stat: bool = False, filters: bool = True) -> str | None:
    """From the run's first commit to its worktree, with a person's edits. Nothing is changed.

    None if the run has no workspace on this machine. It is users' text, so escape it to show it.
    Without `filters`, Git runs no program that its configuration names.
    """
    if (found := _find(run, filters)) is None:
        return None
    shared, record, end = found
    if end is None:
        return None
    form = ["--stat=100"] if stat else ["--patch"]
    text = shared.raw(
        "diff-tree", "--find-renames", "--no-ext-diff", "--no-textconv", *form, record.base, end
    )
    more = f"\n... and {len(text) - MAX_DIFF:,} more bytes\n" if len(text) > MAX_DIFF else ""
    return text[:MAX_DIFF].decode(errors="replace") + more


def changed_files(run: View) -> list[File] | None:
    """Every file that differs between the run's first commit and its worktree as it is now.

    None if the run has no workspace on this machine. It is users' text, so escape it to show it.
    Nothing is changed, and Git runs no program that its configuration names.
    """
    shared, record, end = _find(run, filters=False) or (None, None, None)
    if not (shared and record and end):
        return None
    listing = shared.raw(*_DIFF, "--numstat", "-z", record.base, end).decode(errors="replace")
    patches = _by_file(shared.raw(*_DIFF, "--patch", record.base, end))
    share, files = _share(list(map(len, patches))), []
    for (*counts, old, path), patch in zip(_ENTRY.findall(listing), patches, strict=True):
        added, removed = (None if count == "-" else int(count) for count in counts)
        kept = patch[: patch.rfind(b"\n", 0, share) + 1]
        text, cut = kept.decode(errors="replace"), len(patch) - len(kept)
        files.append(File(path, old, added, removed, text, cut))
    return files


def _by_file(patch: bytes) -> list[bytes]:
    """A file that has become a link has two patches, under the same first line."""
    pieces = re.split(rb"(?m)^(?=diff --git )", patch)[1:]
    return [b"".join(same) for _, same in groupby(pieces, lambda p: p.partition(b"\n")[0])]


def _share(sizes: list[int]) -> int:
    """How much of each patch there is room for. Only the largest are cut, such as a lock file's."""
    room = MAX_DIFF
    for done, size in enumerate(sorted(min(size, MAX_PATCH) for size in sizes)):
        if size > (share := room // (len(sizes) - done)):
            return share
        room -= size
    return MAX_PATCH


def _without_filters(git: Git) -> Git:
    names = git.ask("config", "-z", "--name-only", "--get-regexp", r"^filter\.") or ""
    keys = list(filter(None, names.split("\0")))
    blanks = {"GIT_CONFIG_COUNT": str(len(keys))}
    for number, key in enumerate(keys):
        blanks |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": ""}
    return git.having(**blanks)


def _add_shallowly(git: Git) -> None:
    """Not by `git add`, which has each nested repository run its own filters."""
    paths = git.raw("ls-files", "-z", "--modified", "--others", "--exclude-standard")
    git.ask("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=paths)
