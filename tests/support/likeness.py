"""When two states of a run count as one. Merging them makes the graph finite, with no bound on
the number of answers; the explorer checks that states merged here do behave alike.
"""

from operator import attrgetter

from fsm import Kind, Outcome, State, Status
from fsm._machine.admit import is_deniable
from fsm._machine.effects import is_open
from fsm._machine.policy import OUTSIDE_KINDS, TRANSIENT_KINDS
from fsm._machine.queries import has_revisions_left, has_tree
from fsm._machine.state import Cause, Due
from support.promises import gates, units

_for_good = attrgetter("state", "rolled_back", "dropped")
_budgets = attrgetter(
    "spent",
    "verify_failures",
    "review_failures",
    "yellow_revised",
    "fallbacks_used",
    "fallback",
    "fallback_failures",
    "fallback_retries",
)
_gates = attrgetter("checked", "verdicts", "stood_in", "may_finish", "gate_errors", "edited")
AT_GATES = State.VERIFYING, State.PACS, State.CALIBRATING


def _stop(stop):
    ordinary = stop and stop.cause is Cause.FAILURE and stop.origin is not State.DONE
    return stop and (
        stop.state,
        stop.protected,
        stop.task,
        stop.of_child,
        ordinary or (stop.cause, stop.origin),
    )


def _merging(unit):
    is_queued = unit.merge and (unit.merge, unit.due is Due.ACCEPTANCE)
    has_passed = (unit.outcome or unit.merge) and not (unit.tasks or unit.plan.child)
    has_worked = has_passed and (bool(unit.drafts), bool(unit.checked), unit.edited)
    return is_queued, has_worked, tuple(t.task for t in unit.merges)


def _unit(run, unit, book):
    """Leaves out running numbers and words for handlers, and what is reset before it is read."""
    resumable = unit.stop is not None and unit.stop.cause is not Cause.FAILURE
    held = resumable and unit.stop.cause in (Cause.LIMIT, Cause.EFFECT, Cause.UNDO, Cause.MISMATCH)
    held = held and unit.stop.origin not in AT_GATES and not unit.stop.of_child
    team = unit.team
    may_mend = run.current and any(has_tree(u) and u.state != "DONE" for u in units(run))
    may_mend = bool(run.plan.lands or may_mend)  # a rollback can reopen the stage that lands
    if unit.task and team.outcome and not (run.plan.lands and unit.state is State.DONE):
        return unit.dropped
    may_be_sent_back = unit.task and (gates(team.plan) or unit.plan.needs)
    may_be_sent_back = may_be_sent_back or may_mend
    budgets_matter = bool(resumable or may_be_sent_back or not (unit.stop or unit.outcome))
    budgets_matter &= not (
        unit.aborting or (unit.due in (Due.SKIP, Due.DEFERRAL, Due.ACCEPTANCE) and not unit.task)
    )
    place = unit.stop.origin if resumable else unit.state
    is_unbegun = place is State.PENDING and unit.due in (Due.ATTEMPT, Due.FALLBACK, Due.DETOUR)
    may_revise = bool(may_mend or gates(unit.plan) or gates(team.plan)) and not is_unbegun
    gates_matter = place in AT_GATES
    starts_afresh = (
        unit.outcome not in (None, Outcome.PASSED)
        or (unit.stop and not resumable)
        or (unit.state is State.PENDING and unit.due is not Due.RESUME)
    )
    return (
        _for_good(unit),
        may_mend and _merging(unit),
        not unit.outcome and (unit.named, unit.may_start),
        unit.outcome if unit.task or unit.run.parent else unit.outcome is Outcome.REPLACED,
        unit.gave_up and any(unit.stage in stage.plan.if_failed for stage in run.stages.values()),
        unit.action
        and (
            unit.action.role,
            unit.action.role not in ("undo", "lookup", "wait") and unit.action.gate,
            unit.action.stand_in,
        ),
        (unit.aborting, unit.undo_failures, unit.child is None),
        not unit.outcome and (unit.wanted, unit.items is not None and len(unit.tasks)),
        (unit.plan.when or unit.plan.each)
        and (unit.gate_errors, unit.wanted is False and bool(unit.run.parent)),
        (unit.state is State.PENDING or unit.due is Due.DETOUR or held)
        and not unit.aborting
        and unit.due,
        unit.output is None,
        _stop(unit.stop),
        # A child's stop becomes its parent's first.
        bool(unit.stop and unit.run.parent and unit.run.parent.plan.fallbacks)
        and unit.stop.kind is Kind.TRANSIENT,
        bool(unit.stop and unit.stop.of_child) and unit.fallback,  # an answer then undoes its work
        bool(unit.plan.fallbacks and unit.first_stop) and unit.first_stop.kind is Kind.TRANSIENT,
        (book.held, book.rolled_back, book.executed, book.stale and not starts_afresh),
        budgets_matter
        and (
            _budgets(unit),
            may_revise and has_revisions_left(unit),
            _stop(unit.first_stop),
            frozenset(unit.kinds.items()),
            frozenset(unit.rejections.items()),
            (
                book.attempts,
                book.blips,
                book.must_count and not unit.child,
                book.stepped and unit.state is State.RUNNING,
            ),
        ),
        gates_matter and any(gate.uses for gate in unit.plan.reviews) and unit.gate_waits,
        gates_matter and (_gates(unit), unit.rating is None, frozenset(unit.forks), book.passed),
    )


