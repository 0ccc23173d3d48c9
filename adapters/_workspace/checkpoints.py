"""Keeps one tree's branch in step with the run's log.

Between handlers everything is committed. While a part's handler works, that part's changes are
uncommitted again, so that `git status` and `git diff` show them.

The order makes a kill harmless: what is in the worktree gets a commit and a ref, then the record is
saved, and only then are the files or the branch touched.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property

from fsm import Kind, Role, StageError, State
from fsm.ports.read import Part, View

from .git import Git
from .landing import grafted, tip_of
from .opening import safe
from .record import Brought, Layer, Record, load, record_path
from .standing import WITHOUT_WORK, is_team, living, standing
from .worktree import Worktree

logger = logging.getLogger("fsm")


class Tree:
    """The branch and worktree of `owner`, which is a task or an item, or else the run's own.

    `git` is in the `.git` folder, and holds the run's lock. `outer` opens the tree of the owner's
    team, ready to take its work.
    """

    def __init__(
        self,
        git: Git,
        run: View,
        record: Record,
        owner: Part | None = None,
        outer: "Callable[[], Tree | None]" = lambda: None,
    ) -> None:
        self.git, self.run, self.record, self.owner, self._outer = git, run, record, owner, outer
        self.files, self._has_dropped = Worktree(git, record), False
        self._work_is_lost = self.files.is_new and record.changer == "work"
        if self._work_is_lost:
            record.changer = "nobody"  # what it had not committed went with the folder

    @cached_property
    def parts(self) -> dict[str, Part]:
        return living(self.run, self.owner)

    @cached_property
    def outer(self) -> "Tree | None":
        return self._outer()

    def outwards(self) -> "list[Tree]":
        """This tree, its team's, and so on to the run's."""
        return [self, *(self.outer.outwards() if self.outer else ())]

    def ends(self) -> tuple[str, str]:
        """The last commit of the branch that this tree is brought into, and the one to merge."""
        if self.outer:
            return self.outer.record.tip, self.outer.record.tip
        tip = tip_of(self.git, self.record.follows)
        return tip, grafted(self.git, tip, self.record.since)

    @property
    def target(self) -> str:
        return self.ends()[1]

    def hand_over(self, part: Part, merged: str | None) -> None:
        """To the part's handler. Checks that run again are given the `merged` commit."""
        assert part.action
        record, top, is_work = self.record, self.record.top, part.action.role is Role.WORK
        self.show()
        if merged:
            self.files.set(merged)
        elif top and top.unit == part.key and top.head != top.tip:
            # `git stash` fails on a file that is listed but not added, and only work needs that.
            self.files.uncommit(top.head, listing_new_files=not is_work)
        if part.action.role is Role.CHECK and not merged:
            record.judged[part.key] = record.tip
        record.changer, record.action = "work" if is_work else "nobody", part.action.id
        self.save()

    def take_back(self, *, failed: bool) -> None:
        """From the handler. Raises if work that did not fail has left what cannot stand."""
        worked, fault = self.record.top if self.record.changer == "work" else None, ""
        self.keep_changes()
        if worked and not failed:
            fault, worked.fault = worked.fault or self.unresolved() or self.files.unkept(), ""
        self.release()
        if self._work_is_lost:
            fault = "the worktree was deleted, and the changes with it"
        if fault:
            raise StageError(Kind.LOGIC, fault)

    def match_log(self) -> None:
        """Commits a person's edits, and takes off what does not count. The files stay."""
        record = self.record
        record.seen = self.run.version
        self.keep_changes()
        before, record.stack = record.stack, standing(record, self.parts.values())
        for layer in (record.layers[index] for index in sorted({*before} - {*record.stack})):
            self._has_dropped = True
            if layer.edited:
                logger.warning("your edits are set aside with the attempt: %s", self._ref_of(layer))
        self._follow_rollback()
        self._take_out_dropped_tasks()

    def show(self) -> None:
        """Puts the branch and the files at the record's tip."""
        self.record.changer = "nobody"
        self.save()
        self.files.set(self.record.tip, afresh=self._has_dropped)

    def release(self) -> None:
        self.show()
        self.record.changer, self.record.action = "person", None
        self.save()

    def start_of(self, part: Part) -> str:
        """The commit against which the tip shows what this part has changed."""
        record, within = self.record, living(self.run, part)
        first = next((layer for layer in record.stacked if layer.unit in within), None)
        if first is None:
            return record.tip
        return first.parent if (first.base or record.base) == record.since else record.since

    def unresolved(self) -> str:
        """Says where the work has left the marks of a conflict, if it has."""
        if not (paths := [path for layer in self.record.stacked for path in layer.conflicts]):
            return ""
        markers = "-E", "-e", "^<{7} HEAD(:.*)?\r?$", "-e", "^>{7} [0-9a-f]{40}"
        git, tip = self.git.having(GIT_LITERAL_PATHSPECS="1"), self.record.tip
        found = (git.ask("grep", "-lz", *markers, tip, "--", *paths) or "").split("\0")[:-1]
        marked = ", ".join(path.removeprefix(f"{tip}:") for path in found)
        return marked and f"the marks of a merge conflict are still in {marked}"

    def message(self, what: str) -> str:
        return f"{what} (run {self.run.run_id} of {self.run.workflow})\n"

    def save(self) -> None:
        self.record.save(record_path(self.git.folder, self.run, self.owner))

    def brought_by(self, task: Record) -> list[Brought]:
        """What a task has brought into this tree, and is still there."""
        once = {each.after: each for each in task.brought}  # a kill can have it noted twice
        kept = (each for each in once.values() if each.after not in self.record.taken_out)
        return [each for each in kept if self.git.contains(self.record.tip, each.after)]

    # --- What was in the worktree

    def keep_changes(self) -> None:
        record, top = self.record, self.record.top
        worked = top if record.changer == "work" else None
        subject = "Edits by hand" if record.changer == "person" else "Set aside"
        message = self.message(worked.label if worked else subject)
        head, commit = self.files.find(message, record.tip, worked.merges if worked else None)
        if record.changer == "nobody":
            if commit != record.tip and self.git.changed(record.tip, commit):
                self.keep_aside(commit)
        elif worked:
            self._keep_work(worked, head, commit)
        elif commit != record.tip:
            logger.warning("your edits in %s are committed to %s", record.folder, record.branch)
            record.move_to(commit)
            if top:
                top.edited = True
                self.keep(top)

    def _keep_work(self, layer: Layer, head: str, commit: str) -> None:
        """Work that has reset the branch past its own start is laid on that start again."""
        git = self.git
        start = head if head == layer.head else git("merge-base", layer.parent, layer.head)
        if start != head and not git.contains(head, start):
            fork, message = git.ask("merge-base", start, head), self.message(layer.label)
            if not (laid := fork and self.files.applied(fork, commit, start, message)):
                layer.fault = "it rewrote commits that were there before it began"
            head, commit = start, laid or git.commit(f"{commit}^{{tree}}", [start], message)
        layer.head, layer.tip = head, commit
        self.keep(layer)

    def _follow_rollback(self) -> None:
        """After a rollback to its first stage, a run begins from the user's branch as it is now."""
        record, rollbacks = self.record, self.run.reached[0].rollbacks
        if self.owner is None and record.rollbacks != rollbacks:
            record.rollbacks = rollbacks
            if record.follows and record.floor == record.base:
                record.base = record.floor = self.git.resolve(record.follows) or record.base

    # --- Tasks that were brought in

    def without(self, task: Record) -> str | None:
        """The tip, with what the task has brought in reverted. None if other work rests on it."""
        commit: str | None = self.record.tip
        for each in reversed(self.brought_by(task)):
            message = self.message(f"Take back {task.name}")
            if not (commit and each.before):
                return None
            commit = self.files.applied(each.after, each.before, commit, message)
            if each.is_whole:
                break
        return commit

    def combined(self, work: str, onto: str, but: Sequence[str] = ()) -> str | None:
        """A commit on `onto` with what `work` has added, in all files `but` those, if it fits."""
        fork = self.git("merge-base", work, onto)
        return self.files.applied(fork, work, onto, self.message("Other work"), but)

    def _take_out_dropped_tasks(self) -> None:
        """One may be skipped or deferred after it was brought in, once its lead has rejected it."""
        record, top = self.record, self.record.top
        team = top and self.parts[top.unit]
        if not (team and is_team(team)) or team.state in (State.PENDING, State.RUNNING):
            return
        for part in (part for part in team.parts if part.outcome in WITHOUT_WORK):
            task = load(record_path(self.git.folder, self.run, part))
            if task and (brought := self.brought_by(task)):
                if (clean := self.without(task)) is None:
                    raise StageError(
                        Kind.RESOURCE,
                        f"{part.address} is {part.outcome}, but other work on {record.branch} "
                        f"rests on its changes: roll back to {team.name!r}",
                    )
                record.move_to(clean)
                record.taken_out += [each.after for each in brought]

    def keep(self, layer: Layer) -> None:
        if layer.tip != layer.parent:
            self.git("update-ref", self._ref_of(layer), layer.tip)

    def keep_aside(self, commit: str) -> None:
        self.git("update-ref", f"{self.record.refs}/aside-{commit[:10]}", commit)

    def _ref_of(self, layer: Layer) -> str:
        number = next(n for n, other in enumerate(self.record.layers, 1) if other is layer)
        name = safe(f"{number}-{layer.label.replace('/', '-')}-attempt-{layer.attempt}")
        return f"{self.record.refs}/{name}"
