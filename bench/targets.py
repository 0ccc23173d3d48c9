"""The figures that we hold ourselves to: a floor, and a goal beyond it."""

from collections.abc import Callable
from typing import NamedTuple

from .measures import PEERS
from .results import Results


class Target(NamedTuple):
    text: str  # with the names of sizes in braces
    measure: str
    value: Callable[[Results], float]
    floor: float
    goal: float
    form: str = "{:.2f}"
    less_is_better: bool = False

    def verdict(self, value):
        sign = -1 if self.less_is_better else 1
        if sign * value >= sign * self.goal:
            return "goal met"
        return "floor met" if sign * value >= sign * self.floor else "**missed**"


def _over_fastest(measure, ours, *others):
    return lambda r: r.rate(measure, ours) / max(r.rate(measure, other) for other in others)


def _flatness(r):
    return min(
        r.rate("lengths", f"{s}/longest") / r.rate("lengths", f"{s}/short") for s in r.stores()
    )


def _import_share(r):
    quickest = min(r.median("imports", peer, "import") for peer in PEERS)
    return r.median("imports", "ours", "import") / quickest


TARGETS = [
    Target(
        "Stages a second on SQLite, {short:,} stages, over the fastest peer's default",
        "short",
        _over_fastest("short", "ours/default", *(f"{peer}/default" for peer in PEERS)),
        floor=2.5,
        goal=4,
        form="{:.2f} times",
    ),
    *(
        Target(
            f"The same, as a share of raw commits a second, {words}",
            "short",
            _over_fastest("short", "ours/default", f"raw/{setting}"),
            floor=0.4,
            goal=0.7,
            form="{:.0%}",
        )
        for setting, words in [("default", "by default"), ("best", "at their best")]
    ),
    Target(
        "Commits for a stage without gates",
        "short",
        lambda r: r.median("short", "ours/default", "commits"),
        floor=1,
        goal=1,
        form="{:g}",
        less_is_better=True,
    ),
    Target(
        "Rate at {longest:,} stages over the rate at {short:,}, on the worst store",
        "lengths",
        _flatness,
        floor=0.8,
        goal=1,
    ),
    Target(
        "In memory, {short:,} stages, over Burr in memory",
        "memory",
        _over_fastest("memory", "ours/memory", "burr/memory"),
        floor=1.5,
        goal=3,
        form="{:.2f} times",
    ),
    Target(
        "Bytes on disk a stage, on SQLite, {long:,} stages",
        "lengths",
        lambda r: r.median("lengths", "default/long", "disk"),
        floor=2000,
        goal=800,
        form="{:,.0f}",
        less_is_better=True,
    ),
    Target(
        "Loading {long:,} stages from SQLite, over the time to run them in memory",
        "reading",
        lambda r: r.median("reading", "long", "load") / r.median("reading", "long", "run"),
        floor=0.5,
        goal=0.2,
        less_is_better=True,
    ),
    Target(
        "`import fsm`, which is [lazy](#starting-up), over the quickest peer's import",
        "imports",
        _import_share,
        floor=0.25,
        goal=0.1,
        less_is_better=True,
    ),
]
