"""For a store: what it needs beside `fsm.Repository` and `fsm.RunSummary`."""

from typing import TYPE_CHECKING

from .._lazy import lazy_names
from .._locks import ForkSafeLock
from .._log.query import Brief, Query
from .._views.searching import gives_inputs, search_text

__all__ = ["Brief", "ForkSafeLock", "Query", "StateText", "gives_inputs", "search_text"]

if TYPE_CHECKING:
    from .._views.reports.state_text import StateText
else:
    _, __getattr__ = lazy_names(globals(), {"_views.reports.state_text": "StateText"})
