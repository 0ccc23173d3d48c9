"""The parts within a part. A batch is shown as counts, and then the items in trouble."""

from collections import Counter

from attrs import frozen

from .._machine.queries import family, stages_in_play
from .._machine.state import Cause, Unit
from .._machine.vocabulary import Outcome, State
from .text import counted

LARGE_BATCH = 20  # with more items than this, the routine ones are only counted
_URGENCY = {"failed": 0, "waiting": 1, "remaining": 2, "done": 3}


@frozen
class Batch:
    """`failed` items have stopped, and `waiting` ones need an approval or a higher limit."""

    total: int
    done: int
    failed: int
    waiting: int
    troubled: tuple[str, ...] = ()  # by index: those that have stopped, then those that once failed

    @property
    def is_large(self) -> bool:
        """Whether only its `troubled` items are worth listing."""
        return self.total > LARGE_BATCH

    @property
    def remaining(self) -> int:
        return self.total - self.done - self.failed - self.waiting

    def __str__(self) -> str:
        waiting = f"{self.waiting:,} waiting, " if self.waiting else ""
        return (
            f"{counted(self.total, 'item')}: {self.done:,} done, {self.failed:,} failed, "
            f"{waiting}{self.remaining:,} remaining"
        )


def batch_of(stage: Unit) -> Batch | None:
    """Once its `each` has given a list. A rollback keeps the items until the next list."""
    items = stage.tasks
    if not stage.plan.each or (stage.items is None and not items):
        return None
    counts = Counter(map(standing, items.values()))
    troubled = [index for index, item in items.items() if _met_trouble(item)]
    troubled.sort(key=lambda index: _URGENCY[standing(items[index])])
    return Batch(len(items), counts["done"], counts["failed"], counts["waiting"], tuple(troubled))


def parts_of(unit: Unit) -> list[Unit]:
    """Its child's stages, or its tasks or items."""
    return stages_in_play(unit.child) if unit.child else list(unit.tasks.values())


def parts_shown(unit: Unit) -> list[Unit]:
    """The same, less the routine items of a large batch."""
    batch = batch_of(unit) if len(unit.tasks) > LARGE_BATCH else None
    return [unit.tasks[index] for index in batch.troubled] if batch else parts_of(unit)


def standing(item: Unit) -> str:
    if item.stop:
        return "waiting" if item.stop.cause in (Cause.APPROVAL, Cause.LIMIT) else "failed"
    return "done" if item.state is State.DONE else "remaining"


def not_taken(unit: Unit) -> bool:
    """Whether its `when` said no. That is neither a pass nor trouble."""
    return unit.wanted is False


def _met_trouble(item: Unit) -> bool:
    return any(
        unit.history or unit.stop or not (unit.outcome in (None, Outcome.PASSED) or not_taken(unit))
        for unit in family([item])
    )
