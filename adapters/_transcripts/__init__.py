"""Runs the watchdog over runs that other tools recorded: `audit(path: Path) -> Audit`."""

from .findings import Audit, Finding

__all__ = ["Audit", "Finding"]
