"""Runs that share an output file use it one handler at a time.

A handler locks the file against other runs. If one of them has used the file since this run last
did, this run's text is put back first. Nothing is locked between handlers, so a run that rests or
has died holds nobody up. The tasks and children of one run share a lock, but under `each` a child
that writes the file locks it as if it were a run of its own.

Runs may be in different stores and folders, so each output file has a lock file in one folder of
the user's own. That names the last run to use the file, and the stamp that this run last saw.
The folder is `/var/tmp/fsm-outputs-UID`, or else in the temporary folder. Waiting for a lock counts
towards the `timeout`, and a handler locks only the latest 32 output files.
"""

import asyncio
import logging
import os
import tempfile
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from fsm import Attempt
from fsm.ports.handle import blocking, part_of
from fsm.ports.read import View

from .._forks import Descriptor, no_fork
from . import output_file
from .context import LOCKED, file_for, locked
from .paths import owner_of
from .stamps import stamp
from .threads import in_thread

logger = logging.getLogger("fsm")

_SIZE = 256  # bytes of every lock file, so that one write replaces it whole


def with_locks(paths: Sequence[str], attempt: Attempt, call: Any) -> Generator[Any, Any, Any]:
    """Calls the handler only while the files at `paths` are its run's."""
    if (part := part_of(attempt)) is None or not _may_read_files(call.handler):
        return (yield from call)
    action, run = part.action, part.child or part.view
    declared = getattr(call.handler, "output_file", None)
    written = declared and file_for(attempt, declared)
    # An earlier stage's files, one for each item, are no one file to a stage with no item.
    filled = (file_for(attempt, path) for path in paths)
    files = {_name(file): file for file in filled if "{item}" not in str(file)}
    inherited = (*locked.get(), *os.environ.get(LOCKED, "").split())
    held, locks = ExitStack(), list[_Lock]()

    def acquire() -> None:
        for name in sorted(files.keys() - inherited):  # one order for everyone, so no deadlock
            locks.append(held.enter_context(_locked(files[name], owner_of(files[name], run))))

    def begin() -> None:
        if part.action is not action:  # it was cancelled, and a plain handler's thread went on
            raise asyncio.CancelledError
        for lock in locks:
            lock.take_over(attempt, owner_of(lock.path, run), writing=lock.path == written)

    def end() -> None:
        for lock in locks:
            lock.note_change(attempt, writing=lock.path == written)

    token, granted = locked.set((*inherited, *files)), in_thread(acquire)
    try:
        # A plain handler's thread cannot be cancelled, so the wait has a timeout of its own.
        yield in_thread(wait, [granted], attempt.timeout) if attempt.timeout else granted
        granted.result(0)
        yield from blocking(begin)
        try:
            return (yield from call)
        finally:
            yield from blocking(end)
    finally:
        locked.reset(token)
        granted.add_done_callback(lambda _: held.close())  # at once, unless it still waits


def _may_read_files(handler: Any) -> bool:
    built_in = getattr(handler, "__module__", "") == "fsm.checks"
    return not built_in or handler.__name__ == "min_score"  # whose scorer may


def is_another_runs(path: Path, run: View) -> bool:
    """If not, whatever has changed in the file since `run` had it is a person's edit."""
    try:
        owner = _lock_file(path).read_text().partition(" ")[0]
    except FileNotFoundError:
        return False
    return owner not in ("", owner_of(path, run).key)


def _name(path: Path) -> str:
    return sha256(os.fsencode(os.path.realpath(path))).hexdigest()


def _lock_file(path: Path) -> Path:
    # /var/tmp outlasts a restart, and is the same whatever a process's environment.
    base = "/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
    folder = Path(base, f"fsm-outputs-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user")
    return folder / _name(path)


class _Lock:
    """One run's lock on one output file. The lock file reads `owner stamp`."""

    def __init__(self, path: Path, owner: str) -> None:
        self.path, self.owner, self.users = path, owner, 0
        self.file = Descriptor(_lock_file(path), os.O_RDWR | os.O_CREAT)
        self._mutex = threading.Lock()

    def acquire(self, run: View) -> None:
        import fcntl  # not on Windows, where a file's Python handlers still work

        try:
            fcntl.flock(self.file.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            level = logging.DEBUG if run.parent else logging.WARNING  # items wait all the time
            logger.log(level, "run %r waits: another run is using %s", run.run_id, self.path)
            fcntl.flock(self.file.fd, fcntl.LOCK_EX)

    def take_over(self, attempt: Attempt, run: View, *, writing: bool) -> None:
        with self._mutex:
            owner, _ = self._read()
            if owner != self.owner:
                if owner:
                    output_file.take_back(self.path, attempt, run, writing=writing)
                self._write()
                os.fsync(self.file.fd)
            output_file.put_accepted(self.path, attempt, run)

    def note_change(self, attempt: Attempt, *, writing: bool) -> None:
        """The command that writes the file makes its own note."""
        with self._mutex:
            if self._read()[1] != stamp(self.path):
                self._write()
                if not writing:
                    output_file.note_content(output_file.CHANGED, self.path, attempt)

    def _read(self) -> tuple[str, str]:
        owner, _, seen = os.pread(self.file.fd, _SIZE, 0).decode().partition(" ")
        return owner, seen.strip()

    def _write(self) -> None:
        text = f"{self.owner} {stamp(self.path)}"
        os.pwrite(self.file.fd, text.ljust(_SIZE).encode(), 0)


_locks: dict[tuple[str, str], _Lock] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


@contextmanager
def _locked(path: Path, run: View) -> Iterator[_Lock]:
    key = _name(path), run.key
    with no_fork:
        lock = _locks[key] = _locks.get(key) or _Lock(path, run.key)
        lock.users += 1
    try:
        lock.acquire(run)
        yield lock
    finally:
        with no_fork:
            lock.users -= 1
            if not lock.users:
                _locks.pop(key, None)
                lock.file.close()
