"""A run's worktree: making it, mending it, reading it and setting it."""

import logging
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from attrs import evolve

from .._stores.disk import make_folder
from .git import Git, GitError
from .record import Record

logger = logging.getLogger("fsm")

# A new worktree would inherit the user's sparse checkout, and leave files out of our commits.
_WHOLE = "-c", "core.sparseCheckout=false", "-c", "index.sparse=false", "-c", "rerere.enabled=false"


class Worktree:
    """`shared` is a `Git` in the repository's `.git` folder. Make it only with the run's lock."""

    def __init__(self, shared: Git, record: Record) -> None:
        self._shared, self._record = evolve(shared, settings=_WHOLE), record
        self._ref = f"refs/heads/{record.branch}"
        # No git of ours is at work now, and no command of the run.
        refs = (shared.folder / record.refs).glob("*.lock")
        for lock in (shared.folder / f"{self._ref}.lock", *refs):
            with suppress(FileNotFoundError, NotADirectoryError):  # a reftable has no such files
                lock.unlink()
        if shared.resolve(self._ref) is None:  # someone has deleted the branch
            shared("update-ref", self._ref, record.tip, "")
        self._own = own_folder(shared.folder, record.folder) or self._make()
        for lock in self._own.glob("*.lock"):
            lock.unlink(missing_ok=True)
        self.git = git_in(shared, record.folder, self._own)
        self.is_new = not (self._own / "index").exists()  # or its checkout was cut short
        if self.is_new:
            self.git("reset", "--quiet", "--hard")

    def _make(self) -> Path:
        record, repository = self._record, self._shared.folder
        folder = record.folder
        make_folder(folder.parent)
        (folder.parent / ".gitignore").write_text("*\n")
        # Git trips over another worktree that is half made.
        with self._shared.locking() as git:
            if folder.exists():  # it has lost its `.git`, or the repository has moved
                _mend_links(repository, folder)
                if own := own_folder(repository, folder):
                    return own
                names = (folder.with_name(f"{folder.name}~{number}") for number in count(1))
                aside = folder.rename(next(name for name in names if not name.exists()))
                logger.warning("%s is no longer a worktree, and is moved to %s", folder, aside)
            git.ask("worktree", "remove", "--force", "--force", folder)  # what Git remembers of it
            git("worktree", "add", "--quiet", "--no-checkout", folder, record.branch)
        own = own_folder(repository, folder)
        assert own
        return own

    def find(self, message: str, known: str, merges: str | None = None) -> tuple[str, str]:
        """HEAD, and a commit of all the files that are not ignored. No branch moves.

        That is HEAD itself if it has them, or else `known` if it has them and was made on HEAD.
        `merges` is a second parent that the commit must have.
        """
        git, tree = self.git, self._add_all()
        names = "HEAD", "HEAD^{tree}", f"{known}^{{tree}}", f"{known}^@"
        head, head_tree, *of_known = git("rev-parse", *names).split()
        parents = [head, merges] if merges else [head]
        merging = self._own / "MERGE_HEAD"
        if merging.exists():  # `head` includes the merge, so that it is never taken back
            merge = git.commit(tree, [*parents, *merging.read_text().split()], message)
            return merge, merge
        if tree == head_tree and not merges:
            return head, head
        return head, known if of_known == [tree, *parents] else git.commit(tree, parents, message)

    def _add_all(self) -> str:
        """Also files that the work has hidden from Git, or put in a repository of their own."""
        git = self.git
        entries = git.paths("ls-files", "-v", "--cached", "--others", "--exclude-standard")
        if hidden := [entry[2:] for entry in entries if entry[0] in "Ssh"]:
            for flag in "--no-skip-worktree", "--no-assume-unchanged":
                git("update-index", flag, "-z", "--stdin", stdin=_listed(hidden))
            left_out = [entry[2:] for entry in entries if entry[0] in "Ss"]
            git.ask("checkout-index", "--quiet", "-z", "--stdin", stdin=_listed(left_out))
        if nested := [entry[2:] for entry in entries if entry.endswith("/")]:
            # Git looks into a folder that has a tracked file, and `add` then drops this one.
            empty = git("hash-object", "-w", "--stdin")
            marks = [f"100644 {empty}\t{folder}.fsm-mark" for folder in nested]
            git("update-index", "-z", "--index-info", stdin=_listed(marks))
            return self._add_all()
        return git.write_all()

    def unkept(self) -> str:
        """Says which submodules have changes that no commit holds. Call `find` first."""
        if not (self._record.folder / ".gitmodules").exists():
            return ""
        dirty = self.git.paths("diff-files", "--name-only", "--ignore-submodules=none")
        names = ", ".join(dirty)
        return names and f"changes in the submodule {names} are kept only if committed there"

    def set(self, commit: str, *, afresh: bool = False) -> None:
        """Puts the branch and the files at `commit`. Call `find` first, which lists new files."""
        if (self._own / "HEAD").read_text() != f"ref: {self._ref}\n":  # a command has switched
            self.git("symbolic-ref", "HEAD", self._ref)
        self.git("reset", "--quiet", "--hard", commit, "--")
        for unfinished in ("rebase-merge", "rebase-apply", "sequencer"):
            shutil.rmtree(self._own / unfinished, ignore_errors=True)
        if afresh:
            self.git("clean", "--quiet", "-ffd")
        if (self._record.folder / ".gitmodules").exists():
            reset = "git reset -q --hard $sha1 && git clean -qffd"
            each = reset if afresh else f'test "$(git rev-parse HEAD)" = $sha1 || {reset}'
            self.git.ask("submodule", "foreach", "--quiet", "--recursive", f"{each} || :")

    def uncommit(self, head: str, *, listing_new_files: bool) -> None:
        self.git("reset", "--quiet", *["--intent-to-add"] * listing_new_files, head, "--")

    def merged(self, own: str, target: str, message: str) -> tuple[str, list[str]]:
        """A commit that merges the two, and the files in which it has the marks of a conflict.

        The files must be at `own`, and are left there.
        """
        git = self.git.as_user()
        try:
            options = "--no-commit", "--no-ff", "--no-autostash", "--no-verify-signatures"
            conflicts = []
            try:
                git("merge", "--quiet", *options, target)
            except GitError:
                if not (conflicts := git.paths("diff", "--name-only", "--diff-filter=U")):
                    raise
                git("add", "--update")
            return git.commit(git("write-tree"), [target, own], message), conflicts
        finally:
            self.set(own)

    def applied(
        self, before: str, after: str, onto: str, message: str, but: Sequence[str] = ()
    ) -> str | None:
        """A commit on `onto` with the changes between two others. None if they do not fit."""
        left_out = (f":(exclude,literal){path}" for path in but)
        patch = self.git.raw("diff-tree", "--patch", "--binary", before, after, "--", *left_out)
        if not patch:
            return onto
        with self.git.on_scratch_index() as git:
            git("read-tree", onto)
            if git.ask("apply", "--cached", "--3way", "--whitespace=nowarn", stdin=patch) is None:
                return None
            return git.commit(git("write-tree"), [onto], message)

    def remove(self) -> None:
        """With its branch. It stays if it may hold the only copy of a submodule's commits."""
        if not (self._own / "modules").exists():
            with self._shared.locking() as git:
                git.ask("worktree", "remove", "--force", self._record.folder)
                git.ask("branch", "--delete", "--force", self._record.branch)


