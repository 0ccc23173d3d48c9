"""Brings a tree's work into its target: the branch of its team, or the one that the run lands on.

The target only ever moves forward, to a commit that has passed. If it has moved since the work
began, the merge is handed to the machine first, which has it checked or mended and then asks again.
In a run that lands, commits that did not pass are squashed on the way.
"""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fsm import Outcome, State
from fsm.ports.read import Part

from .._text import listed
from .checkpoints import Tree
from .landing import fast_forward
from .record import Brought, Record
from .standing import is_team, living, owner_of
from .trees import Trees

_CONFLICT = (
    "it conflicts with other work, in {}. That work is now merged into the files. "
    "Resolve each conflict, so that what both sides did still works"
)


class _Work(NamedTuple):
    part: Part
    files: set[str]  # that it has changed itself


def bring_in(trees: Trees, part: Part, tests: Collection[str]) -> dict[str, Any]:
    """The result of the part's `merge` action, which is empty once it is in.

    `tests` are the names of the workflow's checks that run tests.
    """
    owner = owner_of(trees.run, part.address)
    if trees.record_of(owner) is None:  # it was accepted before it began
        return {}
    tree = trees.open(owner)
    tree.match_log()
    tree.show()
    while True:
        end, target = tree.ends()
        if tree.git.contains(target, tree.record.tip):
            break
        commit = part.merge.commit if part.merge else ""  # its checks have passed
        if not (commit and all(tree.git.contains(commit, c) for c in (target, tree.record.tip))):
            commit, result = _propose(trees, tree, target, tests)
            if result:
                tree.release()
                return result
        _move(tree, end, commit)
    tree.record.mender = None
    tree.release()
    if owner:
        tree.files.remove()
    return {}


def _propose(
    trees: Trees, tree: Tree, target: str, tests: Collection[str]
) -> tuple[str, dict[str, Any]]:
    """The commit that the target is to move to, and what must be done first, if anything."""
    record, git, commit, conflicts = tree.record, tree.git, tree.record.tip, list[str]()
    message = tree.message(f"Merge {tree.owner.address if tree.owner else record.branch}")
    if not git.contains(commit, target):
        commit, conflicts = tree.files.merged(commit, target, message)
    elif tree.owner and git.resolve(f"{commit}^") != target:
        # So that each first parent of the team's branch is a whole task's work, which has passed.
        commit = git.commit(f"{commit}^{{tree}}", [target, commit], message)
    if commit == record.last_in:  # nothing has changed since a task was checked and came in
        return commit, {}

    newest_first = _work_in(trees, record, tree.owner)
    if conflict := _CONFLICT.format(listed(conflicts)) if conflicts else tree.unresolved():
        changers = [work for work in newest_first if work.files]
        at_fault = [work for work in changers if work.files & {*conflicts}]
        mender, checked = next((work.part for work in at_fault or changers), None), list[Part]()
    else:
        mender, checked = _to_check(newest_first)
        others = _tests_of_the_team(tree, mender, checked, tests) if mender else []
        checked, record.only_tests = checked + others, [part.key for part in others]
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
        after += [part] * _has_passed(part)
        if files and _has_passed(part):
            return part, after[::-1]
        if files:
            last, checked = last or part, after[::-1]
    return last, checked


def _has_passed(part: Part) -> bool:
    """Whether it has checks and was not accepted over them. They may have been edited since."""
    is_sound = part.checked or part.outcome in (Outcome.PASSED, Outcome.DEGRADED)
    return bool(part.definition.checks and is_sound)


def _tests_of_the_team(
    tree: Tree, work: Part, checked: list[Part], tests: Collection[str]
) -> list[Part]:
    """Parts of the tasks that are in, whose tests are not among those of `checked`."""
    run, depth = tree.run, len(tree.owner.address.path) if tree.owner else 0
    way = [run.at(address) for address in work.address.lineage if len(address.path) >= depth]
    if any(part.outcome is Outcome.ACCEPTED for part in way):  # perhaps over those very tests
        return []

    def tests_of(part: Part) -> set[tuple[object, ...]]:
        """The same command runs other tests in another folder, or if it names its task."""
        folder, names = Path(part.view.definition.source or "").parent, part.definition.checks
        return {(n, folder, "FSM_TASK" in n and part.key) for n in names if n in tests}

    teams = (run.at(part.address.of_stage) for part in way if part.address.task is not None)
    tasks = (task for team in teams if team.definition.tasks for task in team.parts)
    known, more = {each for part in checked for each in tests_of(part)}, []
    for task in (task for task in tasks if task.state is State.DONE and task not in way):
        parts = filter(tests_of, filter(_has_passed, reversed(living(run, task).values())))
        if (last := next(parts, None)) and not tests_of(last) <= known:
            known |= tests_of(last)
            more.append(last)
    return more


