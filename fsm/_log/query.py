"""Which summaries a store is asked for, and in what order."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from attrs import frozen

from .. import _clock as clock
from .._errors import DefinitionError
from .._machine.activity import RunSummary

Allowed = tuple[str, ...] | None


class Brief(NamedTuple):
    """As much of a summary as counting needs. It is several times quicker to fetch."""

    started: float
    run_id: str
    workflow: str
    status: str
    degraded: bool
    tally: str | None


@frozen
class Query:
    """The filters of `Repository.select_runs`. A store with an index narrows its runs down as far
    as it can, and returns `Query(**filters).pick(runs)`.

    The first five are tuples of allowed values. The activity is the stored one, which is never
    `orphaned`. `since` is the earliest `updated`, and `due` the latest `wakes_at`. With `due` the
    order is by `wakes_at`; else with `service` by `updated`; else by `started`. `before` is for
    paging: it keeps runs whose `(started, run_id)` is less, in reverse order. `run_ids` is a set.
    """

    status: Allowed = None
    activity: Allowed = None
    kind: Allowed = None
    signal: Allowed = None
    workflow: Allowed = None
    since: float | None = None
    service: str | None = None
    due: float | None = None
    limit: int | None = None
    before: tuple[float, str] | None = None
    run_ids: frozenset[str] | None = None

    @property
    def order(self) -> str:
        """The field to sort by. The run's id settles a tie."""
        if self.due is not None:
            return "wakes_at"
        return "started" if self.service is None else "updated"

    def may_match(self, run: RunSummary) -> bool:
        """Goes only by the fields that every store keeps, so that no log has to be read."""
        return (
            (self.status is None or run.status in self.status)
            and (self.workflow is None or run.workflow in self.workflow)
            and (self.since is None or run.updated >= self.since)
            and (self.before is None or (run.started, run.run_id) < self.before)
            and (self.run_ids is None or run.run_id in self.run_ids)
            and (self.activity is None or run.status == "running")
            and (not self._needs_a_stage or run.status != "done")
        )

    @cached_property
    def _needs_a_stage(self) -> bool:
        return (self.kind, self.signal, self.service, self.due) != (None, None, None, None)

    def matches(self, run: RunSummary) -> bool:
        """Whether a summary that has its details passes every filter."""
        return (
            self.may_match(run)
            and (self.activity is None or run.activity in self.activity)
            and (self.kind is None or run.kind in self.kind)
            and (self.signal is None or run.signal in self.signal)
            and (self.service is None or run.service == self.service)
            and (self.due is None or (run.wakes_at is not None and run.wakes_at <= self.due))
        )

    def pick(self, runs: Iterable[RunSummary]) -> list[RunSummary]:
        """Those that match, in order, up to the limit."""
        key, backwards = attrgetter(self.order, "run_id"), self.before is not None
        return sorted(filter(self.matches, runs), key=key, reverse=backwards)[: self.limit]


def time_of(since: object) -> float | None:
    """A user's `since` as a Unix time."""
    match since:
        case None:
            return None
        case timedelta() if since < timedelta(0):
            raise DefinitionError("a timedelta for since says how long ago, so it is not negative")
        case timedelta():
            return clock.current.now() - since.total_seconds()
        case datetime():
            with suppress(ValueError, OverflowError):  # at the ends of the calendar
                return since.timestamp()
        case int() | float() if not isinstance(since, bool) and abs(since) < 1e12:
            return float(since)
    raise DefinitionError(
        f"since must be a Unix time in seconds, a datetime or a timedelta, not {since!r:.60}"
    )
