"""Removes the workspace of a run that is being deleted."""

from fsm.ports.read import View

from .checkpoints import Checkpoints, locked
from .git import Git
from .record import Record, record_path, repository_of
from .worktree import own_folder, repository_lock


def remove(run: View, *, delete: bool, unmerged: bool) -> str | None:
    """Gives the name of the unmerged work that stays, if any does.

    Without `delete` it only looks. With `unmerged`, nothing stays.
    """
    if (repository := repository_of(run)) is None:
        return None
    with locked(repository, run) as (shared, record):
        assert record
        if delete and own_folder(repository, record.folder):
            Checkpoints(shared, record, run).settle()  # so that edits by hand are on the branch
        tip = shared.resolve(f"refs/heads/{record.branch}")
        refs = shared("for-each-ref", "--format=%(refname)", record.refs).split()
        staying = None if unmerged else _unmerged(shared, record, tip, refs)
        if delete:
            with shared.locking(repository_lock(repository)) as git:
                # It refuses one that a person has locked, and one that it has forgotten.
                (git if own_folder(repository, record.folder) else git.ask)(
                    "worktree", "remove", "--force", record.folder
                )
                if tip and staying != record.branch:
                    git("branch", "--delete", "--force", record.branch)
            if not staying:
                for ref in refs:
                    shared("update-ref", "-d", ref)
            record_path(repository, run).unlink()
            record_path(repository, run).with_suffix(".lock").unlink()
    return staying


def _unmerged(git: Git, record: Record, tip: str | None, refs: list[str]) -> str | None:
    """Discarded attempts go with a merged branch. If the branch is empty, they are all there is."""
    if tip == record.base:
        return f"{record.refs}/" if refs else None
    if tip is None:  # its owner has deleted it
        return None
    holders = git(
        "for-each-ref", "--format=%(refname)", "--contains", tip, "refs/heads", "refs/remotes"
    )
    return None if any("/fsm/" not in name for name in holders.split()) else record.branch