def _listed(paths: list[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def git_in(shared: Git, folder: Path, own: Path) -> Git:
    """With explicit paths, since a git that had to search might find the user's checkout."""
    git = evolve(shared, folder=folder, settings=_WHOLE)
    return git.having(GIT_DIR=str(own), GIT_WORK_TREE=str(folder))


def own_folder(repository: Path, folder: Path) -> Path | None:
    """Git's folder for the worktree, if each of the two points to the other."""
    with suppress(OSError, ValueError):
        own = _linked(folder / ".git")
        is_ours = own.parent == repository / "worktrees" and (own / "commondir").exists()
        if is_ours and _linked(own / "gitdir") == (folder / ".git").resolve():
            return own
    return None


def _linked(file: Path) -> Path:
    return (file.parent / file.read_text().removeprefix("gitdir: ").removesuffix("\n")).resolve()


def _mend_links(repository: Path, folder: Path) -> None:
    """Not by `git worktree repair`, which also rewrites the user's other worktrees."""
    with suppress(OSError, ValueError):
        for link in repository.glob("worktrees/*/gitdir"):
            if _linked(link).parts[-4:-1] == folder.parts[-3:]:
                (folder / ".git").write_text(f"gitdir: {link.parent}\n")
                link.write_text(f"{folder / '.git'}\n")
