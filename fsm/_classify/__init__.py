"""Tells what kind of failure an error is, without importing the library that raised it.

`evidence` reads an exception and `output` a command's stderr; `table` holds the rules that judge
what they find, in the vocabulary of `meanings`; `decide` puts these in order.
"""

from .decide import classify, detection
from .output import CommandError
from .redaction import clean, redact
from .rules import ErrorRule

__all__ = ["CommandError", "ErrorRule", "classify", "clean", "detection", "redact"]
