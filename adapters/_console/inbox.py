"""The inbox and its groups. They read summaries from the index, and only a group's first log."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from starlette.datastructures import QueryParams
from starlette.responses import Response

import fsm
from fsm import Activity, CorruptRunError, Kind, RunNotFoundError, RunSummary, Signal, Status
from fsm.ports.drive import now
from fsm.ports.read import view

from .._advice import workers
from .offers import Question, question_in
from .site import Site
from .staleness import mark_of

MAX_GROUP = 1_000  # runs that one answer reaches
_RESTING = Status.BLOCKED, Status.ESCALATED
_BUSY = Activity.WORKING, Activity.WAITING, Activity.HOSTED
_OUTSIDE = Kind.PERMISSION, Kind.TRANSIENT, Kind.TRANSIENT_IPC, Kind.RESOURCE, Kind.TOOL_NOT_FOUND
_OF_ONE_RUN = Signal.OUTCOME_UNKNOWN, Signal.BUDGET_EXHAUSTED
# Which items stopped; the path of an address; and the last error of a service that is down.
_INCIDENTAL = re.compile(r"(?s)^(.*; )?item \d[\d, of]*: |(?<=\w)/\S*|(?<=has been down) since .*")
_MAX_COUNTED = 5_000  # runs that no worker takes
_LATE = 60.0  # seconds after which a run that is due has plainly been left


class Cause(NamedTuple):
    signal: str
    kind: str
    workflow: str
    stage: str


def _groups(runs: Iterable[RunSummary]) -> dict[Cause, list[RunSummary]]:
    """Runs are together if they stopped alike at one stage, or anywhere on one outside error.

    The runs that have waited longest come first, and so do their groups.
    """
    oldest_first = sorted(runs, key=attrgetter("updated"))
    joined: dict[Hashable, Hashable] = {}

    def root(mark: Hashable) -> Hashable:
        return root(joined[mark]) if mark in joined else mark

    for run in oldest_first:
        if run.kind in _OUTSIDE and run.signal not in _OF_ONE_RUN:
            error, place = root((run.kind, _gist(run.reason))), root(_cause_of(run))
            if error != place:
                joined[error] = place
    groups: dict[Hashable, list[RunSummary]] = {}
    for run in oldest_first:
        groups.setdefault(root(_cause_of(run)), []).append(run)
    return {_cause_of(members[0]): members for members in groups.values()}


def _cause_of(run: RunSummary) -> Cause:
    return Cause(run.signal or "", run.kind or "", run.workflow, run.stage or "")


@lru_cache(1_000)
def _gist(reason: str) -> str:
    """How an error begins, less what differs with the item, the request or the time."""
    words = re.findall(r"\w+", _INCIDENTAL.sub(" ", reason))
    return " ".join([word for word in words if not any(map(str.isdigit, word))][:12]) or reason


def inbox(site: Site, query: QueryParams) -> Response:
    store = site.store
    groups = _groups(fsm.find(store, status=_RESTING))
    served, orphans = workers(store), fsm.find(store, activity=Activity.ORPHANED)
    due = store.select_runs(activity=(Activity.WAITING,), due=now() - _LATE, limit=_MAX_COUNTED)
    ready = store.select_runs(activity=(Activity.READY,), limit=_MAX_COUNTED)
    busy = store.select_runs(activity=_BUSY, limit=_MAX_COUNTED)
    under_way = [run for run in (*busy, *ready) if run.stopped]
    left = Counter(run.workflow for run in (*ready, *due))
    return site.page(
        "inbox",
        groups=groups,
        under_way=under_way,
        total=sum(map(len, groups.values())) + len(under_way),
        orphans=sorted(orphans, key=attrgetter("updated")),
        left={name: count for name, count in left.items() if name not in served},
        workers=served,
        outages=view(store).outages,
        is_empty=not (groups or store.select_runs(limit=1)),
        is_cut=_MAX_COUNTED in (len(ready), len(due)),
    )


def _question_in(site: Site, run: RunSummary) -> Question | None:
    """One run that is damaged or gone must not keep the others from being answered."""
    with suppress(CorruptRunError, RunNotFoundError):
        return question_in(view(site.store, run.run_id))
    return None


def group(site: Site, query: QueryParams) -> Response:
    cause = Cause(*(query.get(name, "") for name in Cause._fields))
    groups = _groups(fsm.find(site.store, status=_RESTING)).values()
    runs = next((same for same in groups if cause in map(_cause_of, same)), [])
    question = next(filter(None, (_question_in(site, run) for run in runs)), None)
    offers = question.offers() if question else {}
    return site.page(
        "group",
        cause=cause,
        runs=runs[:MAX_GROUP],
        total=len(runs),
        mark_of=mark_of,
        request=question and question.escalation.request,
        offers={name: offer for name, offer in offers.items() if offer.fits_many},
        idle=sorted({run.workflow for run in runs} - workers(site.store)),
    )
