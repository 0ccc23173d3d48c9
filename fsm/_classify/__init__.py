"""Tells what kind of failure an error is, without importing the library that raised it.

`evidence` reads an exception and `output` what a command printed; `table` holds the rules that
judge what they find, in the vocabulary of `meanings`; `decide` puts these in order.
"""

from .decide import classify, detection
from .outcome import leaves_open
from .output import CommandError
from .redaction import clean, redact
from .rules import ErrorRule
from .suggestion import rule_for
from .telling import summary_line, telling_lines

__all__ = [
    "CommandError",
    "ErrorRule",
    "classify",
    "clean",
    "detection",
    "leaves_open",
    "redact",
    "rule_for",
    "summary_line",
    "telling_lines",
]
