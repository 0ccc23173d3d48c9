"""The figures to read first: how many runs met a failure, and who got them past it.

They count whole runs. The guides' `recovery_rate` counts stages, leaves out failures that are
never retried, and credits a retry that a person asked for.
"""

from collections import Counter
from functools import lru_cache
from typing import Any

from attrs import Factory, asdict, frozen

from .._machine.vocabulary import Status
from .history import History
from .text import cost_in_words, counted, rate


@frozen
class Headline:
    """Of one run, or of those in an overview.

    `with_failure` is `recovered + needed_person + under_way`. An approval is not a failure.
    """

    runs: int = 0
    with_failure: int = 0
    recovered: int = 0  # done, with no person
    degraded: int = 0  # those of them that took a fallback or left a task out
    needed_person: int = 0  # stopped on a failure or a limit, or was rolled back or aborted by hand
    done_after_person: int = 0  # those of them that are done now
    under_way: int = 0
    cost: float = 0.0
    tokens: int = 0
    failures: Counter[str] = Factory(Counter)  # by kind; an outage counts once for each who met it
    unpriced: int = 0  # runs whose cost leaves out a model, since its price is not known

    @property
    def recovered_share(self) -> str | None:
        """Such as "29%", of the runs with a failure that are no longer under way."""
        return rate(self.recovered, self.recovered + self.needed_person)

    @property
    def recovery(self) -> str:
        """For one run: who got it past its failures."""
        words = {
            "needed a person": self.needed_person,
            "without a person": self.recovered,
            "under way": self.under_way,
        }
        return next((said for said, count in words.items() if count), "none needed")

    @property
    def tiles(self) -> list[tuple[str, str, str]]:
        """The figures at the top of an overview: each one's name, its value and its caption."""
        share = f" ({self.recovered_share})" if self.recovered_share else ""
        cost = cost_in_words(self.cost, self.unpriced)
        return [
            ("runs", f"{self.runs:,}", "run" if self.runs == 1 else "runs"),
            ("with_failure", f"{self.with_failure:,}", "met a failure"),
            ("recovered", f"{self.recovered:,}{share}", "recovered without a person"),
            ("needed_person", f"{self.needed_person:,}", "needed a person"),
            ("under_way", f"{self.under_way:,}", "still under way"),
            ("spent", cost, f"spent, for {counted(self.tokens, 'token')}"),
        ]

    def __str__(self) -> str:
        if not self.with_failure:
            return f"{counted(self.runs, 'run')}, with no failure."
        degraded = f", {self.degraded:,} of them degraded" if self.degraded else ""
        share = f" ({self.recovered_share}{degraded})" if self.recovered_share else ""
        since = f" ({self.done_after_person:,} since done)" if self.done_after_person else ""
        under_way = f", {self.under_way:,} still under way" if self.under_way else ""
        return (
            f"{self.with_failure:,} of {counted(self.runs, 'run')} met a failure: "
            f"{self.recovered:,} recovered without a person{share}, "
            f"{self.needed_person:,} needed a person{since}{under_way}."
        )

    def as_data(self) -> dict[str, Any]:
        return asdict(self, recurse=False) | {
            "cost": round(self.cost, 9),
            "failures": dict(self.failures.most_common()),
            "recovered_share": self.recovered_share,
            "summary": str(self),
        }


@lru_cache(1_000)
def counts_in(status: str, falls_short: bool, tallied: tuple[str, ...]) -> tuple[str, ...]:
    """Which of a headline's counts a run is in, going by the names in its tally."""
    failed = any(name.startswith("failed:") for name in tallied)
    stopped = any(name.startswith("stopped:") for name in tallied)
    done, helped = status == Status.DONE, stopped or (failed and "overruled" in tallied)
    recovered = failed and done and not helped
    counts = {
        "with_failure": failed or helped,
        "recovered": recovered,
        "degraded": recovered and falls_short,
        "needed_person": helped,
        "done_after_person": helped and done,
        "under_way": failed and not done and not helped,
    }
    return tuple(name for name, is_in in counts.items() if is_in)


def headline_of(history: History) -> Headline:
    run, tally = history.run, history.tally
    failures = Counter(str(f.failure.kind) for p in history.by_part.values() for f in p.failures)
    names = counts_in(run.status, bool(tally.shortfalls), tuple(tally.totals))
    counts: dict[str, Any] = dict.fromkeys(names, 1) | {"unpriced": int(bool(tally.unpriced))}
    return Headline(runs=1, cost=run.cost, tokens=run.tokens, failures=failures, **counts)
