"""Decides an error's kind: by its own word, by users' rules, then by the table."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice

from attrs import define, evolve

from .._machine.failure import Failure
from .._machine.vocabulary import Kind
from .._results import StageError
from . import evidence, hints, output
from .evidence import Evidence, attribute, describe, text_of
from .output import CommandError
from .redaction import clean
from .rules import ErrorRule, matches
from .table import RULES

_DECLARED = "declared"
_UNRECOGNISED = "unrecognised"
_MOST_ERRORS = 1_000  # read in one tree of groups and causes
_RETRIED = (
    Kind.TRANSIENT,
    Kind.TRANSIENT_IPC,
    Kind.LOGIC,
    Kind.LOW_CONFIDENCE,
    Kind.CONTRADICTION,
    Kind.CONTEXT_DRIFT,
)


def classify(
    error: BaseException | str, *, rules: Sequence[ErrorRule] = (), now: float | None = None
) -> Failure:
    """Says what kind of failure `error` is, which rule decided, and how long it asks to wait.

    `rules` are tried before the built-in ones. `now`, in Unix seconds, is what a wait given as a
    date is counted from. The reason is redacted and cut short. This never raises.
    """
    failure = Failure(Kind.UNKNOWN, type(error).__name__, _UNRECOGNISED)
    with suppress(Exception):  # an error too strange to read must still be recorded
        judge = _Judge(rules, time.time() if now is None else now)
        failure = (
            judge.exception(error)
            if isinstance(error, BaseException)
            else judge.text(text_of(error))
        )
    return evolve(failure, reason=clean(failure.reason))


def detection() -> Mapping[Kind, list[str]]:
    """How each kind is detected. A kind with an empty list is only ever declared."""
    ways: dict[Kind, list[str]] = {kind: [] for kind in Kind}
    for rule in RULES:
        ways[rule.kind].append(rule.description)
    for code, kind in output.EXIT_CODES.items():
        ways[kind].append(f"exit code {code}")
    for name, kind in output.SIGNALS.items():
        ways[kind].append(f"death by {name}")
    ways[Kind.UNKNOWN].append("whatever no rule recognises")
    return ways


@define
class _Judge:
    rules: Sequence[ErrorRule]
    now: float
    errors_read: int = 0

    def text(self, text: str) -> Failure:
        return self._printed(text, text, text, exit_code=1)

    def exception(self, error: BaseException) -> Failure:
        self.errors_read += 1
        reason = describe(error)
        if self.errors_read > _MOST_ERRORS:
            return Failure(Kind.UNKNOWN, reason, _UNRECOGNISED)
        if isinstance(error, StageError):
            return _declared(error)
        if command := _command(error):
            said = reason if command is error else f"{reason}\n{command.stderr}".strip()
            return self._printed(error, command.stderr, said, command.exit_code)

        links = evidence.chain(error)
        nested = next((link for link in links if _stands_alone(link)), None)
        if isinstance(nested, StageError):
            return _because(reason, _declared(nested))
        found = {id(link): evidence.of_exception(link) for link in links}
        wait = self._wait(list(found.values()))
        for rule in self.rules:
            if any(matches(rule, link, found[id(link)].text) for link in links):
                return Failure(rule.kind, reason, rule.name, wait)
        if isinstance(nested, BaseExceptionGroup):
            members = islice(nested.exceptions, _MOST_ERRORS + 1)
            return _because(reason, _gravest([self.exception(member) for member in members]))
        if nested is not None:
            return _because(reason, self.exception(nested))
        for row in RULES:
            for link in links:
                if row.fits(found[id(link)]):
                    return _because(reason, Failure(row.kind, describe(link), row.name, wait))
        if (context := evidence.handled(links[-1])) is not None:
            return _because(reason, self.exception(context))
        return Failure(Kind.UNKNOWN, reason, _UNRECOGNISED, wait)

    def _printed(
        self, error: BaseException | str, text: str, reason: str, exit_code: int
    ) -> Failure:
        if said := output.declared(text):
            return _declared(said)
        errors = output.final_errors(text)
        if not errors and isinstance(error, str):
            errors = [text]  # whoever hands us nothing but a warning is asking about that warning
        passages = [evidence.of_text(passage) for passage in errors]
        wait = self._wait(passages)
        for rule in self.rules:
            if matches(rule, error, reason):
                return Failure(rule.kind, reason, rule.name, wait)
        if kind := output.EXIT_CODES.get(exit_code):
            return Failure(kind, reason, f"exit-{exit_code}", wait)
        if name := output.signal_name(exit_code):
            return Failure(output.SIGNALS.get(name, Kind.UNKNOWN), reason, "signal")
        for passage in passages:
            for row in RULES:
                if row.fits(passage):
                    return Failure(row.kind, reason, row.name, wait)
        return Failure(Kind.UNKNOWN, reason, _UNRECOGNISED, wait)

    def _wait(self, found: list[Evidence]) -> float | None:
        waits = [hints.from_headers(each.headers, self.now) for each in found]
        waits += [hints.from_text(each.text, self.now) for each in found]
        return next((wait for wait in waits if wait is not None), None)


def _declared(error: StageError) -> Failure:
    return Failure(error.kind, text_of(error.reason), _DECLARED, error.retry_after)


def _command(error: BaseException) -> CommandError | None:
    """Our own error for a command, or `subprocess.CalledProcessError` as one."""
    if isinstance(error, CommandError):
        return error
    if isinstance(code := attribute(error, "returncode"), int):
        return CommandError(code, text_of(attribute(error, "stderr")))
    return None


def _stands_alone(error: BaseException) -> bool:
    return isinstance(error, StageError | BaseExceptionGroup) or _command(error) is not None


def _because(reason: str, cause: Failure) -> Failure:
    if cause.reason in reason:
        return evolve(cause, reason=reason)
    return evolve(cause, reason=f"{reason}\ncaused by {cause.reason}")


def _gravest(failures: list[Failure]) -> Failure:
    """A group is worth a retry only if every member is, and then after the longest wait."""
    return max(
        failures,
        key=lambda f: (f.kind not in _RETRIED, f.kind != Kind.UNKNOWN, f.retry_after or 0),
    )
