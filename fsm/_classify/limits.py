"""What a failure says beyond its kind: whether it is a limit, and of which sort."""

from .._machine.failure import Failure
from .._machine.policy import TRANSIENT_KINDS
from .._machine.vocabulary import Kind
from .patterns import compiled

RATE_LIMITS = frozenset({"rate-limit", "short-wait", "short-window"})

_SLOW_DOWN = r"(?i)\b(?:HTTP|status|code)\W{1,3}429\b|\(429\)|rate.?limit|too ?many ?requests"
_NO_CREDIT = r"(?i)insufficient.(?:quota|credit|funds|balance)|credit balance|out of credit"


def is_rate_limit(failure: Failure) -> bool:
    named = failure.rule in RATE_LIMITS or compiled(_SLOW_DOWN).search(failure.reason)
    return failure.kind in TRANSIENT_KINDS and bool(named)


def is_usage_limit(failure: Failure) -> bool:
    """An allowance that comes back at a stated time. Spent credit does not."""
    resets = failure.kind is Kind.RESOURCE and failure.retry_after is not None
    return resets and not compiled(_NO_CREDIT).search(failure.reason)
