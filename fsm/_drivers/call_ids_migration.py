"""Finding the run of an `@fsm.stage` call that log format 1 or 2 stored under another name.

A call that missed its run would be made again. Those runs have the labels `name(captured, hidden)`,
whose hashes cover what the function captured too, or the bare name, under an id that leaves the
arguments' classes out. This is asked only when a call with hidden parts has no run of its own.
"""

import re
from collections.abc import Callable

from attrs import frozen

_TWO_HASHES = re.compile(r"\(\w{20}, \w{20}\)$")


@frozen
class OldName:
    name: str
    id_without_classes: str
    may_capture: bool
    inputs_are_whole: Callable[[], bool]  # so that they say whose run it is, where its label cannot

    def candidates(self, labels: dict[str, str], label_of: Callable[[str], str]) -> dict[str, str]:
        """The labels of the old runs that may be this call's, by id. `labels` has today's ids."""
        if label_of(self.id_without_classes) == self.name:
            labels = labels | {self.id_without_classes: self.name}
        return {
            id: label
            for id, label in labels.items()
            if label == self.name or (self.may_capture and _TWO_HASHES.search(label))
        }
