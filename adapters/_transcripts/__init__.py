"""Runs the watchdog over runs that other tools recorded."""

from .auditing import audit

__all__ = ["audit"]
