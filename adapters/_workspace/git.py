"""Runs the `git` program, with none of the user's hooks and nothing that asks or lingers."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from attrs import evolve, frozen

from fsm import Kind, StageError

from .._forks import Descriptor, no_fork
from .._shell.folder import without_git_paths

_SETTINGS = [
    *("-c", "core.hooksPath=/dev/null"),
    *("-c", "core.fsmonitor=false"),  # a daemon would keep the lock that it inherits
    *("-c", "core.fsync=committed,reference"),  # the log will say that the stage is done
    *("-c", "core.safecrlf=false"),
    *("-c", "gc.auto=0"),
    *("-c", "submodule.recurse=false"),
]


class GitError(StageError):
    output = ""  # what it printed to stdout


@frozen
class Git:
    folder: Path
    variables: Mapping[str, str] = {}
    settings: tuple[str, ...] = ()
    locks: tuple[int, ...] = ()  # a git that outlives a killed driver keeps these until it ends

    def __call__(self, *words: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode(self.raw(*words, stdin=stdin)).removesuffix("\n")

    def ask(self, *words: str | Path, stdin: bytes = b"") -> str | None:
        """None if it fails."""
        try:
            return self(*words, stdin=stdin)
        except GitError:
            return None

    def raw(self, *words: str | Path, stdin: bytes = b"") -> bytes:
        # With no optional locks, `git status` does not write the user's index.
        environment = without_git_paths(os.environ) | {"GIT_OPTIONAL_LOCKS": "0", **self.variables}
        try:
            with no_fork:
                process = subprocess.Popen(
                    ["git", "-C", self.folder, *_SETTINGS, *self.settings, *words],
                    env=environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=self.locks,
                    start_new_session=True,  # so that Ctrl-C does not stop it halfway
                )
        except FileNotFoundError:
            reason = "a Git workspace needs the program git, which is not on the PATH"
            raise StageError(Kind.RESOURCE, reason) from None
        with process:
            stdout, stderr = process.communicate(stdin)
        if process.returncode:
            said = stderr.decode(errors="replace").strip()
            error = GitError(Kind.RESOURCE, f"git {words[0]} failed in {self.folder}: {said}")
            error.output = os.fsdecode(stdout)
            raise error
        return stdout

    def having(self, **variables: str) -> "Git":
        return evolve(self, variables={**self.variables, **variables})

    @contextmanager
    def on_scratch_index(self, copy_of: Path | None = None) -> Iterator["Git"]:
        with TemporaryDirectory() as scratch:
            if copy_of:
                shutil.copy2(copy_of, f"{scratch}/index")
            yield self.having(GIT_INDEX_FILE=f"{scratch}/index")

    @contextmanager
    def locking(self, path: Path | None = None) -> Iterator["Git"]:
        """By default it takes the lock of the repository whose `.git` folder this is in."""
        import fcntl  # not on Windows

        path = path or self.folder / "fsm" / "lock"
        path.parent.mkdir(exist_ok=True)
        lock = Descriptor(path, os.O_RDONLY | os.O_CREAT, 0o666)
        try:
            fcntl.flock(lock.fd, fcntl.LOCK_EX)
            yield evolve(self, locks=(*self.locks, lock.fd))
        finally:
            lock.close()

    def as_user(self) -> "Git":
        """If Git knows who that is."""
        git = self
        for role in ("AUTHOR", "COMMITTER"):
            if self.ask("var", f"GIT_{role}_IDENT") is None:
                git = git.having(
                    **{f"GIT_{role}_NAME": "fsm", f"GIT_{role}_EMAIL": "fsm@localhost"}
                )
        return git

    def commit(self, tree: str, parents: list[str], message: str) -> str:
        """Never signed, since signing may ask."""
        words = "--no-gpg-sign", *(word for parent in parents for word in ("-p", parent)), tree
        return self.as_user()("commit-tree", *words, stdin=message.encode())

    def write_all(self) -> str:
        """Git's tree of all the files that are not ignored."""
        self("add", "--all")
        return self("write-tree")

    def paths(self, command: str, *words: str) -> list[str]:
        return self(command, "-z", *words).split("\0")[:-1]

    def changed(self, before: str, after: str, *pathspecs: str) -> list[str]:
        if before == after:
            return []
        return self.paths("diff-tree", "-r", "--name-only", before, after, "--", *pathspecs)

    def uncommitted(self) -> list[str]:
        entries = self.paths("status", "--porcelain", "--no-renames", "--untracked-files=all")
        return [entry[3:] for entry in entries]

    def contains(self, commit: str, ancestor: str) -> bool:
        words = "merge-base", "--is-ancestor", ancestor, commit
        return commit == ancestor or self.ask(*words) is not None

    def resolve(self, name: str) -> str | None:
        return self.ask("rev-parse", "--quiet", "--verify", name)
