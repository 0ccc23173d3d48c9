"""The pages that list runs. They read summaries from the index, and no logs but a group's first."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from starlette.datastructures import QueryParams
from starlette.responses import Response

import fsm
from fsm import Activity, RunSummary, Status
from fsm.ports.drive import now
from fsm.ports.read import view

from .._advice import workers
from .offers import question_in
from .run_pages import mark_of
from .site import Site

MAX_GROUP = 1_000  # runs that one answer reaches
_RESTING = Status.BLOCKED, Status.ESCALATED
_MAX_COUNTED = 5_000  # runs that no worker takes
_LATE = 60.0  # seconds after which a run that is due has plainly been left


class Cause(NamedTuple):
    signal: str
    kind: str
    workflow: str
    stage: str


def _groups(runs: Iterable[RunSummary]) -> dict[Cause, list[RunSummary]]:
    """The runs that have waited longest come first, and so do their groups."""
    groups: dict[Cause, list[RunSummary]] = {}
    for run in sorted(runs, key=attrgetter("updated")):
        cause = Cause(run.signal or "", run.kind or "", run.workflow, run.stage or "")
        groups.setdefault(cause, []).append(run)
    return groups


def inbox(site: Site, query: QueryParams) -> Response:
    store = site.store
    groups = _groups(fsm.find(store, status=_RESTING))
    served, orphans = workers(store), fsm.find(store, activity=Activity.ORPHANED)
    due = store.select_runs(activity=(Activity.WAITING,), due=now() - _LATE, limit=_MAX_COUNTED)
    ready = store.select_runs(activity=(Activity.READY,), limit=_MAX_COUNTED)
    left = Counter(run.workflow for run in (*ready, *due))
    return site.page(
        "inbox",
        groups=groups,
        total=sum(map(len, groups.values())),
        orphans=sorted(orphans, key=attrgetter("updated")),
        left={name: count for name, count in left.items() if name not in served},
        workers=served,
        outages=view(store).outages,
        is_empty=not (groups or store.select_runs(limit=1)),
        is_cut=_MAX_COUNTED in (len(ready), len(due)),
    )


def group(site: Site, query: QueryParams) -> Response:
    cause = Cause(*(query.get(name, "") for name in Cause._fields))
    found = fsm.find(site.store, status=_RESTING, workflow=cause.workflow)
    runs = _groups(found).get(cause, [])
    question = question_in(view(site.store, runs[0].run_id)) if runs else None
    offers = question.offers() if question else {}
    return site.page(
        "group",
        cause=cause,
        runs=runs[:MAX_GROUP],
        total=len(runs),
        mark_of=mark_of,
        request=question and question.escalation.request,
        offers={name: offer for name, offer in offers.items() if offer.takes != "output"},
        has_worker=cause.workflow in workers(site.store),
    )
