"""Whether work is in its target, and if not, what merging it would meet. Nothing is changed."""

import re
from typing import NamedTuple

from fsm import Address, Outcome, State
from fsm.ports.read import Part, View

from .._text import counted, listed
from .changes import Shown, shown, without_programs
from .git import GitError
from .landing import grafted
from .record import load, record_path
from .standing import WITHOUT_WORK


class Outlook(NamedTuple):
    is_in: bool = False
    words: str = ""  # a sentence, if there is something to say


def outlook_of(run: View, tree: Shown) -> Outlook:
    git, record = tree.git, tree.record
    outer = tree.owner and shown(run, tree.owner.address.of_stage)
    ref = f"refs/heads/{outer.record.branch}" if outer else record.follows
    if not ref or not (target := git.resolve(ref)):
        return Outlook()
    name = ref.removeprefix("refs/heads/")
    if git.contains(target, record.tip):
        is_whole = (tree.owner or run.stages[-1]).state is State.DONE  # else the tip lacks edits
        return Outlook(True, f"It is in {name}.") if is_whole else Outlook()
    if not (commits := int(git("rev-list", "--count", "--no-merges", target, f"^{record.tip}"))):
        return Outlook()
    moved = f"{name} has moved on by {counted(commits, 'commit')}"
    try:
        options = "--write-tree", "--name-only", "--no-messages"
        if run.definition.lands and not outer:
            target = grafted(git, target, record.since)
        without_programs(git).paths("merge-tree", *options, target, record.tip)
    except GitError as error:  # Git before 2.38 cannot tell, and prints no names
        conflicts = list(dict.fromkeys(error.output.split("\0")[1:-1]))
        clash = f", and would conflict in {listed(conflicts)}" if conflicts else ""
        return Outlook(False, f"{moved}{clash}.")
    return Outlook(False, f"{moved}, with no conflict.")


def stories_of(run: View, parts: list[Part]) -> dict[Address, str]:
    """What each task or item with a tree of its own has changed, and how far that has come in."""
    if not parts or (root := shown(run, run.reached[0].address)) is None:
        return {}
    git, stories = root.git.having(LC_ALL="C"), {}
    for part in (part for part in parts if part.address.task is not None):
        if (record := load(record_path(git.folder, run, part))) is None:
            continue
        counts = git("diff-tree", "-r", "--find-renames", "--shortstat", record.since, record.tip)
        sizes = (re.search(rf"(\d+) {word}", counts) for word in ("file", "ins", "del"))
        files, added, removed = (int(size[1]) if size else 0 for size in sizes)
        is_left_out = not files and any(each.outcome in WITHOUT_WORK for each in part.walk())
        where = "not in" if is_left_out or not (to := _furthest(run, root, part)) else f"in {to}"
        if part.outcome in WITHOUT_WORK and files and git.resolve(record.branch):
            where = f"not in: see {record.branch}"
        stories[part.address] = f"{counted(files, 'file')}, +{added:,} -{removed:,}, {where}"
    return stories


def _furthest(run: View, root: Shown, part: Part) -> str | None:
    way = [run.at(each) for address in part.address.lineage for each in (address.of_stage, address)]
    tasks = [each for each in way if each.address.task is not None]
    if any(p.state is not State.DONE for p in tasks) or any(p.outcome in WITHOUT_WORK for p in way):
        return None
    git, record, follows = root.git, root.record, root.record.follows or ""
    own = load(record_path(git.folder, run, tasks[0]))  # whose commit has those within it
    assert own
    # The log says so too, since a run that was squashed to land has lost its tasks' commits.
    has_passed = run.stages[-1].outcome in (Outcome.PASSED, Outcome.DEGRADED)
    if (run.definition.lands and has_passed) or (follows and git.contains(follows, own.tip)):
        return follows.removeprefix("refs/heads/")
    return record.branch if git.contains(record.tip, own.tip) else None
