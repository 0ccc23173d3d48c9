"""Workflow and policy files.

`syntax` turns YAML or JSON into `nodes`, which are text with line numbers. `definitions` is the
file's JSON Schema, and `reader` reads nodes as that schema says. `loading`, `handlers` and
`branching` make the library's objects of them, and `names` checks what they are called. The `paths`
of `when` and `each` are followed at run time, and checked beforehand by `fitting`.
"""

from .definitions import schema
from .loading import load_policy, load_workflow

__all__ = ["load_policy", "load_workflow", "schema"]
