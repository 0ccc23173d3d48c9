"""Runs a command in a session of its own, which does not outlive its driver.

A running command costs two descriptors, for its stdout and stderr, which the event loop watches,
and one thread that sleeps until the command exits.
"""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from fsm import Kind, StageError
from fsm.ports.handle import MAX_VALUE, procedure

from .._forks import no_fork
from .context import as_bytes
from .guard import AGENT_MARK, SHELL, current_guard
from .threads import in_thread

END_KEPT = 256 * 1024  # of stderr, and of a failed command's stdout
PATIENCE = 2.0  # seconds from SIGTERM to SIGKILL
LINGER = 0.25  # seconds that output is still read after the exit, if a child holds the pipes

# Its stdin is the guard's lifeline. It names its session there before it starts the work, so there
# is no moment at which the work runs unguarded.
_LAUNCH = 'echo started $$ >&0; exec <"$1"; shift; exec "$@"'

OnLine = Callable[[str], str | None]


class Family(NamedTuple):
    """The processes that a command has started. Each method gives the groups of some of them.

    Tools such as `timeout` make a group of their own, which Linux's /proc lets us find.
    """

    session: int
    mark: str  # an entry of their environment, which no other process has

    def in_session(self) -> set[int]:
        return {self.session} | {group for _, sid, group in _processes() if sid == self.session}

    def anywhere(self) -> set[int]:
        """An agent gives each command a session of its own, and what that leaves has no parent."""
        return self.in_session() | {group for pid, _, group in _processes() if self._has(pid)}

    def still_running(self) -> set[int]:
        """For later, when the session's number may have gone to someone else."""
        return {group for pid, sid, group in _processes() if sid == self.session and self._has(pid)}

    def _has(self, pid: int) -> bool:
        with suppress(OSError):
            return os.fsencode(self.mark) in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
        return False


