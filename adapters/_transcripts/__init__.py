"""Runs the watchdog over runs that other tools recorded."""

from .auditing import audit
from .findings import Audit, Finding

__all__ = ["Audit", "Finding", "audit"]
