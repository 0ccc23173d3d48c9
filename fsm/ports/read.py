"""For showing a run: one frozen view of it."""

from .._views.text import visible

__all__ = ["visible"]
