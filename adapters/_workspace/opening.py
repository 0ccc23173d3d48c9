"""Finds the repository, and gives a new tree its branch."""

import logging
import os
import re
from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path

from fsm import Kind, StageError
from fsm.ports.read import View

from .._text import listed
from .git import Git, GitError
from .landing import tip_of
from .record import Record

logger = logging.getLogger("fsm")

_LONGEST_NAME = 80


def find_repository(folder: Path) -> tuple[Path, Path]:
    """The top of the checkout that `folder` is in, and the `.git` folder that it shares."""
    git = Git(folder).having(LC_ALL="C")
    try:
        top = git("rev-parse", "--show-toplevel")
    except GitError as error:
        if "not a git repository" not in error.reason:
            raise
        reason = f"the workspace needs a Git repository, and {folder} is not in one"
        raise StageError(Kind.INVALID_INPUT, f"{reason}: run git init, and commit") from None
    return Path(top), (folder / git("rev-parse", "--git-common-dir")).resolve()


def is_checkout(folder: Path, repository: Path) -> bool:
    with suppress(StageError):
        return find_repository(folder) == (folder, repository)
    return False


def safe(text: str) -> str:
    """`text` if it will do as one part of a ref and as a folder's name, or else a similar name."""
    plain = re.sub(r"[^A-Za-z0-9_.-]+|\.{2,}", "-", text)[:_LONGEST_NAME].strip("-.")
    if plain == text and not text.endswith(".lock"):
        return text
    return f"{plain}-{sha256(text.encode()).hexdigest()[:8]}".lstrip("-")


def new_record(git: Git, run: View, land: str | None) -> Record:
    """For the run's tree. `git` is in the user's checkout, and holds the repository's lock."""
    if (base := git.resolve("HEAD^{commit}")) is None:
        reason = f"the workspace starts from a commit, and {git.folder} has none yet"
        raise StageError(Kind.INVALID_INPUT, f"{reason}: commit your files")
    if git.resolve("refs/heads/fsm"):
        reason = "the branch 'fsm' leaves no room for branches named fsm/RUN"
        raise StageError(Kind.INVALID_INPUT, f"{reason}: rename it")
    base = tip_of(git, land) if land else base
    _warn_of_uncommitted(git, run, base)
    record = named(git, run.run_id, str(git.folder), base)
    record.follows = land or git.ask("symbolic-ref", "--quiet", "HEAD")
    record.rollbacks = run.reached[0].rollbacks
    return record


def named(git: Git, name: str, checkout: str, base: str) -> Record:
    """A record whose branch is new. `git` holds the repository's lock."""
    names = (safe(name) + (f"-{number}" if number > 1 else "") for number in count(1))
    records = (Record(name, checkout, base, base) for name in names)
    record = next(record for record in records if _is_free(git, record))
    git("update-ref", f"refs/heads/{record.branch}", base, "")
    return record


def _is_free(git: Git, record: Record) -> bool:
    refs = git("for-each-ref", "--count=1", f"refs/heads/{record.branch}", record.refs)
    return not refs and not os.path.lexists(record.folder)


def _warn_of_uncommitted(git: Git, run: View, base: str) -> None:
    """The workflow file is read from the checkout, so it need not be committed."""
    if paths := [p for p in git.uncommitted() if str(git.folder / p) != run.definition.source]:
        warning = "run %r starts from commit %s, without your uncommitted changes to %s"
        logger.warning(warning, run.run_id, base[:10], listed(paths, most=5))
