"""Brings a tree's work into its target: the branch of its team, or the one that the run lands on.

The target only ever moves forward, to a commit that has passed. If it has moved since the work
began, the merge is handed to the machine first, which has it checked or mended and then asks again.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from fsm.ports.read import Part

from .._text import listed
from .checkpoints import Checkpoints
from .landing import fast_forward
from .record import Brought, Record
from .standing import is_team, living, owner_of
from .trees import Trees
from .worktree import repository_lock

_CONFLICT = (
    "it conflicts with other work, in {}. That work is now merged into the files. "
    "Resolve each conflict, so that what both sides did still works"
)


class _Work(NamedTuple):
    part: Part
    files: list[str]  # that it has changed itself


def bring_in(trees: Trees, part: Part) -> dict[str, Any]:
    """The result of the part's `merge` action, which is empty once it is in."""
    owner = owner_of(trees.run, part.address)
    if trees.record_of(owner) is None:  # it was accepted before it began
        return {}
    tree = trees.open(owner)
    tree.match_log()
    tree.show()
    while not tree.git.contains(target := tree.target, tree.record.tip):
        commit = part.merge.commit if part.merge else ""  # its checks have passed
        if not (commit and all(tree.git.contains(commit, c) for c in (target, tree.record.tip))):
            commit, result = _propose(trees, tree, target)
            if result:
                tree.release()
                return result
        _move(tree, target, commit)
    tree.record.mender = None
    tree.release()
    if owner:
        tree.files.remove()
    return {}


def _propose(trees: Trees, tree: Checkpoints, target: str) -> tuple[str, dict[str, Any]]:
    """The commit that the target is to move to, and what must be done first, if anything."""
    record, git, commit, conflicts = tree.record, tree.git, tree.record.tip, list[str]()
    message = tree.message(f"Merge {tree.owner.address if tree.owner else record.branch}")
    if not git.contains(commit, target):
        commit, conflicts = tree.files.merged(commit, target, message)
        record.is_mixed = True
    elif tree.owner and git.resolve(f"{commit}^") != target:
        # So that each first parent of the team's branch is a whole task's work, which has passed.
        commit = git.commit(f"{commit}^{{tree}}", [target, commit], message)
    if not record.is_mixed:
        return commit, {}

    newest_first = _work_in(trees, record, tree.owner)
    if conflict := _CONFLICT.format(listed(conflicts)) if conflicts else tree.unresolved():
        changers = [work for work in newest_first if work.files]
        at_fault = [work for work in changers if {*work.files} & {*conflicts}]
        mender, checked = next((work.part for work in at_fault or changers), None), list[Part]()
    else:
        mender, checked = _to_check(newest_first)
    seen = record.judged
    due = [part for part in checked if part.key not in seen or git.changed(seen[part.key], commit)]
    if not (conflict or due):
        return commit, {}
    record.mender, record.is_mending = mender.key if mender else None, False
    work, checks = mender.address.path if mender else (), [part.address.path for part in due]
    return commit, {"commit": commit, "work": work, "checks": checks, "conflict": conflict}


def _to_check(newest_first: Iterator[_Work]) -> tuple[Part | None, list[Part]]:
    """The last part that changed files and has checks. It, and those after it, are checked again.

    Checks that a person has accepted an output over are left out.
    """
    last, after, checked = None, [], list[Part]()
    for part, files in newest_first:
        has_passed = bool(part.checked) and part.checked == part.definition.checks
        after += [part] * has_passed
        if files and has_passed:
            return part, after[::-1]
        if files:
            last, checked = last or part, after[::-1]
    return last, checked


def _work_in(trees: Trees, record: Record, owner: Part | None) -> Iterator[_Work]:
    """Newest first, and each before what lies within it."""
    layers = {layer.unit: layer for layer in record.stacked}
    for key, part in reversed(living(trees.run, owner).items()):
        layer = None if is_team(part) else layers.get(key)
        yield _Work(part, trees.git.changed(layer.parent, layer.tip) if layer else [])
        tasks = ((task, trees.record_of(task)) for task in part.parts) if is_team(part) else ()
        brought = [(own.brought[-1].event, task, own) for task, own in tasks if own and own.brought]
        for _, task, own in sorted(brought, key=lambda each: -each[0]):
            yield from _work_in(trees, own, task)


def _move(tree: Checkpoints, target: str, commit: str) -> None:
    """Our own record first: if we are killed then, the commit is simply proposed again."""
    record = tree.record
    record.move_to(commit)
    if top := record.top:
        top.base = target
        tree.keep(top)
    if outer := tree.outer:
        record.brought.append(Brought(target, commit, tree.run.version))
        tree.save()
        outer.record.move_to(commit)
        assert outer.record.top
        outer.keep(outer.record.top)
        outer.release()
    else:
        assert record.follows
        tree.show()
        with tree.git.locking(repository_lock(tree.git.folder)) as git:
            try:
                fast_forward(git, record.follows, target, record.branch)
            finally:
                tree.release()
