"""Whether work is in its target, and if not, what merging it would meet. Nothing is changed."""

import re
from typing import NamedTuple

from fsm import Address, Outcome, State
from fsm.ports.read import Part, View

from .._text import counted, listed
from .changes import Shown, shown, without_programs
from .git import GitError
from .record import load, record_path
from .standing import WITHOUT_WORK


class Outlook(NamedTuple):
    is_in: bool = False
    words: str = ""  # a sentence, if there is something to say


class Story(NamedTuple):
    """What a task or an item has changed. `branch` is the furthest that it has been brought."""

    files: int
    added: int
    removed: int
    branch: str | None
    left_on: str | None  # its own branch, if it has ended and is not in

    def __str__(self) -> str:
        size = f"{counted(self.files, 'file')}, +{self.added:,} -{self.removed:,}"
        if self.branch:
            return f"{size}, in {self.branch}"
        return f"{size}, not in: see {self.left_on}" if self.left_on else f"{size}, not in"


def outlook_of(run: View, tree: Shown) -> Outlook:
    git, record = tree.git, tree.record
    outer = tree.owner and shown(run, tree.owner.address.of_stage)
    ref = f"refs/heads/{outer.record.branch}" if outer else record.follows
    if not ref or not (target := git.resolve(ref)):
        return Outlook()
    name = ref.removeprefix("refs/heads/")
    if git.contains(target, record.tip):
        return Outlook(True, f"It is in {name}.")
    if not (commits := int(git("rev-list", "--count", "--no-merges", target, f"^{record.tip}"))):
        return Outlook()
    moved = f"{name} has moved on by {counted(commits, 'commit')}"
    try:
        options = "--write-tree", "--name-only", "--no-messages"
        without_programs(git).paths("merge-tree", *options, target, record.tip)
    except GitError as error:  # Git before 2.38 cannot tell, and prints no names
        conflicts = list(dict.fromkeys(error.output.split("\0")[1:-1]))
        clash = f", and would conflict in {listed(conflicts)}" if conflicts else ""
        return Outlook(False, f"{moved}{clash}.")
    return Outlook(False, f"{moved}, with no conflict.")


def stories_of(run: View, parts: list[Part]) -> dict[Address, Story]:
    """For those of these parts that are tasks or items, and have begun in a tree of their own."""
    if not parts or (root := shown(run, run.reached[0].address)) is None:
        return {}
    git, stories = root.git.having(LC_ALL="C"), {}
    for part in (part for part in parts if part.address.task is not None):
        if (record := load(record_path(git.folder, run, part))) is None:
            continue
        counts = git("diff-tree", "-r", "--find-renames", "--shortstat", record.since, record.tip)
        sizes = (re.search(rf"(\d+) {word}", counts) for word in ("file", "ins", "del"))
        branch = _furthest(run, root, part)
        files, added, removed = (int(size[1]) if size else 0 for size in sizes)
        is_left = part.outcome in WITHOUT_WORK and files and git.resolve(record.branch)
        stories[part.address] = Story(
            files, added, removed, branch, record.branch if is_left else None
        )
    return stories


def _furthest(run: View, root: Shown, part: Part) -> str | None:
    way = list(map(run.at, part.address.lineage))
    tasks = [each for each in way if each.address.task is not None]
    if any(p.state is not State.DONE for p in tasks) or any(p.outcome in WITHOUT_WORK for p in way):
        return None
    git, record, follows = root.git, root.record, root.record.follows or ""
    own = load(record_path(git.folder, run, tasks[0]))  # whose commit has those within it
    assert own
    # The log says so too, since a run that was squashed to land has lost its tasks' commits.
    has_landed = run.definition.lands and run.stages[-1].outcome in (
        Outcome.PASSED,
        Outcome.DEGRADED,
    )
    if has_landed or (follows and git.contains(follows, own.tip)):
        return follows.removeprefix("refs/heads/")
    return record.branch if git.contains(record.tip, own.tip) else None