def _work_in(trees: Trees, record: Record, owner: Part | None) -> Iterator[_Work]:
    """Newest first, and each before what lies within it."""
    layers = {layer.unit: layer for layer in record.stacked}
    ours = {*trees.git.changed(record.since, record.tip)}  # the last layer has what was merged in
    for key, part in reversed(living(trees.run, owner).items()):
        layer = None if is_team(part) else layers.get(key)
        yield _Work(part, ours & {*trees.git.changed(layer.parent, layer.tip)} if layer else set())
        tasks = ((task, trees.record_of(task)) for task in part.parts) if is_team(part) else ()
        brought = [(own.brought[-1].event, task, own) for task, own in tasks if own and own.brought]
        for _, task, own in sorted(brought, key=lambda each: -each[0]):
            yield from _work_in(trees, own, task)


def _move(tree: Tree, target: str, commit: str) -> None:
    """Moves the target. The tree's record is saved first, so after a kill this is repeated."""
    record = tree.record
    stages = (layer.tip for layer in record.stacked if not is_team(tree.parts[layer.unit]))
    record.passed += [*stages, commit]
    mended = _merged_from_outside(tree, target, commit)
    outside = list(dict.fromkeys(base for _, base in mended))
    if tree.run.definition.lands:
        record.passed.append(commit := _squashed(tree, commit, [*outside, target]))
    record.move_to(commit)
    others, is_exact = _others_work(tree, target, outside)
    if top := record.top:
        top.base = others
    if outer := tree.outer:
        before = (others if is_exact else "") if outside else target
        record.brought.append(Brought(before, commit, tree.run.version, bool(outside)))
        tree.save()
        outer.record.move_to(commit)
        outer.record.passed.append(commit)
        outer.record.last_in = commit
        assert outer.record.top
        outer.keep(outer.record.top)
        outer.release()
        for each, base in mended:
            assert each.record.top
            each.record.top.base = base
            each.save()
    else:
        assert record.follows
        tree.show()
        with tree.git.locking() as git:
            try:
                fast_forward(git, record.follows, target, record.branch)
            finally:
                tree.release()


def _merged_from_outside(tree: Tree, target: str, commit: str) -> list[tuple[Tree, str]]:
    """A task that mends the merge of a tree round it has that tree's target merged in."""
    git = tree.git
    mended = (outer for outer in reversed(tree.outwards()[1:]) if outer.record.mender)
    bases = ((outer, git("merge-base", commit, outer.target)) for outer in mended)
    return [(outer, base) for outer, base in bases if not git.contains(target, base)]


def _others_work(tree: Tree, target: str, outside: list[str]) -> tuple[str, bool]:
    """The new `since`, and whether it has all that others did and nothing that the tree brought."""
    clean = tree.outer.without(tree.record) if tree.outer else target
    commit, is_exact = clean or target, bool(clean)
    for other in outside:
        both = tree.combined(other, commit)
        commit, is_exact = both or commit, is_exact and bool(both)
    if commit != target:
        tree.keep_aside(commit)
    return commit, is_exact


def _squashed(tree: Tree, commit: str, parents: list[str]) -> str:
    """A task comes in as one commit. So does the run, if it has any commit that did not pass.

    The ref of each layer keeps the commits as they were, and the new commit has their messages.
    """
    git, owner, new = tree.git, tree.owner, (commit, "--not", *parents, "--")
    if not owner and {*git("rev-list", *new).split()} <= {*tree.record.passed}:
        return commit
    subject, brief = (str(owner.address), owner.brief) if owner else (tree.record.branch, "")
    not_ours = "--invert-grep", "--fixed-strings", f"--grep={tree.message('').strip()}"
    own = new if owner else (f"^{tree.target}", *new)  # without what the user's branch has dropped
    said = git("log", "--reverse", "--no-show-signature", "--format=%B", *not_ours, *own)
    message = "\n\n".join(filter(None, [tree.message(subject).strip(), brief, said.strip()]))
    return git.commit(f"{commit}^{{tree}}", parents, f"{message}\n")
