"""What the table's rules are made of."""

from collections.abc import Callable

from .._machine.vocabulary import Kind
from .evidence import Evidence
from .patterns import compiled

Sign = Callable[[Evidence], bool]

_SOON = 300  # seconds: the default policy's longest wait
_REACH = 120  # characters either side of a term in which its companions are looked for


class Terms:
    """Whole words that stand close together in one sentence, in any order.

    Each group is a regular expression over `Evidence.words`, so `rate limit` also finds
    `RateLimitError` and `rate_limit_exceeded`. None of `unless` may be close by.
    """

    def __init__(self, first: str, *others: str, unless: str = "") -> None:
        self._first, *self._others = (f" (?:{group})(?= )" for group in (first, *others))
        self._unless = unless and f" (?:{unless}) "

    def __call__(self, evidence: Evidence) -> bool:
        words = evidence.words
        for found in compiled(self._first).finditer(words):
            start, end = found.span()
            before = words[max(start - _REACH, 0) : start].rpartition(".")[2]
            nearby = before + found[0] + words[end : end + _REACH].partition(".")[0]
            if all(compiled(group).search(nearby) for group in self._others) and not (
                self._unless and compiled(self._unless).search(nearby)
            ):
                return True
        return False


class Alone:
    """Words that mean something only when they are all that is said."""

    def __init__(self, words: str) -> None:
        self._pattern = rf" (?:{words}) \. "

    def __call__(self, evidence: Evidence) -> bool:
        return compiled(self._pattern).fullmatch(evidence.words) is not None


class Header:
    """A response header with this value."""

    def __init__(self, name: str, value: str) -> None:
        self._name, self._value = name, value

    def __call__(self, evidence: Evidence) -> bool:
        return evidence.headers.get(self._name) == self._value


class Together:
    """Signs that may stand in different sentences."""

    def __init__(self, *signs: Sign) -> None:
        self._signs = signs

    def __call__(self, evidence: Evidence) -> bool:
        return all(sign(evidence) for sign in self._signs)


class Status:
    """One of these HTTP statuses."""

    def __init__(self, *statuses: int) -> None:
        self._statuses = statuses

    def __call__(self, evidence: Evidence) -> bool:
        return not evidence.statuses.isdisjoint(self._statuses)


class SqlState:
    """An SQLSTATE that begins with one of these, as a class such as `08` does."""

    def __init__(self, *codes: str) -> None:
        self._codes = codes

    def __call__(self, evidence: Evidence) -> bool:
        return evidence.sqlstate.startswith(self._codes)


def never_fits(evidence: Evidence) -> bool:
    """One request asks for more than the whole allowance, so no wait will help."""
    limit = compiled(r" limit (\d{1,12}) ").search(evidence.words)
    asked = compiled(r" requested (\d{1,12}) ").search(evidence.words)
    return bool(limit and asked and int(asked[1]) > int(limit[1]) > 0)


def ends_soon(evidence: Evidence) -> bool:
    """It states a wait that is short enough to sit out."""
    return evidence.wait is not None and 0 < evidence.wait <= _SOON


def is_refused(evidence: Evidence) -> bool:
    """The server blames the request."""
    return any(400 <= status < 500 for status in evidence.statuses)


def is_no_answer(evidence: Evidence) -> bool:
    """Whatever failed to parse, it was a request, a server's reply or a setting."""
    return evidence.no_answer or any(status >= 400 for status in evidence.statuses)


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
        if self._unless and self._unless(evidence):
            return False
        return any(sign(evidence) for sign in self.signs)
