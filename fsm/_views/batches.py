"""The items of an `each`, as every view shows them: counts, and then the ones in trouble."""

from collections import Counter
from collections.abc import Mapping

from attrs import frozen

from .._machine.queries import family
from .._machine.state import Cause, Unit
from .._machine.vocabulary import Outcome, State
from .text import counted

LARGE_BATCH = 20  # with more items than this, the routine ones are only counted
_URGENCY = {"failed": 0, "waiting": 1, "remaining": 2, "done": 3}

Mark = tuple[str, bool]  # an item's standing, and whether it has met trouble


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
    if not is_listed(stage):
        return None
    return counting({name: mark_of(item) for name, item in stage.tasks.items()})


def is_listed(stage: Unit) -> bool:
    """Whether its `each` has given a list. A rollback keeps the items until the next list."""
    return bool(stage.plan.each) and (stage.items is not None or bool(stage.tasks))


def mark_of(item: Unit) -> Mark:
    return standing(item), _met_trouble(item)


def counting(items: Mapping[str, Mark]) -> Batch:
    counts = Counter(standing for standing, _ in items.values())
    troubled = (name for name, (_, is_troubled) in items.items() if is_troubled)
    indexes = tuple(sorted(troubled, key=lambda name: _URGENCY[items[name][0]]))
    return Batch(len(items), counts["done"], counts["failed"], counts["waiting"], indexes)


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
