"""Runs a command in a process group of its own, which does not outlive its driver."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from fsm._limits import MAX_VALUE
from fsm._machine.vocabulary import Kind
from fsm._results import StageError

SHELL = "/bin/sh"
STDERR_KEPT = 256 * 1024  # bytes, from its end
PATIENCE = 2.0  # seconds from SIGTERM to SIGKILL
LINGER = 0.25  # seconds that output is still read after the exit, if a child holds the pipes
_TICK = 0.02

# A killed driver cannot clean up, so a guard does. It reads a pipe that the driver holds open and
# that closes when the driver dies. The command's shell names its group on that pipe before it
# starts the work, so there is no moment at which the work runs unguarded.
_GUARD = 'read -r group; read -r _; kill -s KILL -- "-$group"; rm -rf -- "$1"'
_LAUNCH = 'echo $$ >&0; exec "$0" -c -- "$1" <"$2"'


class Ended(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


class Stopped(Exception):
    """The command was ended because its result is no longer wanted."""


def syntax_error(command: str) -> str:
    """What the shell has against the command, which is not run. Empty if it has nothing."""
    parsed = subprocess.run([SHELL, "-n"], input=command.encode(), capture_output=True, check=False)
    return _text(parsed.stderr).strip().rpartition(": ")[2] if parsed.returncode else ""


def execute(
    command: str,
    *,
    folder: Path,
    environment: Mapping[str, str],
    stdin: bytes,
    scratch: Path,
    stop: threading.Event,
) -> Ended:
    """Blocks until the command exits or `stop` is set. `scratch` goes if the driver dies."""
    given = scratch / "stdin"
    given.write_bytes(stdin)
    with (
        _guard(scratch) as lifeline,
        subprocess.Popen(
            [SHELL, "-c", _LAUNCH, SHELL, command.encode(), given],
            cwd=folder,
            env=environment,
            stdin=lifeline,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process,
    ):
        succeeded = False
        try:
            stdout, stderr = _collect(process, stop)
            succeeded = process.returncode == 0
        finally:
            if not succeeded:  # what succeeded may have meant to leave a server behind
                _end_group(process)
    return Ended(process.returncode, _text(stdout), _text(stderr))


@contextmanager
def _guard(scratch: Path) -> Iterator[IO[bytes] | None]:
    with subprocess.Popen(
        [SHELL, "-c", _GUARD, SHELL, scratch],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:
        try:
            yield guard.stdin
        finally:
            guard.kill()


def _collect(process: "subprocess.Popen[bytes]", stop: threading.Event) -> tuple[bytearray, ...]:
    assert process.stdout and process.stderr
    stdout, stderr = bytearray(), bytearray()
    deadline = float("inf")
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, stdout)
        pipes.register(process.stderr, selectors.EVENT_READ, stderr)
        while process.returncode is None or (pipes.get_map() and time.monotonic() < deadline):
            if stop.is_set():
                raise Stopped
            if process.poll() is not None:
                deadline = min(deadline, time.monotonic() + LINGER)
            if pipes.get_map():
                _read_ready(pipes)
            else:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_TICK)
            del stderr[:-STDERR_KEPT]
            if len(stdout) > MAX_VALUE:
                reason = f"the command printed more than the limit of {MAX_VALUE >> 20} MB"
                raise StageError(Kind.RESOURCE, reason)
    return stdout, stderr


def _read_ready(pipes: selectors.BaseSelector) -> None:
    for pipe, _ in pipes.select(_TICK):
        if chunk := os.read(pipe.fd, 1 << 20):
            pipe.data.extend(chunk)
        else:
            pipes.unregister(pipe.fileobj)


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + PATIENCE
    # These say that nobody is left in the group; macOS refuses to signal one of zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            time.sleep(_TICK)
            process.poll()
            os.killpg(process.pid, 0)
        os.killpg(process.pid, signal.SIGKILL)


def _text(data: bytes | bytearray) -> str:
    return data.decode(errors="replace")
