"""What the table's rules are made of."""

from collections.abc import Callable

from .._machine.vocabulary import Kind
from .evidence import Evidence
from .patterns import compiled

SPENT = r"exceed\w*|reach\w*|hit|exhaust\w*|used (?:up|all)|past|spent|depleted|out of|too many"
MISSING = (
    r"not (?:be |been )?found|not exists?|no such|unknown|(?:un|not )recogni[sz]ed|"
    r"(?:not|cannot|unable to) find"
)
SHORT_WINDOW = r"per (?:min|minute|second|sec)|[tr]pm|rate limit\w*"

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


class Status:
    """One of these HTTP statuses."""

    def __init__(self, *statuses: int) -> None:
        self._statuses = statuses

    def __call__(self, evidence: Evidence) -> bool:
        return not evidence.statuses.isdisjoint(self._statuses)


def never_fits(evidence: Evidence) -> bool:
    """One request asks for more than the whole allowance, so no wait will help."""
    pattern = r" limit (\d{1,12}) (?:used \d{1,12} )?requested (\d{1,12}) "
    return any(
        int(asked) > int(limit) for limit, asked in compiled(pattern).findall(evidence.words)
    )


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
