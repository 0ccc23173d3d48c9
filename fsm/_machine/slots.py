"""The slots among `max_parallel`. Work that waits for a service or a call gives its own up."""

from heapq import heappush

from .queries import lineage
from .services import has_failed
from .spending import affordable
from .state import Run, Unit
from .vocabulary import Role

# In one team, so that a long outage does not hand out a whole batch to wait. More is handed out
# once all of those have failed, so that there is always untried work to probe with.
MAX_PARKED = 256


def is_free(unit: Unit) -> bool:
    """Whether there is a slot for it, and for each item round it that has given its own up."""
    run = unit.run
    if unit.tasks and _waits_for_services(run) >= MAX_PARKED and _has_untried(run):
        return False
    if run.parent is None:
        return _has_one(run)
    return all(_has_one(u.run) for u in lineage(unit) if u is unit or u in u.run.parked)


def _waits_for_services(run: Run) -> int:
    return len(run.parked) and len(run.parked) - len(run.root.awaiting)


def _has_one(run: Run) -> bool:
    queued = sum(unit not in run.busy for unit in run.current.merges) if run.current else 0
    taken = len(run.busy) - len(run.parked) + queued
    return not taken or taken < min(run.plan.policy.max_parallel, affordable(run.root))


def _has_untried(run: Run) -> bool:
    return any(
        _has_untried(unit.child) if unit.child and not unit.action else not has_failed(unit)
        for unit in run.parked
    )


def update(unit: Unit) -> None:
    """Follows a step of this unit. Only `apply` calls it."""
    for inner in lineage(unit):
        run = inner.run
        if inner in run.busy and _only_waits(inner):
            run.parked.add(inner)
        else:
            run.parked.discard(inner)
        if inner is not unit and inner.task is not None and inner in run.parked:
            heappush(run.agenda, inner.index)  # its child may need a slot again


def _only_waits(unit: Unit) -> bool:
    if action := unit.action:
        # Items all need the same service, so one that is only paced gains nothing by making way.
        makes_way = unit.service_fails or not any(outer.is_item for outer in lineage(unit))
        return action.role is Role.WAIT and bool(unit.waits or (unit.held and makes_way))
    assert unit.child
    busy, parked = unit.child.busy, unit.child.parked
    return len(busy) == len(parked) and (bool(parked) or unit in unit.run.parked)
