"""What a run has changed, for a person who is to approve it."""

import re
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from fsm import Address
from fsm.ports.read import Part, View

from .git import Git
from .note import Place
from .record import Record, load, record_path, repository_of
from .standing import is_in_step, owner_of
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


class Shown(NamedTuple):
    """A tree, only to be read. `git` is in the `.git` folder."""

    git: Git
    record: Record
    owner: Part | None


def shown(run: View, address: Address | None = None) -> Shown | None:
    """The tree of that part, or of the one that the run has stopped at. Or else the run's own."""
    if (repository := repository_of(run)) is None:
        return None
    git = Git(repository).having(GIT_DIR=str(repository), GIT_NO_LAZY_FETCH="1")
    stopped = None if run.aborting else run.escalation
    address = address or (stopped.address if stopped else None)
    for owner in address and owner_of(run, address), None:
        if record := load(record_path(repository, run, owner or None)):
            return Shown(git, record, owner or None)
    return None


def is_settled(run: View, place: Place) -> bool:
    """For a run that is over: false while `settle` has yet to take work off or put it back."""
    record = load(record_path(Path(place.repository), run))
    return record is None or record.seen >= run.version or is_in_step(record, run)


def is_edited(part: Part, filters: bool) -> bool:
    """For a run that rests: whether its files differ from those that its last handler left."""
    tree = shown(part.view.root, part.address)
    end = tree and _files_of(tree, filters)
    return bool(tree and end and tree.git.changed(tree.record.tip, end))


def _files_of(tree: Shown, filters: bool) -> str | None:
    """Git's tree of the worktree as it is now, or else the branch. Nothing is changed."""
    shared, record, _ = tree
    end = shared.resolve(f"refs/heads/{record.branch}")
    if (own := own_folder(shared.folder, record.folder)) and (own / "index").exists():
        with git_in(shared, record.folder, own).on_scratch_index(own / "index") as git:
            if filters:
                git.ask("add", "--all")
            else:
                _add_shallowly(git := without_programs(git))
            end = git.ask("write-tree") or end
    return end


def stat(tree: Shown) -> str | None:
    """Its changes by file, with a person's edits. It is users' text, so escape it to show it."""
    end = _files_of(tree, filters=True)
    words = *_DIFF, "--stat=100", tree.record.since
    return end and tree.git.raw(*words, end).decode(errors="replace")


def changed_files(run: View, address: Address | None = None) -> list[File] | None:
    """Every file that the tree which is `shown` has changed, as its worktree is now.

    None if the run has no workspace on this machine. It is users' text, so escape it to show it.
    Nothing is changed, and Git runs no program that its configuration names.
    """
    if not (tree := shown(run, address)) or not (end := _files_of(tree, filters=False)):
        return None
    git, since = tree.git, tree.record.since
    listing = git.raw(*_DIFF, "--numstat", "-z", since, end).decode(errors="replace")
    patches = _by_file(git.raw(*_DIFF, "--patch", since, end))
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


def without_programs(git: Git) -> Git:
    """One that runs none of the filters and merge drivers that its configuration names."""
    pattern = r"^filter\.|^merge\..*\.driver$"
    names = git.ask("config", "-z", "--name-only", "--get-regexp", pattern) or ""
    keys = list(filter(None, names.split("\0")))
    blanks = {"GIT_CONFIG_COUNT": str(len(keys))}
    for number, key in enumerate(keys):
        blanks |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": ""}
    return git.having(**blanks)


def _add_shallowly(git: Git) -> None:
    """Not by `git add`, which has each nested repository run its own filters."""
    paths = git.raw("ls-files", "-z", "--modified", "--others", "--exclude-standard")
    git.ask("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=paths)
