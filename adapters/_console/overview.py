"""Failures, recovery and cost over a time. These need the logs, so only so many runs are read."""

import time
from collections import defaultdict

from starlette.datastructures import QueryParams
from starlette.responses import Response

from .listings import NEWEST
from .site import Site, start_of

MAX_RUNS = 5_000
_PATIENCE = 1.0  # seconds of reading for one request. The page asks again, and more is then known.


def overview(site: Site, query: QueryParams) -> Response:
    period = query.get("period", "week")
    runs = site.store.select_runs(since=start_of(period), before=NEWEST)
    by_workflow, unreadable = defaultdict(list), []
    unread, deadline = min(len(runs), MAX_RUNS), time.monotonic() + _PATIENCE
    for run in runs[:MAX_RUNS]:
        unread -= 1
        if (figures := site.headline(run)) is None:
            unreadable.append(run.run_id)
        else:
            by_workflow[run.workflow].append(figures)
        if time.monotonic() > deadline:
            break
    totals = {workflow: sum(headlines) for workflow, headlines in by_workflow.items()}
    return site.page(
        "overview",
        period=period,
        total=sum(totals.values()),
        by_workflow=totals,
        unreadable=unreadable,
        unread=unread,
        cut_at=len(runs) > MAX_RUNS and MAX_RUNS,
        count=len(runs),
        cost=sum(run.cost for run in runs),
    )
