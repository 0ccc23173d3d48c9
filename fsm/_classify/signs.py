"""What the built-in rules are made of. A sign is a test of an error's evidence."""

from collections.abc import Callable

from .._machine.vocabulary import Kind
from .evidence import Evidence
from .patterns import compiled

Sign = Callable[[Evidence], bool]

_SOON = 300  # seconds: the default policy's longest wait
_REACH = 120  # characters either side of a term in which the other terms are looked for


class Terms:
    """Whole words that stand close together in one sentence, in any order.

    Each group is a regular expression over `Evidence.words`, so `rate limit` also finds
    `RateLimitError` and `rate_limit_exceeded`. None of `unless` may be close by.
    """

    def __init__(self, first: str, *others: str, unless: str = "") -> None:
        self._first, *self._others = (f" (?:{group})(?= )" for group in (first, *others))
        self._unless = unless and f" (?:{unless}) "

    def __call__(self, evidence: Evidence) -> bool:
        opening, words = compiled(self._first), evidence.words
        if not opening.search(words):  # the usual case
            return False
        for found in opening.finditer(words):
            start, end = found.span()
            before = words[max(start - _REACH, 0) : start].rpartition(".")[2]
            nearby = before + found[0] + words[end : end + _REACH].partition(".")[0]
            if all(compiled(group).search(nearby) for group in self._others) and not (
                self._unless and compiled(self._unless).search(nearby)
            ):
                return True
        return False


def alone(words: str) -> Sign:
    """Words that mean something only when they are all that is said."""
    return lambda evidence: bool(compiled(rf" (?:{words}) \. ").fullmatch(evidence.words))


def opening(words: str) -> Sign:
    """Words that mean something only when they are the whole first sentence."""
    return lambda evidence: bool(compiled(rf" (?:{words}) \. ").match(evidence.words))


def header(name: str, value: str) -> Sign:
    """Where `wrap` has changed a header, it keeps the provider's own beside it."""
    return lambda evidence: evidence.headers.get(f"fsm-{name}", evidence.headers.get(name)) == value


def together(*signs: Sign) -> Sign:
    """Signs that may stand in different sentences."""
    return lambda evidence: all(sign(evidence) for sign in signs)


def status(*statuses: int) -> Sign:
    return lambda evidence: not evidence.statuses.isdisjoint(statuses)


def sqlstate(*codes: str) -> Sign:
    """An SQLSTATE that begins with one of these, as a class such as `08` does."""
    return lambda evidence: evidence.sqlstate.startswith(codes)


def never_fits(evidence: Evidence) -> bool:
    """One request asks for more than the whole allowance, so no wait will help."""
    limit = compiled(r" limit (\d{1,12}) ").search(evidence.words)
    asked = compiled(r" requested (\d{1,12}) ").search(evidence.words)
    return bool(limit and asked and int(asked[1]) > int(limit[1]) > 0)


def ends_soon(evidence: Evidence) -> bool:
    """It states a wait that is short enough to retry after."""
    return evidence.wait is not None and 0 < evidence.wait <= _SOON


def is_not_from_a_model(evidence: Evidence) -> bool:
    """What failed to parse was a request, a server's reply or the program's own data."""
    return evidence.not_from_a_model or any(code >= 400 for code in evidence.statuses)


class Rule:
    """Gives its `kind` to an error that shows any of its `signs`, and not `unless`."""

    def __init__(
        self, name: str, kind: Kind, description: str, *signs: Sign, unless: Sign | None = None
    ) -> None:
        self.name = name
        self.kind = kind
        self.description = description
        self.signs = signs
        self._unless = unless

    def fits(self, evidence: Evidence) -> bool:
        for sign in self.signs:
            if sign(evidence):
                return not (self._unless and self._unless(evidence))
        return False
