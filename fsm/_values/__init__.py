"""Users' values as JSON data, so that a value is the same live as after a restart.

A value is kept whole or refused. `to_data` makes the stored form, `copy` gives a reader what was
stored, and `rebuild` makes a declared type of that. cattrs converts: see `records.built_in` for
writing and `structuring` for reading. Pydantic converts its own models (`models`).
`schemas` validates data against a JSON Schema, for `returns` and the check `json_schema` alike.
"""

from .data import NotData, OverLimit, check_kept, copy, rebuild, restore, to_data
from .documents import read_json
from .misfits import Misfit
from .tagging import bytes_as_json

__all__ = [
    "Misfit",
    "NotData",
    "OverLimit",
    "bytes_as_json",
    "check_kept",
    "copy",
    "read_json",
    "rebuild",
    "restore",
    "to_data",
]
