"""For making and wrapping handlers: what that needs beside `fsm.Attempt`."""

from .. import _arguments as check
from .._classify import redact
from .._values import to_data

__all__ = ["check", "redact", "to_data"]
