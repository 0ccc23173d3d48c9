"""What a failure says beyond its kind: whether it may have taken effect, and if it is a limit."""

from collections.abc import Sequence
from json import JSONDecodeError

from .._machine.failure import Failure
from .._machine.policy import BLIPS
from .._machine.vocabulary import Kind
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
_SLOW_DOWN = r"(?i)\b(?:HTTP|status|code)\W{1,3}429\b|\(429\)|rate.?limit|too ?many ?requests"
_NO_CREDIT = r"(?i)insufficient.(?:quota|credit|funds|balance)|credit balance|out of credit"


def is_rate_limit(failure: Failure) -> bool:
    named = failure.rule in RATE_LIMITS or compiled(_SLOW_DOWN).search(failure.reason)
    return failure.kind in BLIPS and bool(named)


def is_usage_limit(failure: Failure) -> bool:
    """An allowance that comes back at a stated time. Spent credit does not."""
    resets = failure.kind is Kind.RESOURCE and failure.retry_after is not None
    return resets and not compiled(_NO_CREDIT).search(failure.reason)


def leaves_open(error: BaseException, rules: Sequence[ErrorRule]) -> bool:
    """A timeout, a lost connection or a 5xx does. A refusal, such as a 429 or a 400, does not."""
    if isinstance(error, JSONDecodeError):  # a reply came, and could not be read
        return True
    failure = classify(error, rules=rules)
    if failure.rule in RATE_LIMITS or compiled(_NEVER_SENT).search(failure.reason):
        return False
    return failure.kind in BLIPS or bool(compiled(_SERVERS_FAULT).search(failure.reason))
