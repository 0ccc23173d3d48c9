"""For showing a run or a store: one view of each, and the formats that the library's own use.

Each name is imported when first used, so a program that shows a status loads no templates.
"""

from typing import TYPE_CHECKING

from .._lazy import lazy_names

_HOMES = {
    "_views.view": "Part View view",
    "_machine.meaning": "Meaning",
    "_views.data": "as_json",
    "_views.text": "money visible",
    "_views.reports.page": "page_templates",
    "_watchdog.audit": "findings_in",
}

if TYPE_CHECKING:
    from .._machine.meaning import Meaning as Meaning
    from .._views.data import as_json as as_json
    from .._views.reports.page import page_templates as page_templates
    from .._views.text import money as money, visible as visible
    from .._views.view import Part as Part, View as View, view as view
    from .._watchdog.audit import findings_in as findings_in
else:
    __all__, __getattr__ = lazy_names(globals(), _HOMES)
