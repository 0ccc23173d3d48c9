"""Moves a branch of the user's forward, and with it the files of the checkout that has it."""

from pathlib import Path

from attrs import evolve

from fsm import Kind, StageError

from .._text import listed
from .git import Git, GitError


def tip_of(git: Git, ref: str | None) -> str:
    assert ref
    if (tip := git.ask("show-ref", "--verify", "--hash", ref)) is None:
        name = ref.removeprefix("refs/heads/")
        reason = f"the run is to land on {name!r}, and the repository has no such branch"
        raise StageError(Kind.INVALID_INPUT, f"{reason}: create it, or change `land`")
    return tip


def grafted(git: Git, tip: str, since: str) -> str:
    """What to merge with, for work that began at `since`. It has the files of `tip`.

    If the branch has been amended or reset, a plain merge would bring back what its owner dropped.
    So this is then a commit on both, and the same one each time.
    """
    if git.contains(tip, since):
        return tip
    date = f"@{git('rev-list', '-1', '--timestamp', tip).split()[0]} +0000"
    dated = git.having(GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
    return dated.commit(f"{tip}^{{tree}}", [tip, since], "Follow the rewritten branch\n")


def fast_forward(git: Git, ref: str, before: str, branch: str) -> None:
    """From the commit `before` to our `branch`, unless someone else has moved it meanwhile."""
    ours, checkout = f"refs/heads/{branch}", git("for-each-ref", "--format=%(worktreepath)", ref)
    try:
        if checkout:
            _update(evolve(git, folder=Path(checkout), variables={}), before, ours)
        else:  # it refuses a branch that is being rebased, as `update-ref` would not
            quiet = "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--no-auto-gc"
            git("fetch", "--quiet", *quiet, git.folder, f"{ours}:{ref}")
    except StageError as error:
        if tip_of(git, ref) != before:
            return
        is_locked = isinstance(error, GitError) and ".lock'" in error.reason
        reason = f"{branch} cannot land on {ref.removeprefix('refs/heads/')}: {error.reason}"
        raise StageError(Kind.TRANSIENT if is_locked else Kind.RESOURCE, reason) from None


def _update(git: Git, before: str, ours: str) -> None:
    """Git itself refuses to overwrite a change, but would bring back a file that was deleted."""
    if in_the_way := sorted({*git.uncommitted()} & {*git.changed(before, ours)}):
        files = f"your uncommitted changes to {listed(in_the_way)} are in the way"
        raise StageError(Kind.RESOURCE, f"{files} in {git.folder}. Commit or stash them, and retry")
    careful = "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures"
    git("merge", "--quiet", "--ff-only", "--no-squash", *careful, ours)
