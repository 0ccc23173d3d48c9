"""Decides what kind of failure an error is, without importing the library that raised it.

`evidence` reads an exception and `output` what a command printed; `table` orders the built-in
rules, which are written with `signs` and `phrases`; `decide` is the entry point.
"""

from typing import TYPE_CHECKING

from .._lazy import lazy_names

# A run with no failure never loads the rules.
_HOMES = {
    "_classify.decide": "classify",
    "_classify.limits": "is_rate_limit is_usage_limit",
    "_classify.proof": "did_nothing only_read was_cut_off",
    "_classify.output": "CommandError",
    "_classify.redaction": "clean redact",
    "_classify.rules": "ErrorRule",
    "_classify.suggestion": "rule_for",
    "_classify.excerpts": "summary_line",
}

if TYPE_CHECKING:
    from .decide import classify as classify
    from .excerpts import summary_line as summary_line
    from .limits import is_rate_limit as is_rate_limit, is_usage_limit as is_usage_limit
    from .output import CommandError as CommandError
    from .proof import (
        did_nothing as did_nothing,
        only_read as only_read,
        was_cut_off as was_cut_off,
    )
    from .redaction import clean as clean, redact as redact
    from .rules import ErrorRule as ErrorRule
    from .suggestion import rule_for as rule_for
else:
    __all__, __getattr__ = lazy_names(globals(), _HOMES)
