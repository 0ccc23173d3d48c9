"""For a store: what it needs beside `fsm.Repository` and `fsm.RunSummary`."""

from .._locks import ForkSafeLock
from .._log.query import Query

__all__ = ["ForkSafeLock", "Query"]
