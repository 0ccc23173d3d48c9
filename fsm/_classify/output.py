"""Finds the final error in what a command printed."""

import json
import signal
from collections.abc import Iterable

from .._errors import DefinitionError
from .._machine.vocabulary import Kind
from .._results import StageError
from .patterns import compiled

EXIT_CODES = {
    65: Kind.INVALID_INPUT,
    75: Kind.TRANSIENT,
    77: Kind.PERMISSION,
    124: Kind.TRANSIENT,
    126: Kind.PERMISSION,
    127: Kind.TOOL_NOT_FOUND,
}
# SIGKILL is how the kernel and containers enforce a memory limit.
SIGNALS = {"SIGKILL": Kind.RESOURCE, "SIGXCPU": Kind.RESOURCE, "SIGXFSZ": Kind.RESOURCE}

_LOOK_BACK = 6  # entries above the final error that may explain it
_ESCAPE = r"\x1b\[[\d;?]{0,32}[A-Za-z]"
_TRACEBACK = "Traceback (most recent call last):"
_CAUSED = "The above exception was the direct cause"
_FRAME = r"\s+at \S"
_NOTICE = (
    r"[^A-Za-z\"']{0,40}+(?:[\w.-]{1,24}:? )?(?i:warn(?:ing)?|info|debug|notice|note|hint)[]: ]"
    r"|[^\"'{]{0,120}?(?:\b(?:WARN(?:ING)?|INFO|DEBUG)\b|Warning: )"
)
_SURVIVED = r"(?i)(?:^|[^\w\s] ?)(?:retrying|will retry)\b"
_EXCEPTION = r"[\w.]{1,120}(?:Error|Exception)(?::|$)"
_HEADLINE = r".{0,80}?(?i:error|fatal|exception|\berr!)|[45]\d\d "
_CONTINUATION = r"[\s\"'}\]*]"


class CommandError(Exception):
    """A command failed. A negative `exit_code` is the signal that ended it.

    `stdout` is never classified. It is shown if there is no stderr, as some tools complain there.
    """

    def __init__(self, exit_code: int, stderr: str, stdout: str = "") -> None:
        super().__init__(exit_code, stderr, stdout)
        self.exit_code = exit_code
        self.stderr = stderr
        self.stdout = stdout

    def __str__(self) -> str:
        name = signal_name(self.exit_code)
        ending = f"killed by {name}" if name else f"exit {self.exit_code}"
        if self.stderr.strip():
            return f"{ending}: {self.stderr.strip()}"
        return f"{ending}, after printing: {self.stdout.strip()}" if self.stdout.strip() else ending


def signal_name(exit_code: int) -> str | None:
    """Python reports a death by signal N as -N, and a shell as 128 + N."""
    try:
        return signal.Signals(-exit_code if exit_code < 0 else exit_code - 128).name
    except ValueError:
        return None


def declared(stderr: str) -> StageError | None:
    """What a last line such as `{"kind": "logic", "reason": "..."}` says outright."""
    try:
        said = json.loads(stderr.rstrip().rpartition("\n")[2])
        kind = said["kind"].lower()
        return StageError(kind, said.get("reason") or kind, retry_after=said.get("retry_after"))
    except (DefinitionError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def final_errors(output: str) -> list[str]:
    """The passages that may say why it failed, the likeliest first."""
    output = compiled(_ESCAPE).sub("", output)
    if _TRACEBACK in output:
        return _python_errors(output)
    return _last_entries(output.splitlines())


def _python_errors(output: str) -> list[str]:
    """The last exception and its explicit causes, without the source lines that frames quote."""
    *earlier, last = output.split(_TRACEBACK)
    chain = [last]
    while len(earlier) > 1 and _CAUSED in earlier[-1]:
        chain.append(earlier.pop().partition(_CAUSED)[0])
    return [passage for traceback in chain for passage in _last_entries(_raised(traceback))]


def _raised(traceback: str) -> list[str]:
    lines = traceback.splitlines()
    for index, line in enumerate(lines):
        if compiled(r"\S|\s{1,32}\| \S").match(line):  # a group's members are set behind a bar
            return [line.lstrip(" |"), *lines[index + 1 :]]
    return lines


def _last_entries(lines: list[str]) -> list[str]:
    """The last error with all that follows it, then the few entries above, which may explain it."""
    entries = _entries(line for line in _since_last_retry(lines) if not _is_noise(line))
    if not entries:
        return []
    backwards = range(len(entries) - 1, -1, -1)
    start = next((i for i in backwards if compiled(_HEADLINE).match(entries[i])), backwards[0])
    final = "\n".join(entries[start:])
    if compiled(_EXCEPTION).match(final):
        return [final]
    return [final, *reversed(entries[max(start - _LOOK_BACK, 0) : start])]


def _since_last_retry(lines: list[str]) -> list[str]:
    """An error that the command retried, and went on from, is not the one that ended it."""
    lines = [line for line in lines if line.strip()]
    for index in reversed(range(len(lines) - 1)):
        if compiled(_SURVIVED).search(lines[index]):
            return lines[index + 1 :]
    return lines


def _is_noise(line: str) -> bool:
    return bool(compiled(_FRAME).match(line) or compiled(_NOTICE).match(line))


def _entries(lines: Iterable[str]) -> list[str]:
    """Joins each line with those that continue it, such as the rest of a JSON body."""
    entries: list[list[str]] = []
    for line in lines:
        if entries and compiled(_CONTINUATION).match(line):
            entries[-1].append(line)
        else:
            entries.append([line])
    return ["\n".join(entry) for entry in entries]
