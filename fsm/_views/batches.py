"""The parts within a part. A batch is shown as counts, and then the items in trouble."""

from collections import Counter
from typing import Any

from .._log.tally import falls_short
from .._machine.queries import family, stages_in_play
from .._machine.state import Cause, Unit
from .._machine.vocabulary import Outcome, State
from .text import counted, masked, shortened

LARGE_BATCH = 20  # with more items than this, the routine ones are only counted
_URGENCY = {"failed": 0, "waiting": 1, "remaining": 3, "done": 4}  # a lesser outcome comes between
_SHORTFALLS = {
    Outcome.ACCEPTED: "was accepted by a person, and not by its gates",
    Outcome.SKIPPED: "was skipped",
}
_LESSER = Outcome.DEGRADED, Outcome.ACCEPTED, Outcome.SKIPPED, Outcome.DEFERRED
_NAMING = "name", "title", "id"  # the fields that an item may be known by
_LONGEST_LABEL, _LONGEST_REASON = 48, 200


class Batch:
    """Counts a stage's items by their `standing`, as transitions have that too.

    `failed` items have stopped, and `waiting` ones need an approval or a higher limit. `done` ones
    passed, and the other finished ones go by their outcome, such as `skipped`.
    """

    def __init__(self, stage: Unit) -> None:
        self._standings = {index: standing(item) for index, item in stage.tasks.items()}
        self.total, self.counts = len(stage.tasks), Counter(self._standings.values())
        self.is_large = self.total > LARGE_BATCH

    def move(self, item: str, standing: str) -> None:
        """For following a run, at the same cost for each transition however large the batch is."""
        self.counts[self._standings.get(item, "remaining")] -= 1
        self.counts[standing] += 1
        self._standings[item] = standing

    def __str__(self) -> str:
        lesser = [name for name in _LESSER if self.counts[name]]
        failed = ["failed"] * bool(self.counts["failed"] or not lesser)
        names = "done", *lesser, *failed, *["waiting"] * bool(self.counts["waiting"]), "remaining"
        counts = ", ".join(f"{self.counts[name]:,} {name}" for name in names)
        return f"{counted(self.total, 'item')}: {counts}"


def parts_of(unit: Unit) -> list[Unit]:
    """Its child's stages, or its tasks or items."""
    return stages_in_play(unit.child) if unit.child else list(unit.tasks.values())


def troubled_items(stage: Unit) -> list[Unit]:
    """The items that have stopped, and then those that once failed."""
    troubled = (item for item in stage.tasks.values() if any(map(_met_trouble, family([item]))))
    return sorted(troubled, key=lambda item: _URGENCY.get(standing(item), 2))


def standing(item: Unit) -> str:
    if item.stop:
        return "waiting" if item.stop.cause in (Cause.APPROVAL, Cause.LIMIT) else "failed"
    if falls_short(item):
        return str(item.outcome)
    return "done" if item.state is State.DONE else "remaining"


def shortfall_of(unit: Unit) -> str | None:
    if not (unit.outcome and falls_short(unit)):
        return None
    if unit.outcome is Outcome.DEFERRED:
        return f"failed{_why_it_failed(unit)}, and the run went on without it"
    if unit.outcome is not Outcome.DEGRADED:
        return _SHORTFALLS[unit.outcome]
    for fallback in unit.plan.fallbacks:
        if fallback.name == unit.fallback:
            return f"has the output of its fallback {fallback.name} (impact: {fallback.impact})"
    if unit.stood_in:
        return "passed only by a gate's stand-in"
    return None if any(map(falls_short, parts_of(unit))) else "took an alternative path"


def _why_it_failed(task: Unit) -> str:
    """A deferred task has lost its stop, but a stage of its child keeps its own."""
    stops = [inner.stop for inner in family([task]) if inner.stop]
    last = (stops or task.history)[-1:]
    return f" ({shortened(last[0].reason, _LONGEST_REASON)})" if last else ""


def label_of(item: Any) -> str:
    """An item in a few words."""
    if isinstance(item, dict):
        item = next((item[key] for key in _NAMING if item.get(key) not in (None, "")), item)
    return shortened(masked(item), _LONGEST_LABEL)


def _met_trouble(unit: Unit) -> bool:
    """A `when` that said no is neither a pass nor trouble."""
    is_fine = unit.outcome in (None, Outcome.PASSED) or unit.wanted is False
    return bool(unit.history or unit.stop or not is_fine)
