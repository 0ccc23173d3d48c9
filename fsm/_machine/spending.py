"""The limits on what a run may spend."""

from .policy import Policy
from .state import Run


def limit_reached(run: Run) -> str | None:
    """Says which limit is reached, if any is."""
    return reached(run.plan.policy, run.cost, run.tokens, run.active, run.unpriced)


def reached(
    policy: Policy, cost: float, tokens: int, seconds: float, unpriced: str | None
) -> str | None:
    if policy.max_cost is not None:
        if cost >= policy.max_cost:
            return f"the run has cost {_plain(cost)}, and max_cost is {_plain(policy.max_cost)}"
        if unpriced:
            return f"max_cost cannot be kept, because the price of {unpriced!r} is not known"
    if policy.max_tokens is not None and tokens >= policy.max_tokens:
        return f"the run has used {tokens:,} tokens, and max_tokens is {policy.max_tokens:,}"
    if policy.max_time is not None and seconds >= policy.max_time:
        return (
            f"the run has been at work for {seconds:.6g} s, and max_time is {policy.max_time:g} s"
        )
    return None


def _plain(cost: float) -> str:
    """With no exponent, however small."""
    return f"{float(f'{cost:g}'):.10f}".rstrip("0").rstrip(".")


def affordable(run: Run) -> float:
    return calls_left(run.plan.policy, run.cost, run.tokens, run.typical)


def calls_left(policy: Policy, cost: float, tokens: int, typical: tuple[float, float]) -> float:
    """How many more calls the limits leave room for, going by what calls have used so far."""
    left = (policy.max_cost, cost, typical[0]), (policy.max_tokens, tokens, typical[1])
    counts = ((limit - used) / each for limit, used, each in left if limit and each)
    return min(counts, default=float("inf"))


def expect(typical: tuple[float, float], cost: float, tokens: int) -> tuple[float, float]:
    """An expensive call raises the estimate at once, and cheap ones lower it gradually."""
    return max(cost, typical[0] * 0.9), max(tokens, typical[1] * 0.9)


def time_left(run: Run) -> float | None:
    limit = run.plan.policy.max_time
    return None if limit is None else max(round(limit - run.active, 3), 0.001)
