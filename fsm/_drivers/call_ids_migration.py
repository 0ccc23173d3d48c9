"""Finding the run of an `@fsm.stage` call that log format 1 or 2 stored under another id or label.

A call that missed its run would be made again. Those formats differed in these ways:

- Ids ignored which fields of a model were set, and a spawned process had ids of its own.
- Format 1 left the arguments' classes out of an id, and its label is the bare name.
- A label `name(captured, hidden)` has hashes that cover what the function captured too.
"""

import re

from .._define.migration import is_old
from .._machine.state import Run

_TWO_HASHES = re.compile(r"\(\w{20}, \w{20}\)$")


def has_old_run(own: Run | None, without_classes: Run | None) -> bool:
    """Given the runs under a call's former id, and under that id without the classes."""
    is_bare = without_classes and without_classes.plan.stages[0].run == without_classes.plan.name
    return bool(is_bare or (own and is_old(own.events[0])))


def may_be_ours(label: str, name: str, may_capture: bool) -> bool:
    """Whether it is an old label, which cannot say whose run it is."""
    return label == name or (may_capture and bool(_TWO_HASHES.search(label)))
