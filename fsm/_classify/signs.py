"""What the table's rules are made of."""

from collections.abc import Callable

from .._machine.vocabulary import Kind
from .evidence import Evidence
from .patterns import compiled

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


class Together:
    """Signs that may stand in different sentences."""

    def __init__(self, *signs: Callable[[Evidence], bool]) -> None:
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
        stated = compiled(r"(?i:sql ?state)\W{1,4}([\dA-Z]{5})\b").findall(evidence.text)
        return bool(evidence.words) and any(code.startswith(self._codes) for code in stated)


def never_fits(evidence: Evidence) -> bool:
    """One request asks for more than the whole allowance, so no wait will help."""
    limit = compiled(r" limit (\d{1,12}) ").search(evidence.words)
    asked = compiled(r" requested (\d{1,12}) ").search(evidence.words)
    return bool(limit and asked and int(asked[1]) > int(limit[1]) > 0)


def allowance_spent(evidence: Evidence) -> bool:
    """How GitHub and others mark a 403 as a rate limit."""
    return 403 in evidence.statuses and evidence.headers.get("x-ratelimit-remaining") == "0"


class Rule:
    """Gives its `kind` to an error that shows any of its `signs`."""

    def __init__(
        self, name: str, kind: Kind, description: str, *signs: Callable[[Evidence], bool]
    ) -> None:
        self.name = name
        self.kind = kind
        self.description = description
        self._signs = signs

    def fits(self, evidence: Evidence) -> bool:
        return any(sign(evidence) for sign in self._signs)
