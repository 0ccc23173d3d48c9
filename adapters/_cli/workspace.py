"""The workspace's part in the commands. Git's modules are imported only for a run that has one."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fsm import RefusedError, StageError, Status
from fsm.ports.read import View

from .._workspace.note import place_of


def where_its_work_is(run: View) -> Iterator[str]:
    if (place := place_of(run)) is None:
        return
    from .._workspace.changes import is_settled, shown, stat
    from .._workspace.outlook import outlook_of

    tree = shown(run)
    branch = shlex.quote(tree.record.branch if tree else place.branch)
    yield f"Branch: {branch}"
    if (folder := tree.record.folder if tree else Path(place.folder)).exists():
        yield f"Worktree: {folder}"
    if run.status in (Status.DONE, Status.ABORTED) and not is_settled(run, place):
        yield "It does not show the last answer yet. fsm resume, or Workspace.branch, updates it."
        return
    with suppress(StageError):  # the rest of the status must still be shown
        if tree and (changes := stat(tree)):
            yield changes.rstrip()
            yield f"See the changes with:\n    git diff {tree.record.since[:10]} {branch}"
            outlook = outlook_of(run, tree)
            yield from filter(None, [outlook.words])
            if run.status is Status.DONE and not outlook.is_in:
                yield f"Take them with:\n    git merge {branch}"
        elif tree and changes is not None:
            yield "It has no changes."


def remove_workspace(run: View, *, delete: bool, unmerged: bool) -> str | None:
    """Gives the name of the unmerged work that stays, if any does."""
    if place_of(run) is None:
        return None
    from .._workspace.pruning import remove

    try:
        return remove(run, delete=delete, unmerged=unmerged)
    except StageError as error:
        raise RefusedError(error.reason) from None
