"""Decides an error's kind: as it declares, then by users' rules, then by the built-in rules."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from attrs import define, evolve

from .._machine.failure import Failure
from .._machine.vocabulary import Kind
from .._results import StageError
from . import evidence, output, parsers, waits
from .attributes import attribute, text_of
from .bad_output import BAD_OUTPUT, FAILED_EDIT
from .evidence import Evidence, describe, reason_for
from .output import CommandError
from .redaction import clean
from .rules import ErrorRule, matches
from .signs import Rule
from .table import first_fit
from .transient import NO_CAUSE

# Limits on one tree of causes and groups. Whatever lies beyond them is unknown.
_MOST_MEMBERS = 5_000  # of groups, counting their causes
_MOST_ALIKE = 8  # classified, among members that differ only in their numbers
_MOST_TEXT = 200_000  # characters read
_LEAST_TEXT = 400  # characters that each error is charged, and may use, at least
_WORTH_A_RETRY = {
    Kind.TRANSIENT,
    Kind.TRANSIENT_IPC,
    Kind.LOGIC,
    Kind.LOW_CONFIDENCE,
    Kind.CONTRADICTION,
    Kind.CONTEXT_DRIFT,
}


def classify(
    error: BaseException | str, *, rules: Sequence[ErrorRule] = (), now: float | None = None
) -> Failure:
    """Says what kind of failure `error` is, which rule decided, and how long it asks to wait.

    The reason is redacted and cut short. This never raises.

    The first of these that fits decides: a `StageError`; your rules; a command's exit code or
    signal; a guardrail's tripwire or a SQLSTATE; bad model output; a specific code or phrase; an
    HTTP status other than 499, 500 and 502; a permanent cause; a timeout, broken connection or
    overload; vaguer words for a permanent cause; and last a failure that names no cause, which is
    `transient`.

    An error that looks permanent is read again without what wraps it: a gateway's 400, 404, 422 or
    424, what the program was doing, or a guess at the cause. One that calls itself "non-retryable"
    is never `transient`. A client's own idea is followed, so `x-should-retry` outranks the status,
    and a 409 is `transient` from `openai`, `anthropic` or LiteLLM. A limit that lifts within five
    minutes is `transient`.

    The wait comes from `Retry-After`, else from words such as "try again in 8s" (a time with no
    zone is local), else from a rate limit's reset header, which says when the allowance is full.

    Of a text over 64,000 characters only the two ends are read, by your rules too, and 31 causes
    are followed. An exception group is retried only if every member would be, and not if it has
    over 5,000 members or about 200,000 characters.

    Args:
        error: An exception, or the text of an error.
        rules: Your own rules, which are tried before the built-in ones.
        now: The Unix time from which a wait until a date is counted. By default, the clock's.
    """
    failure = _unknown(type(error).__name__)
    with suppress(Exception):  # an error too strange to read must still be recorded
        failure = Classifier(rules, time.time() if now is None else now).classify(error)
    return evolve(failure, reason=clean(failure.reason))


@define
class Classifier:
    """Classifies one error and whatever is nested in it."""

    rules: Sequence[ErrorRule]
    now: float
    text_left: int = _MOST_TEXT
    members_left: int = _MOST_MEMBERS
    contexts_read: int = 0

    def classify(self, error: BaseException | str) -> Failure:
        if not isinstance(error, BaseException):
            text = text_of(error)
            return self._printed(text, CommandError(1, text), reason=text)
        reason = describe(error)
        if self.text_left <= 0:
            return _unknown(reason)
        if isinstance(error, StageError):
            return _declared(error)
        if command := _as_command(error):
            reason = reason if command is error else f"{reason}\n{command.printed()}".strip()
            return self._printed(error, command, reason)
        return self._raised(error)

    def _raised(self, error: BaseException) -> Failure:
        """The highest rule that fits the error or any of its causes decides."""
        links = evidence.chain(error)
        for link in links:
            if isinstance(link, StageError):
                return _because(error, _declared(link))
        found, wait = self._with_wait([self._read(link) for link in links])
        for rule in self.rules:
            for link, said in zip(links, found, strict=True):
                if matches(rule, link, said.text, reason_for(link)):
                    return _because(error, Failure(rule.kind, reason_for(link), rule.name, wait))
        inner = self._inner(links)
        if inner and inner.kind != Kind.UNKNOWN:
            return _because(error, inner)
        if fit := first_fit(found):
            built_in, link = fit[0], links[fit[1]]
            if built_in.name == BAD_OUTPUT:
                return Failure(built_in.kind, _feedback(links, link), built_in.name)
            return _because(error, Failure(built_in.kind, reason_for(link), built_in.name, wait))
        context = evidence.handled(links[-1])
        if inner is None and context is not None and self.contexts_read < evidence.LONGEST_CHAIN:
            self.contexts_read += 1
            inner = self.classify(context)
        return _because(error, inner or _unknown(reason_for(links[-1]), wait))

    def _inner(self, links: list[BaseException]) -> Failure | None:
        """The failure of the first group or command among the causes."""
        for link in links:
            if isinstance(link, BaseExceptionGroup):
                return _most_severe(self._members(link))
            if _as_command(link):
                return self.classify(link)
        return None

    def _members(self, group: BaseExceptionGroup[BaseException]) -> Iterator[Failure]:
        seen: Counter[object] = Counter()
        for member in group.exceptions:
            links = evidence.chain(member)
            self.members_left -= len(links)
            if self.members_left < 0 or self.text_left <= 0:
                yield _unknown("more errors than can be read")
                return
            seen[outline := tuple(map(evidence.outline, links))] += 1
            if seen[outline] <= _MOST_ALIKE:
                yield self.classify(member)

    def _read(self, error: BaseException) -> Evidence:
        said = evidence.of_exception(error, max(self.text_left // 3, _LEAST_TEXT))
        self.text_left -= max(len(said.text), _LEAST_TEXT)
        return said

    def _printed(self, error: BaseException | str, command: CommandError, reason: str) -> Failure:
        """The first passage that any rule fits decides, so that the final error counts."""
        stderr, stdout = text_of(command.stderr), text_of(command.stdout)
        self.text_left -= max(len(stderr) + len(stdout), _LEAST_TEXT)
        if said := output.declared(stderr):
            return _declared(said)
        errors = output.final_errors(stderr, stdout)
        if not errors and isinstance(error, str):
            errors = [stderr]  # a caller who passes only a warning wants that classified
        opening = stderr.strip().partition("\n")[0]
        if isinstance(error, str) and FAILED_EDIT.fits(evidence.of_text(opening)):
            errors = [opening]  # the lines below it quote code, which may speak of any error
        passages, wait = self._with_wait([evidence.of_text(passage) for passage in errors])
        streams = [stream for stream in (stderr, stdout) if stream.strip()] or [stderr, reason]
        for rule in self.rules:
            if matches(rule, error, *streams):
                return Failure(rule.kind, reason, rule.name, wait)
        if _timed_out(error):
            return Failure(Kind.TRANSIENT, reason, "timeout", wait)
        if kind := output.EXIT_CODES.get(command.exit_code):
            return Failure(kind, reason, f"exit-{command.exit_code}", wait)
        if name := output.signal_name(command.exit_code):
            return Failure(output.SIGNALS.get(name, Kind.UNKNOWN), reason, "signal")
        if built_in := _deciding(passages):
            reason = parsers.without_noise(reason) if built_in.name == BAD_OUTPUT else reason
            return Failure(built_in.kind, reason, built_in.name, wait)
        return _unknown(reason, wait)

    def _with_wait(self, found: list[Evidence]) -> tuple[list[Evidence], float | None]:
        """Gives every part of one failure the wait that any of them states."""
        limited = any(said.statuses & {403, 429} for said in found)
        # A reset header says when the whole allowance is back. One request may fit far sooner.
        stated = chain(
            (waits.retry_after(said.headers, self.now) for said in found),
            (waits.from_text(said.text, self.now, limited=limited) for said in found),
            (waits.until_reset(said.headers, self.now, limited=limited) for said in found),
        )
        wait = next((wait for wait in stated if wait is not None), None)
        return [evolve(said, wait=wait) for said in found], wait


def _deciding(passages: list[Evidence]) -> Rule | None:
    """A last line that says only "the request failed" ranks below a cause on an earlier line."""
    rule = None
    for fit in filter(None, (first_fit([passage]) for passage in passages)):
        rule = fit[0]
        if rule.name != NO_CAUSE:
            break
    return rule


def _unknown(reason: str, wait: float | None = None) -> Failure:
    return Failure(Kind.UNKNOWN, reason, "unrecognised", wait)


def _declared(error: StageError) -> Failure:
    return Failure(Kind(error.kind), text_of(error.reason), "declared", error.retry_after)


def _as_command(error: BaseException) -> CommandError | None:
    """Our own error for a command, or one of `subprocess`'s as that."""
    if isinstance(error, CommandError):
        return error
    code = 124 if _timed_out(error) else attribute(error, "returncode")
    if not isinstance(code, int):
        return None
    stdout = attribute(error, "stdout") or attribute(error, "output")
    return CommandError(code, text_of(attribute(error, "stderr")), text_of(stdout))


def _timed_out(error: object) -> bool:
    return any(base.__name__ == "TimeoutExpired" for base in type(error).__mro__)


def _because(error: BaseException, cause: Failure) -> Failure:
    """Puts `error` before the cause that decided, where they are not the same."""
    if (reason := reason_for(error)) == cause.reason:
        return cause
    return evolve(cause, reason=f"{reason}\ncaused by {cause.reason}")


def _feedback(links: list[BaseException], decisive: BaseException) -> str:
    """What a model needs to correct its output: the parser's findings, without what wraps them."""
    flaws = next(filter(None, map(parsers.flaws, links)), None)
    said = dict.fromkeys(map(describe, [decisive, links[-1]]))
    return flaws or parsers.without_noise("\ncaused by ".join(said))


def _most_severe(failures: Iterable[Failure]) -> Failure:
    """A group is worth a retry only if every member is, and then after the longest wait."""
    return max(
        failures,
        key=lambda f: (f.kind not in _WORTH_A_RETRY, f.kind != Kind.UNKNOWN, f.retry_after or 0),
    )