def _retry_keeps_steps(unit):
    kinds = OUTSIDE_KINDS if unit.calls.woken else TRANSIENT_KINDS
    return bool(unit.stop) and unit.stop.kind in kinds


def _calls(run):
    """Effects in their order, and whether the work has got further than before."""
    used = [unit for unit in units(run) if unit.has_calls]
    effects = sorted(
        (e.event, str(unit.address), call, e.result is None, e.unwanted)
        + (e.lost_to == unit.edition,)
        + (e.is_stuck, e.is_covered, e.is_left, e.event in run.doubts) * (e.result is None)
        for unit in used
        for call, e in unit.calls.effects.items()
    )
    progress = {
        (u.stage, u.task, u.calls.furthest, u.calls.reached, _retry_keeps_steps(u))
        for u in used
        if u.calls.edition == u.edition and (u.calls.furthest or u.calls.reached)
    }
    marks = tuple(
        (
            u.calls.set_aside == u.edition,
            bool(u.action or u.stop) and is_open(u.calls.in_hand),
            # The kind of failure decides whether a `retry` undoes them.
            bool(u.calls.effects and u.stop) and u.stop.cause is Cause.FAILURE and u.stop.kind,
        )
        for u in units(run)
        if effects or any(u.calls.set_aside >= 0 for u in used)
    )
    ordered = tuple((*rest, event in run.owed) for event, *rest in effects)
    return ordered, frozenset(progress), marks if any(map(any, marks)) else ()


def _waits(run, witness):
    used = [unit for unit in units(run) if unit.has_calls and unit.calls.latest_waits]
    books = {
        (
            unit.address,
            tuple(wait.until for wait in unit.waits),
            bool(unit.waits and unit.action) and unit.action.until,
            bool(unit.calls.woken),
            unit.calls.has_news and unit.calls.edition == unit.edition,
            bool(unit.calls.woken) and _retry_keeps_steps(unit),
            witness.book(unit).woken,
        )
        for unit in used
    }
    deniable = frozenset(unit.address for unit in units(run) if is_deniable(unit))
    order = tuple(unit.address for unit in run.awaiting)
    return len(run.message_ids), run.unread, frozenset(books), order, deniable


def likeness(run, witness):
    if run.status is Status.ABORTED:
        return Status.ABORTED
    return (
        id(run.plan),
        run.paused,
        run.cost,
        _calls(run),
        _waits(run, witness),
        witness.world.likeness(list(units(run))),
        frozenset(u.address for r in (run, *run.children.values()) for u in r.parked if u.task),
        *(_unit(run, unit, witness.book(unit)) for unit in units(run)),
    )
