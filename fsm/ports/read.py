"""For showing a run: one frozen view of it, and a few readings of a whole store.

Each name is imported when first used, so a program that shows a status loads no templates.
"""

from typing import TYPE_CHECKING

from .._lazy import lazy_names

_HOMES = {
    "_views.view": "Part View",
    "_machine.meaning": "Meaning",
    "_views.batches": "Batch",
    "_views.data": "as_json",
    "_views.text": "visible",
    "_views.printed": "read_printed",
    "_views.outages": "outages",
    "_drivers.presence": "workers_of",
    "_views.headline": "Headline",
    "_views.reports.page": "page_templates",
    "_views.reports.state_text": "StateText",
    "_views.replay.recording": "Recording",
    "_watchdog.audit": "findings_in",
}

if TYPE_CHECKING:
    from .._drivers.presence import workers_of as workers_of
    from .._log.repository import Repository
    from .._machine.meaning import Meaning as Meaning
    from .._views.batches import Batch as Batch
    from .._views.data import as_json as as_json
    from .._views.headline import Headline as Headline
    from .._views.outages import outages as outages
    from .._views.printed import read_printed as read_printed
    from .._views.replay.recording import Recording as Recording
    from .._views.reports.page import page_templates as page_templates
    from .._views.reports.state_text import StateText as StateText
    from .._views.text import visible as visible
    from .._views.view import Part as Part, View as View
    from .._watchdog.audit import findings_in as findings_in
else:
    __all__, __getattr__ = lazy_names(globals(), _HOMES)
    __all__.append("view")


def view(store: "Repository", run_id: str) -> "View":
    """The run as it is now, with what only the store knows: who drives it, and its services."""
    from .._drivers.finding import observed
    from .._views.view import View

    run, state = observed(store, run_id)
    waits = any(unit.held for unit in run.open.values())
    return View(run, state, store.shared_records() if waits else None)
