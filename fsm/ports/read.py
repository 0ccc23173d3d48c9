"""For showing a run: one frozen view of it, and the formats that the library's own views use.

Each name is imported when first used, so a program that shows a status loads no templates.
"""

from typing import TYPE_CHECKING, overload

from .._lazy import lazy_names

_HOMES = {
    "_views.view": "Part View",
    "_views.overview": "Overview",
    "_drivers.finding": "find_page",
    "_machine.meaning": "Meaning",
    "_views.data": "as_json",
    "_views.text": "money visible",
    "_views.reports.page": "page_templates",
    "_watchdog.audit": "findings_in",
}

if TYPE_CHECKING:
    from .._drivers.finding import find_page as find_page
    from .._log.repository import Repository
    from .._machine.meaning import Meaning as Meaning
    from .._views.data import as_json as as_json
    from .._views.overview import Overview as Overview
    from .._views.reports.page import page_templates as page_templates
    from .._views.store import StoreView
    from .._views.text import money as money, visible as visible
    from .._views.view import Part as Part, View as View
    from .._watchdog.audit import findings_in as findings_in
else:
    __all__, __getattr__ = lazy_names(globals(), _HOMES)
    __all__.append("view")


@overload
def view(store: "Repository") -> "StoreView": ...
@overload
def view(store: "Repository", run_id: str) -> "View": ...
def view(store: "Repository", run_id: str | None = None) -> "View | StoreView":
    """The run as it is now, with what only the store knows: who drives it, and its services.

    With no `run_id`, the store's `workers` and `outages`.
    """
    from .._drivers.finding import observed
    from .._views.store import StoreView
    from .._views.view import Source, View

    if run_id is None:
        return StoreView(store)
    run, state = observed(store, run_id)
    records = store.shared_records() if run.open else {}
    return View(run, state, Source(f"run {run_id!r}", store=store, records=records))
