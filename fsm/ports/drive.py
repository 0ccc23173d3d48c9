"""For a driver: what it needs beside `fsm.Stepper`."""

from .._clock import now

__all__ = ["now"]
