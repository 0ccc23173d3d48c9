"""Finds the final error in what a command printed."""

import signal
from collections.abc import Iterable

from .._errors import DefinitionError
from .._machine.vocabulary import Kind
from .._results import StageError
from .._values import read_json
from .excerpts import failure_lines, is_test_report
from .patterns import compiled
from .redaction import uncoloured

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
_LONGEST_NOTICE = 200  # characters of a stdout that may be only an error message
# What git and ssh say after any refusal, so the line above it has the cause.
_CONSEQUENCE = r"(?i)fatal: the remote end hung up \w+|connection (?:closed|reset) by \S+ port \d+"
_TRACEBACK = "Traceback (most recent call last):"
_CAUSED = "The above exception was the direct cause"
_FRAME = r"\s+at \S"
_NOTICE = (
    r"[^A-Za-z\"']{0,40}+(?:[\w.-]{1,24}:? )?(?i:warn(?:ing)?|info|debug|notice|note|hint)[]: ]"
    r"|[^\"'{]{0,120}?(?:\b(?:WARN(?:ING)?|INFO|DEBUG)\b|Warning: )"
)
_RETRIED = r"(?i)(?:^|[^\w\s] ?)(?:retrying|will retry)\b"
_EXCEPTION = r"[\w.]{1,120}(?:Error|Exception)(?::|$)"
_HEADLINE = r".{0,80}?(?i:error|fatal|exception|\berr!)|[45]\d\d "
_MARKED = (  # stricter than a headline: prose may speak of errors too
    r"(?s).{0,80}?(?:(?i:error|fatal|exception|failed)(?: code)?(?:\]|:| \(?\d{3})|ERROR|FATAL)"
    r"|(?:HTTP\S* )?[45]\d\d\b|\{.{0,400}?(?:\"error\"(?!: ?null)|\"is_error\": ?true)"
)
_CONTINUATION = r"[\s\"'}\]*]"


class CommandError(Exception):
    """A command failed. A negative `exit_code` is the signal that ended it."""

    def __init__(self, exit_code: int, stderr: str, stdout: str = "") -> None:
        super().__init__(exit_code, stderr, stdout)
        self.exit_code = exit_code
        self.stderr = stderr
        self.stdout = stdout

    def __str__(self) -> str:
        name = signal_name(self.exit_code)
        ending = f"killed by {name}" if name else f"exit {self.exit_code}"
        if not (printed := self.printed()):
            return ending
        return f"{ending}{':' if self.stderr.strip() else ','} {printed}"

    def printed(self) -> str:
        """The part of both streams that says what failed."""
        stderr, stdout = failure_lines(self.stderr), failure_lines(self.stdout)
        return "\n".join(filter(None, [stderr, stdout and f"after printing: {stdout}"]))


def signal_name(exit_code: int) -> str | None:
    """Python reports a death by signal N as -N, and a shell as 128 + N."""
    try:
        return signal.Signals(-exit_code if exit_code < 0 else exit_code - 128).name
    except ValueError:
        return None


def declared(stderr: str) -> StageError | None:
    """What a last line such as `{"kind": "logic", "reason": "..."}` says outright."""
    try:
        said = read_json(stderr.rstrip().rpartition("\n")[2])
        kind = said["kind"].lower()
        return StageError(kind, said.get("reason") or kind, retry_after=said.get("retry_after"))
    except (DefinitionError, ValueError, LookupError, TypeError, AttributeError):
        return None


def final_errors(stderr: str, stdout: str = "") -> list[str]:
    """The passages that may say why a command failed, the likeliest first."""
    stderr, stdout = uncoloured(stderr), uncoloured(stdout)
    if _TRACEBACK in stderr:
        return _python_errors(stderr)
    passages = _last_entries(stderr.splitlines()) + _errors_in_stdout(stdout)
    if stdout.strip():  # stderr may be only logging, so what is marked as an error comes first
        passages.sort(key=lambda passage: not compiled(_HEADLINE).match(passage))
    passages.sort(key=lambda passage: bool(compiled(_CONSEQUENCE).fullmatch(passage)))
    return passages


def _errors_in_stdout(stdout: str) -> list[str]:
    """Most of stdout is the command's product, so only an error at its very end counts."""
    if is_test_report(stdout):  # the errors that tests quote are not the command's own
        return []
    if _TRACEBACK in stdout:
        return _python_errors(stdout)
    entries = _entries(_since_last_retry(stdout.splitlines()))
    last = [entry for entry in entries[-_LOOK_BACK:] if not _is_noise(entry)]
    marked = [entry for entry in reversed(last) if compiled(_MARKED).match(entry)]
    is_only_a_notice = len(entries) <= 2 and len(stdout) <= _LONGEST_NOTICE
    return marked or (last[::-1] if is_only_a_notice else [])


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
        if compiled(_RETRIED).search(lines[index]):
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
