"""One view of a store: figures across its runs, each with the runs that it counts.

The figures come from the summaries' tallies. They count whole runs, and an approval is not a
failure. The guides' `recovery_rate` counts stages, leaves out failures that are never retried, and
credits a retry that a person asked for.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from heapq import nlargest
from operator import attrgetter, itemgetter
from typing import Any

from attrs import Factory, define

from .._errors import DefinitionError, RunNotFoundError, StoreError
from .._log.chain import Chain
from .._log.query import Brief, time_of
from .._log.repository import Repository, RunSummary
from .._machine.vocabulary import Status
from .finding import find_briefs, with_live_activity
from .store import Outage, outages_in, workers_in
from .text import counted, rate

_read_json = json.JSONDecoder().raw_decode  # quicker than `loads`, for so many short texts

# What the runs of each figure did. `with_failure` is `recovered + needed_person + under_way`.
_HEADLINE = {
    "runs": "changed",
    "with_failure": "met a failure",
    "recovered": "recovered without a person",
    "degraded": "recovered, but degraded",
    "needed_person": "needed a person",
    "done_after_person": "needed a person, and are done",
    "under_way": "met a failure, and are still under way",
}
# Those with a colon are followed by a cause or a model.
_WORDS = _HEADLINE | {
    "spent": "spent something",
    "stopped:": "were stopped by",
    "failed:": "met the failure",
    "lost:": "lost paid work to",
    "unpriced:": "used the unpriced model",
    "unreadable": "cannot be read",
}


@define
class Figure:
    runs: list[Brief] = Factory(list)
    cost: float = 0.0
    tokens: int = 0


class Overview:
    """The runs of a store that pass the `filters` of `fsm.find`, or else these `runs`.

    Failures, stops and spending count only if they came in the period `since`. Whether a run
    recovered or needed a person goes by its whole life. Nothing is read until it is asked for, and
    the only logs that are read are those of runs that spent both before and after `since`.
    """

    def __init__(
        self, store: Repository, runs: Sequence[Brief] | None = None, **filters: Any
    ) -> None:
        self._store, self._chosen, self._filters = store, runs, filters

    @property
    def workers(self) -> set[str]:
        """The names of the workflows that live workers drive."""
        return workers_in(self._store)

    @property
    def outages(self) -> list[Outage]:
        """The services that are down, oldest first, less those that nobody has needed lately."""
        return outages_in(self._store)

    @staticmethod
    def words(figure: str) -> str:
        """What the runs of this figure did, such as "were stopped by permission"."""
        name, colon, which = figure.partition(":")
        if name + colon not in _WORDS:
            raise DefinitionError(f"the overview has no figure {figure!r:.60}")
        return f"{_WORDS[name + colon]} {which}".rstrip()

    def runs_of(self, figure: str) -> Sequence[Brief]:
        if figure == "runs":
            return self._runs
        return self._figures[figure].runs if figure in self._figures else []

    def page(self, figure: str, size: int, before: tuple[float, str]) -> list[RunSummary]:
        """A page of a figure's runs, as `fsm.find` gives one."""
        newest = nlargest(size, (run[:2] for run in self.runs_of(figure) if run[:2] < before))
        found = self._store.select_runs(run_ids=frozenset(id for _, id in newest), before=before)
        return list(with_live_activity(self._store, found))

    @property
    def figures(self) -> list[str]:
        """The names of those that count any run."""
        return [figure for name in _WORDS for figure in self._named(name) if self.runs_of(figure)]

    @property
    def headline(self) -> dict[str, Any]:
        """The figures to read first: how many runs met a failure, and who got them past it.

        `unpriced` counts the runs whose cost leaves out a model. `recovered_share` is such as
        "29%", of the runs with a failure that are no longer under way.
        """
        counts = {name: len(self.runs_of(name)) for name in _HEADLINE}
        share = rate(counts["recovered"], counts["recovered"] + counts["needed_person"])
        return counts | {
            "cost": self._cost("spent"),
            "tokens": self._figures["spent"].tokens,
            "unpriced": len(self._unpriced),
            "recovered_share": share,
            "summary": _summary(counts, share),
        }

    @property
    def unpriced(self) -> dict[str, int]:
        """How many runs used each model whose price is not known."""
        return {model: len(self.runs_of(f"unpriced:{model}")) for model in self._after("unpriced:")}

    @property
    def causes(self) -> list[dict[str, Any]]:
        """First the one that stopped most runs. Its cost is that of the work that it threw away."""
        rows = (
            {
                "cause": cause,
                "stopped": len(self.runs_of(f"stopped:{cause}")),
                "failed": len(self.runs_of(f"failed:{cause}")),
                "cost": self._cost(f"lost:{cause}"),
                "unpriced": sum(
                    run.run_id in self._unpriced for run in self.runs_of(f"lost:{cause}")
                ),
            }
            for cause in sorted({*self._after("stopped:"), *self._after("failed:")})
        )
        return sorted(rows, key=itemgetter("stopped", "cost", "failed"), reverse=True)

    @property
    def workflows(self) -> list[dict[str, Any]]:
        names = "runs", "with_failure", "recovered", "needed_person"
        counts = {name: Counter(map(attrgetter("workflow"), self.runs_of(name))) for name in names}
        unpriced = Counter(map(attrgetter("workflow"), self._unpriced.values()))
        return [
            {"workflow": workflow}
            | {name: counts[name][workflow] for name in names}
            | {"cost": self._cost(f"spent by {workflow}"), "unpriced": unpriced[workflow]}
            for workflow in sorted(counts["runs"])
        ]

    @cached_property
    def _unpriced(self) -> dict[str, Brief]:
        return {run.run_id: run for name in self._named("unpriced:") for run in self.runs_of(name)}

    def _cost(self, figure: str) -> float:
        return round(self._figures.get(figure, Figure()).cost, 9)

    def _named(self, start: str) -> list[str]:
        return sorted(n for n in self._figures if n.startswith(start)) if ":" in start else [start]

    def _after(self, start: str) -> Iterator[str]:
        return (name.removeprefix(start) for name in self._named(start))

    @cached_property
    def _runs(self) -> Sequence[Brief]:
        return find_briefs(self._store, **self._filters) if self._chosen is None else self._chosen

    @cached_property
    def _figures(self) -> defaultdict[str, Figure]:
        figures, since = defaultdict[str, Figure](Figure), time_of(self._filters.get("since"))
        for run in self._runs:
            try:
                self._add(figures, run, -math.inf if since is None else since)
            except (StoreError, RunNotFoundError, ValueError):
                figures["unreadable"].runs.append(run)
        return figures

    def _add(self, figures: defaultdict[str, Figure], run: Brief, since: float) -> None:
        totals, tally = _read_json(run.tally or "")[0], None
        for name, (first, last, cost, tokens) in totals.items():
            if last >= since:
                if first < since and (cost or tokens):
                    tally = tally or Chain.of(self._store.read(run.run_id), run.run_id).tally
                    cost, tokens = tally.amount_since(name, since)
                (figure := figures[name]).runs.append(run)
                figure.cost += cost
                figure.tokens += tokens
                if name == "spent":
                    figures[f"spent by {run.workflow}"].cost += cost
        for name in _counts_in(run.status, run.degraded, tuple(totals)):
            figures[name].runs.append(run)


@lru_cache(1_000)
def _counts_in(status: str, falls_short: bool, tallied: tuple[str, ...]) -> tuple[str, ...]:
    """Which of the headline's counts a run is in, going by the names in its tally."""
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


def _summary(counts: dict[str, int], share: str | None) -> str:
    def if_any(figure: str, words: str) -> str:
        return words.format(f"{counts[figure]:,}") if counts[figure] else ""

    runs = counted(counts["runs"], "run")
    if not counts["with_failure"]:
        return f"{runs}, with no failure."
    share = f" ({share}{if_any('degraded', ', {} of them degraded')})" if share else ""
    return (
        f"{counts['with_failure']:,} of {runs} met a failure: "
        f"{counts['recovered']:,} recovered without a person{share}, "
        f"{counts['needed_person']:,} needed a person"
        f"{if_any('done_after_person', ' ({} since done)')}"
        f"{if_any('under_way', ', {} still under way')}."
    )
