"""Users' values as JSON data, so that a value is the same live as after a restart.

A value is kept whole or refused. `to_data` makes the stored form, `copy` gives a reader what was
stored, and `rebuild` makes a declared type of that. cattrs converts: see `unstructuring` for
writing and `structuring` for reading. Pydantic converts its own models (`models`).
`schemas` validates data against a JSON Schema, for `returns` and the check `json_schema` alike.
"""

from .data import bare_result, check_kept, keep_result, rebuild, restore, to_data, with_unset
from .documents import read_json
from .misfits import Misfit, NotData, OverLimit
from .tagging import bytes_as_json, copy

__all__ = [
    "Misfit",
    "NotData",
    "OverLimit",
    "bare_result",
    "bytes_as_json",
    "check_kept",
    "copy",
    "keep_result",
    "read_json",
    "rebuild",
    "restore",
    "to_data",
    "with_unset",
]
