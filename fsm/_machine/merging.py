"""The guards, changes and messages of the rules that bring a unit's files into a branch.

In a workspace, each task and item has a tree of its own, and the stage that lands has the run's.
Once its gates have passed, it joins its team's queue. At the head, its `merge` action either brings
it in, or names a merge commit and the units whose checks must pass on that first. A conflict or a
failed check goes back to the work that the action named, wherever in the run that lies.
"""

from attrs import evolve

from . import changes, guards, messages, queries, settling, stops
from .failure import Failure
from .inputs import Checked, Produced
from .spending import limit_reached
from .state import Cause, Changes, Due, Merge, Unit
from .turn import Trigger, Turn
from .vocabulary import Kind, Outcome, Recipient, Role, Signal, State


def assess(turn: Turn) -> Turn:
    """Reads the result of a `merge` action, or of the checks that followed it."""
    if isinstance(turn.input, Produced):
        given, turn.trigger = turn.input.value or {}, Trigger.MERGED
        checks = tuple(map(tuple, given.get("checks", ())))
        turn.merge = Merge(given.get("commit", ""), tuple(given.get("work", ())), checks)
        if conflict := given.get("conflict"):
            turn.failure = Failure(Kind.LOGIC, conflict, "merge_conflict")
    elif isinstance(turn.input, Checked):
        turn.merge, turn.trigger = turn.unit.merge, Trigger.RECHECKED
        if failure := turn.failure:
            reason = f"it passed alone, but fails with other work merged in: {failure.reason}"
            turn.failure = evolve(failure, reason=reason, rule="merge_rejected")
    return turn


def _merge(turn: Turn) -> Merge:
    merge = turn.merge or turn.unit.merge
    assert merge
    return merge


def has_tree(turn: Turn) -> bool:
    return queries.has_tree(turn.unit)


def may_queue(turn: Turn) -> bool:
    return has_tree(turn) and guards.calibrated(turn)


def _has_its_turn(turn: Turn) -> bool:
    """It has kept its slot in the queue."""
    unit = turn.unit
    is_first = next(iter(unit.team.merges), None) is unit
    return is_first and not turn.run.paused and not guards.has_doubt(turn)


def merge_due(turn: Turn) -> bool:
    return _has_its_turn(turn) and not _merge(turn).checks


def recheck_due(turn: Turn) -> bool:
    return _has_its_turn(turn) and limit_reached(turn.run) is None


def is_in(turn: Turn) -> bool:
    return not _merge(turn).commit


def has_failed(turn: Turn) -> bool:
    return turn.failure is not None


def cannot_be_mended(turn: Turn) -> bool:
    if not has_failed(turn):
        return False
    if (work := queries.at_path(turn.run, _merge(turn).work)) is None:
        return True
    later = queries.family(_later_stages(work, turn.unit))
    is_repeatable = all(unit.plan.idempotent for unit in (work, *later))
    return work.edited or not is_repeatable or guards.never_retried(turn)


# --- Changes


def join_queue(turn: Turn) -> Changes:
    return {"merge": Merge()}


def accept(turn: Turn) -> Changes:
    return settling.hold_acceptance(turn) | changes.GATE_AFRESH | join_queue(turn)


def start_merge(turn: Turn) -> Changes:
    return changes.issue(turn, Role.MERGE)


def keep_merge(turn: Turn) -> Changes:
    return changes.GATE_AFRESH | {"merge": _merge(turn)}


def start_recheck(turn: Turn) -> Changes:
    return changes.issue(turn, Role.CHECK)


def keep_recheck(turn: Turn) -> Changes:
    merge = _merge(turn)
    return changes.GATE_AFRESH | {"merge": evolve(merge, checks=merge.checks[1:])}


def finish(turn: Turn) -> Changes:
    outcome = Outcome.PASSED if guards.is_undiminished(turn.unit) else Outcome.DEGRADED
    is_accepted = turn.unit.due is Due.ACCEPTANCE
    return {"merge": None, "outcome": Outcome.ACCEPTED if is_accepted else outcome}


def leave_queue(turn: Turn) -> Changes:
    return changes.GATE_AFRESH | {"merge": None}


def give_up(turn: Turn) -> Changes:
    needed = Signal.DECISION_REQUIRED, Recipient.USER
    stop = stops.because_of_failure(*needed, cause=Cause.BROKEN_GATE)(turn)
    return stop | join_queue(turn)


def resume(turn: Turn) -> Changes:
    return {"outcome": None, "due": Due.RESUME}


# --- Sending it back


def _way_up(work: Unit, merger: Unit) -> list[Unit]:
    """The work and all that it lies within, as far as the unit that merges, or else the top."""
    way = list(dict.fromkeys(u for inner in queries.lineage(work) for u in (inner, inner.team)))
    return way[: way.index(merger) + 1] if merger in way else way


def _later_stages(work: Unit, merger: Unit) -> list[Unit]:
    stages = (unit for unit in _way_up(work, merger) if unit.task is None)
    return [later for stage in stages for later in queries.stages_from(stage)[1:]]


def send_back(turn: Turn) -> list[Turn]:
    """What came after the work is done again, and what lies round it goes on where it was."""
    work = queries.at_path(turn.run, _merge(turn).work)
    assert work
    told = turn.tell(work, Trigger.SEND_BACK)
    told.failure, told.marginal = turn.fault, queries.has_revisions_left(work)
    way = _way_up(work, turn.unit)
    tasks = [unit for unit in way if unit.task is not None and unit.state is State.DONE]
    return [
        told,
        *(turn.tell(stage, Trigger.WITHDRAW) for stage in _later_stages(work, turn.unit)),
        *(turn.tell(outer, Trigger.RESUME) for outer in way[1:]),
        *messages.warn_downstream(turn, tasks),
    ]