class Ended(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str
    left_running: Family | None  # if some process of its group is still alive


def syntax_error(command: str) -> str:
    """What the shell has against the command, which is not run. Empty if it has nothing."""
    with no_fork:
        parsed = subprocess.run(
            [SHELL, "-n"], input=command.encode(), capture_output=True, check=False
        )
    return _text(parsed.stderr).strip().rpartition(": ")[2] if parsed.returncode else ""


async def execute(
    command: str | Sequence[str],
    *,
    folder: Path,
    environment: Mapping[str, str],
    stdin: Path,
    on_output: Callable[[str, bytes], None] = lambda stream, chunk: None,
    on_line: OnLine | None = None,
    whole_stdout: bool = True,
) -> Ended:
    """Returns when the command exits. If it fails, or this is cancelled, its session is ended.

    Args:
        command: Text for the shell, or a program and its arguments, which no shell interprets.
            Either way, a program that is missing exits with 127.
        on_output: Gets "stdout" or "stderr", and what is printed there as it comes.
        on_line: For a coding agent. It gets each line of stdout, and returns what `on_output` is to
            get instead, or None. If it raises, the agent is ended and the error goes on from here.
            All that an agent has started is ended with it, even if it succeeds.
        whole_stdout: If false, only its end is returned, and only a line has a limit on its size.
    """
    is_agent = on_line is not None
    words = [SHELL, "-c", "--", command] if isinstance(command, str) else command
    environment = {**environment, AGENT_MARK: str(stdin)} if is_agent else environment
    mark = AGENT_MARK if is_agent else "FSM_CONTEXT"  # each command has a file of its own
    with no_fork:
        guard = current_guard()
        process = subprocess.Popen(
            [SHELL, "-c", _LAUNCH, SHELL, stdin, *map(as_bytes, words)],
            cwd=folder,
            env=environment,
            stdin=guard.lifeline.fd,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    assert process.stdout and process.stderr
    family = Family(process.pid, f"{mark}={environment.get(mark)}")
    keep = None if whole_stdout else END_KEPT
    stdout = _Output(process.stdout, partial(on_output, "stdout"), keep, on_line)
    stderr = _Output(process.stderr, partial(on_output, "stderr"), END_KEPT)
    exited, succeeded = asyncio.wrap_future(in_thread(process.wait)), False
    try:
        await asyncio.wait([exited, stdout.refused], return_when=asyncio.FIRST_COMPLETED)
        if not stdout.refused.done():
            await asyncio.wait([stdout.closed, stderr.closed], timeout=LINGER)
            stdout.take(b"")
        if stdout.refused.done():
            raise stdout.refused.result()
        succeeded = process.returncode == 0
        left_running = family if _signal_group(process.pid, 0) else None
        return Ended(process.returncode, _text(stdout.data), _text(stderr.data), left_running)
    finally:
        try:
            if is_agent or not succeeded:  # any other may have meant to leave a server behind
                await end(family.anywhere if is_agent else family.in_session)
                await asyncio.wait([exited])
                await asyncio.wait([stdout.closed, stderr.closed], timeout=LINGER)  # last words
        finally:
            guard.forget(process.pid)
            stdout.close()
            stderr.close()


class _Output:
    """Reads a pipe whenever it has data. With `keep`, only that many bytes from the end stay."""

    def __init__(
        self,
        pipe: IO[bytes],
        show: Callable[[bytes], None],
        keep: int | None,
        on_line: OnLine | None = None,
    ) -> None:
        self._pipe, self._show, self._keep, self._on_line = pipe, show, keep, on_line
        self._loop = asyncio.get_running_loop()
        self.data, self._open_line = bytearray(), bytearray()
        self.closed: asyncio.Future[Any] = self._loop.create_future()
        self.refused: asyncio.Future[Any] = self._loop.create_future()  # with the error
        self._loop.add_reader(pipe.fileno(), self._read)

    def _read(self) -> None:
        chunk = os.read(self._pipe.fileno(), 1 << 16)
        self.take(chunk)
        if not chunk or self.refused.done():
            self.close()

    def take(self, chunk: bytes) -> None:
        """An empty chunk is the end."""
        self.data += chunk
        if self._keep:
            del self.data[: -self._keep]
        if self.refused.done():
            return
        try:
            if self._on_line:
                for line in self._lines(chunk):
                    if (shown := self._on_line(_text(line))) is not None:
                        self._show(as_bytes(shown.removesuffix("\n") + "\n"))
            else:
                self._show(chunk)
            if max(len(self.data), len(self._open_line)) > MAX_VALUE:
                reason = f"the command printed more than the limit of {MAX_VALUE >> 20} MB"
                raise StageError(Kind.RESOURCE, reason)
        except BaseException as error:
            self.refused.set_result(error)

    def _lines(self, chunk: bytes) -> list[bytearray]:
        self._open_line += chunk or (b"\n" if self._open_line else b"")
        if chunk and b"\n" not in chunk:
            return []
        *lines, self._open_line = self._open_line.split(b"\n")
        return lines

    def close(self) -> None:
        if not self._pipe.closed:
            self._loop.remove_reader(self._pipe.fileno())
            self._pipe.close()
            self.closed.set_result(None)


@procedure
def end(groups: Callable[[], set[int]]) -> Generator[Any, Any, None]:
    """No event says that a group is empty, so this polls."""

    def send(number: int) -> bool:
        return sum(_signal_group(group, number) for group in groups()) > 0

    alive, deadline, pause = send(signal.SIGTERM), time.monotonic() + PATIENCE, 0.003
    try:
        while alive and time.monotonic() < deadline:
            yield in_thread(time.sleep, pause := min(pause * 1.5, 0.25))
            alive = send(0)
    finally:
        if alive:
            send(signal.SIGKILL)


def _processes() -> Iterator[tuple[int, int, int]]:
    """The id, session and group of each."""
    with suppress(FileNotFoundError), os.scandir("/proc") as entries:
        for pid in (int(entry.name) for entry in entries if entry.name.isdigit()):
            with suppress(ProcessLookupError, PermissionError):
                yield pid, os.getsid(pid), os.getpgid(pid)


def _signal_group(group: int, number: int) -> bool:
    """Whether anyone was left to get it. macOS refuses to signal a group of zombies."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
        return True
    return False


def _text(data: bytes | bytearray) -> str:
    return data.decode(errors="replace")
