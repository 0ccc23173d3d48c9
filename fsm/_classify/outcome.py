"""Whether a request that failed may all the same have taken effect."""

from collections.abc import Sequence
from json import JSONDecodeError

from .._machine.policy import BLIPS
from .decide import classify
from .patterns import compiled
from .rules import ErrorRule

RATE_LIMITS = frozenset({"rate-limit", "short-wait", "short-window"})

# No connection was made, so nothing was sent.
_NEVER_SENT = (
    r"\A[^\n]*(?:ConnectionRefusedError|gaierror|ConnectTimeout|PoolTimeout|ConnectError)\b"
    r"|caused by (?:ConnectionRefusedError|gaierror|ConnectTimeout|NewConnectionError)\b"
)
_SERVERS_FAULT = r"\b(?:HTTP|[Ss]tatus|[Cc]ode):? 5\d\d\b"


def leaves_open(error: BaseException, rules: Sequence[ErrorRule]) -> bool:
    """A timeout, a lost connection or a 5xx does. A refusal, such as a 429 or a 400, does not."""
    if isinstance(error, JSONDecodeError):  # a reply came, and could not be read
        return True
    failure = classify(error, rules=rules)
    if failure.rule in RATE_LIMITS or compiled(_NEVER_SENT).search(failure.reason):
        return False
    return failure.kind in BLIPS or bool(compiled(_SERVERS_FAULT).search(failure.reason))
