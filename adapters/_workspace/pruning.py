"""Removes the workspace of a run that is being deleted."""

from fsm.ports.read import View

from .git import Git
from .record import Record, load, record_path, repository_of
from .trees import Trees, locked
from .worktree import own_folder


def remove(run: View, *, delete: bool, unmerged: bool) -> str | None:
    """Gives the names of the unmerged work that stays, if any does.

    Without `delete` it only looks. With `unmerged`, nothing stays.
    """
    if (repository := repository_of(run)) is None:
        return None
    with locked(repository, run) as trees:
        root = record_path(repository, run)
        if delete:
            _commit_edits(trees)
        staying = []
        for path in (*root.parent.glob(f"{root.stem}-*.json"), root):
            record = load(path)
            assert record
            staying.append(name := None if unmerged else _unmerged(trees.git, record))
            if delete:
                _delete(trees.git, record, name)
                path.unlink()
        if delete:
            root.with_suffix(".lock").unlink()
    return ", ".join(filter(None, reversed(staying))) or None


def _commit_edits(trees: Trees) -> None:
    for owner in None, *(part for part in trees.run.walk() if part.address.task is not None):
        if (record := trees.record_of(owner)) and own_folder(trees.git.folder, record.folder):
            tree = trees.open(owner)
            if owner:  # its branch keeps its last attempt, which nothing else shows
                tree.keep_changes()
            else:
                tree.match_log()
            tree.release()


def _delete(shared: Git, record: Record, staying: str | None) -> None:
    with shared.locking() as git:
        # It refuses one that a person has locked, and one that it has forgotten.
        (git if own_folder(shared.folder, record.folder) else git.ask)(
            "worktree", "remove", "--force", record.folder
        )
        if git.resolve(f"refs/heads/{record.branch}") and staying != record.branch:
            git("branch", "--delete", "--force", record.branch)
    for ref in () if staying else _refs(shared, record):
        shared("update-ref", "-d", ref)


def _refs(git: Git, record: Record) -> list[str]:
    return git("for-each-ref", "--format=%(refname)", record.refs).split()


def _unmerged(git: Git, record: Record) -> str | None:
    """Discarded attempts go with a merged branch. If the branch is empty, they are all there is."""
    tip = git.resolve(f"refs/heads/{record.branch}")
    if tip is None:  # it has been brought in, or its owner has deleted it
        return None
    if tip == record.base:
        return f"{record.refs}/" if _refs(git, record) else None
    holders = git(
        "for-each-ref", "--format=%(refname)", "--contains", tip, "refs/heads", "refs/remotes"
    )
    return None if any("/fsm/" not in name for name in holders.split()) else record.branch
