"""What a run has changed, for a person who is to approve it."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from fsm.ports.read import View

from .git import Git
from .note import Place
from .record import Record, load, record_path, repository_of
from .standing import standing
from .worktree import git_in, own_folder

MAX_DIFF = 1 << 20  # bytes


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
    form = ["--stat=100", "--stat-count=20"] if stat else ["--patch"]
    text = shared.raw(
        "diff-tree", "--find-renames", "--no-ext-diff", "--no-textconv", *form, record.base, end
    )
    more = f"\n... and {len(text) - MAX_DIFF:,} more bytes\n" if len(text) > MAX_DIFF else ""
    return text[:MAX_DIFF].decode(errors="replace") + more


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
