"""How a tool's result is stored as a step's data."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fsm import Denied
from fsm.ports.handle import Recorder

# Our own keys in that data, which no framework's data has.
KEPT = "fsm_kept"  # an unmarked tool's result that is not text
MADE = "fsm_made"  # the id of the unmarked call that has the result
FAILED = "fsm_failed"  # an error that the model was shown


class Results(NamedTuple):
    """How one framework's tool results are stored as data, and rebuilt."""

    keep: Callable[[Any], Any]
    restore: Callable[[Any], Any]
    denied: Callable[[Denied], Any]  # what the model is given in place of a result
    shown: Callable[[Any], Any]  # for a later run's model; with `LookupError`, it is left out
    of_data: Callable[[Any], Any] = lambda data: data  # from text, or from what a person gave
    plain: Callable[[Any], Any] = lambda result: result  # gives text if that is all there is to it
    reuse: Callable[[Any], Any] | None = None  # restores what may have been another call's result

    def read(self, recorder: Recorder, data: Any) -> Any:
        """The result that a step's data stands for."""
        if not has(data, MADE):
            return self.restore(data[FAILED] if has(data, FAILED) else data)
        made = recorder.effect_result(data[MADE])
        restore = self.reuse or self.restore
        return restore(made[KEPT]) if has(made, KEPT) else self.of_data(made)


def has(data: Any, key: str) -> bool:
    return isinstance(data, dict) and key in data
