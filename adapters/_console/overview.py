"""The pages across runs: the overview, and the list that each of its figures leads to."""

import math
from typing import Any

from starlette.datastructures import QueryParams
from starlette.responses import Response

import fsm
from fsm import Activity, DefinitionError, Kind, Signal, Status
from fsm.ports.handle import check
from fsm.ports.read import page_templates, view

from .site import Site, link, start_of

PAGE = 50
_NEWEST = math.inf, ""  # as `before`
_CHOICES = {"status": Status, "activity": Activity, "kind": Kind, "signal": Signal}
_TYPED = "text", "workflow"


def overview(site: Site, query: QueryParams) -> Response:
    since = start_of(period := query.get("period", "week"))
    counted = view(site.store, since=since)
    figures = page_templates().get_template("figures.jinja")
    return site.page("overview", period=period, overview=counted, figures=figures)


def runs(site: Site, query: QueryParams) -> Response:
    given = {name: query.get(name, "").strip() for name in (*_TYPED, *_CHOICES, "figure", "period")}
    chosen = {name: value for name, value in given.items() if value}
    filters: dict[str, Any] = dict(chosen)
    figure, since = filters.pop("figure", "runs"), start_of(filters.pop("period", "all"))
    selected = view(site.store, since=since, **filters)
    before = _cursor(query["before"]) if "before" in query else _NEWEST
    if chosen:
        found, count = selected.page(figure, PAGE + 1, before), len(selected.runs_of(figure))
    else:  # to count a whole store is slower than to list a page of it
        found, count = fsm.find(site.store, limit=PAGE + 1, before=before), None
    last = found[PAGE - 1] if found[PAGE:] else None
    return site.page(
        "runs",
        runs=found[:PAGE],
        count=count,
        figure="figure" in chosen and selected.words(figure),
        choices=_CHOICES,
        chosen=chosen,
        newest="before" in query and link("runs", **chosen),
        older=last and link("runs", **chosen, before=f"{last.started!r} {last.run_id}"),
    )


def _cursor(text: str) -> tuple[float, str]:
    started, _, run_id = text.partition(" ")
    try:
        return float(started), check.name(run_id, "a run id")
    except ValueError:
        raise DefinitionError(f"{text!r:.60} is not a position in the list") from None
