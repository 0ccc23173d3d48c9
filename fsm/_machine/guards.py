"""The questions that the table asks. They read the run and the input, and nothing else."""

from . import effects, queries, slots
from .inputs import Failed, Interrupted, Produced, Rated
from .policy import GATE_BUDGETS, GATE_TRIES, PROTECTED, TRANSIENT_KINDS
from .spending import limit_reached
from .state import Cause, Due, Stop, Unit
from .turn import Turn
from .vocabulary import Outcome, Role, State

# --- Starting


def may_hand_out(turn: Turn) -> bool:
    """Whether an action may be handed out. A task that is backing off keeps its slot."""
    return has_slot(turn) and limit_reached(turn.run) is None


def has_slot(turn: Turn) -> bool:
    return not turn.run.paused and slots.is_free(turn.unit)


def _may_go_ahead(turn: Turn) -> bool:
    return may_hand_out(turn) and not has_effects_to_settle(turn) and not _may_be_unwanted(turn)


def may_begin(turn: Turn) -> bool:
    unit = turn.unit
    ready = unit.plan.each is None if unit.task is None else queries.needs_met(unit)
    return ready and _may_go_ahead(turn)


def needs_approval_before(turn: Turn) -> bool:
    return turn.unit.plan.approval == "before" and not turn.unit.may_start


def _may_be_unwanted(turn: Turn) -> bool:
    unit = turn.unit
    return unit.plan.when is not None and unit.wanted is None and unit.due is not Due.DETOUR


def when_due(turn: Turn) -> bool:
    return _may_be_unwanted(turn) and may_hand_out(turn) and not has_effects_to_settle(turn)


def says_no(turn: Turn) -> bool:
    return is_asked_when(turn) and isinstance(turn.input, Produced) and not turn.input.value


def is_asked_when(turn: Turn) -> bool:
    return queries.has_role(turn.unit, Role.WHEN)


def each_due(turn: Turn) -> bool:
    return turn.unit.plan.each is not None and turn.unit.items is None and _may_go_ahead(turn)


def no_items(turn: Turn) -> bool:
    return turn.unit.items is not None and not (
        turn.unit.tasks or turn.run.paused or has_effects_to_settle(turn)
    )


def child_due(turn: Turn) -> bool:
    unit = turn.unit
    if unit.plan.child is None or unit.fallback:
        return False
    return may_begin(turn) and not (unit.due is Due.ATTEMPT and attempts_spent(turn))


def approval_due(turn: Turn) -> bool:
    return needs_approval_before(turn) and not (
        has_effects_to_settle(turn) or _may_be_unwanted(turn)
    )


def detour_due(turn: Turn) -> bool:
    return turn.unit.due is Due.DETOUR and not has_effects_to_settle(turn)


def is_team(turn: Turn) -> bool:
    return bool(turn.unit.tasks)


def team_may_form(turn: Turn) -> bool:
    unlisted = turn.unit.plan.each is not None and turn.unit.items is None
    return is_team(turn) and not (
        turn.run.paused or unlisted or has_effects_to_settle(turn) or _may_be_unwanted(turn)
    )


def attempt_due(turn: Turn) -> bool:
    unit = turn.unit
    has_handler = not (unit.tasks or (unit.plan.child and not unit.fallback))
    is_due = unit.due is Due.ATTEMPT and not (unit.aborting or attempts_spent(turn))
    return has_handler and is_due and not needs_approval_before(turn) and may_begin(turn)


def attempt_withheld(turn: Turn) -> bool:
    return turn.unit.due is Due.ATTEMPT and attempts_spent(turn) and not has_effects_to_settle(turn)


def revision_due(turn: Turn) -> bool:
    return turn.unit.due is Due.REVISION and may_begin(turn)


def fallback_due(turn: Turn) -> bool:
    return turn.unit.due is Due.FALLBACK and may_begin(turn)


def resumption_due(turn: Turn) -> bool:
    return turn.unit.due is Due.RESUME and not turn.unit.waits and may_begin(turn)


# --- Gates


def for_another_stage(turn: Turn) -> bool:
    return isinstance(turn.input, Produced) and turn.input.stage not in (None, turn.unit.stage)


def invalid(turn: Turn) -> bool:
    return isinstance(turn.input, Produced) and turn.input.invalid is not None


def sound(turn: Turn) -> bool:
    return turn.failure is None


def checks_done(turn: Turn) -> bool:
    return turn.unit.checked == turn.unit.plan.checks


def rating_done(turn: Turn) -> bool:
    return turn.unit.rating is not None or not (turn.unit.plan.rater or turn.unit.tasks)


def earlier_gate_added(turn: Turn) -> bool:
    unit = turn.unit
    is_unrated = unit.plan.rater is not None and unit.rating is None
    return unit.merge is None and (is_unrated or not checks_done(turn))


def green(turn: Turn) -> bool:
    assert isinstance(turn.input, Rated)
    return sound(turn) and turn.input.rating.score >= turn.policy.green_from


def calibration_due(turn: Turn) -> bool:
    return queries.next_gate(turn.unit) is not None and may_hand_out(turn)


def stand_in_due(turn: Turn) -> bool:
    last_try = turn.unit.gate_errors == GATE_TRIES - 1
    due = queries.next_gate(turn.unit) if last_try else None
    return bool(due and due[1].alternative) and may_hand_out(turn)


def second_opinion_due(turn: Turn) -> bool:
    due = queries.next_gate(turn.unit) if turn.unit.rejections else None
    insists = due and due[1].second_opinion and turn.unit.rejections.get(due[1].name, 0) >= 2
    return bool(insists) and may_hand_out(turn)


def calibrated(turn: Turn) -> bool:
    unit = turn.unit
    return unit.merge is None and queries.next_gate(unit) is None and not has_doubt(turn)


def needs_approval_after(turn: Turn) -> bool:
    return turn.unit.plan.approval == "after" and not turn.unit.may_finish and calibrated(turn)


def passed_in_full(turn: Turn) -> bool:
    return is_undiminished(turn.unit) and calibrated(turn)


def is_undiminished(unit: Unit) -> bool:
    return (
        not (unit.fallback or unit.stood_in)
        and not (unit.tasks and len(queries.passed_tasks(unit)) < len(unit.tasks))
        and not (unit.child and not all(map(_passed_or_was_not_wanted, unit.child.trail.values())))
    )


def _passed_or_was_not_wanted(stage: Unit) -> bool:
    return stage.outcome is Outcome.PASSED or stage.wanted is False


# --- Failing


def is_last_try(turn: Turn) -> bool:
    return queries.is_last_try(turn.unit, turn.fault.kind)


def _is_halted(turn: Turn) -> bool:
    return isinstance(turn.input, Failed) and turn.input.halted


def edited(turn: Turn) -> bool:
    return turn.unit.edited


def never_retried(turn: Turn) -> bool:
    return turn.recipe.retries == 0


def past_limit(turn: Turn) -> bool:
    """Whether this failure is one more than its kind's own retry limit allows."""
    if _is_halted(turn):
        return True
    limit = turn.recipe.retries
    return (
        not turn.marginal and limit is not None and turn.unit.kinds.get(turn.fault.kind, 0) >= limit
    )


def attempts_spent(turn: Turn) -> bool:
    return turn.unit.spent >= queries.max_attempts(turn.unit, turn.policy)


def no_attempt_left(turn: Turn) -> bool:
    return not turn.marginal and attempts_spent(turn)


def waits(turn: Turn) -> bool:
    return turn.recipe.waits


def revisable(turn: Turn) -> bool:
    return turn.marginal and turn.unit.plan.idempotent


def revised_enough(turn: Turn) -> bool:
    """With no other approach to be had, only the gate's budget ends the revisions."""
    unit, recipe = turn.unit, turn.recipe
    has_retry = recipe.retries is None or unit.kinds.get(turn.fault.kind, 0) < recipe.retries
    may_move_on = recipe.next_approach and has_retry and not attempts_spent(turn)
    return revisable(turn) and may_move_on and not queries.has_revisions_left(unit)


def unrepeatable(turn: Turn) -> bool:
    return not turn.unit.plan.idempotent


def outcome_unknown(turn: Turn) -> bool:
    assert isinstance(turn.input, Failed | Interrupted)
    retryable = turn.failure is not None and not never_retried(turn)
    return unrepeatable(turn) and (turn.input.cut_short or retryable)


def is_waiting(turn: Turn) -> bool:
    return queries.has_role(turn.unit, Role.WAIT)


def expert_review_due(turn: Turn) -> bool:
    return turn.unit.verify_failures + 1 == turn.policy.expert_review_after


def verify_budget_reached(turn: Turn) -> bool:
    budget = turn.policy.verify_budget or GATE_BUDGETS[turn.policy.mode]
    return turn.unit.verify_failures + 1 >= budget


def review_budget_reached(turn: Turn) -> bool:
    budget = turn.policy.review_budget or GATE_BUDGETS[turn.policy.mode]
    return turn.unit.review_failures + 1 >= budget


def reviews_contradict(turn: Turn) -> bool:
    return sum(not verdict.marginal for verdict in turn.rejections) >= 2


# --- Rolling back


def _may_roll_back(turn: Turn) -> bool:
    if turn.unit.rolled_back:
        return False
    reopened = queries.stages_from(queries.rollback_target(turn.unit))
    return all(unit.plan.idempotent for unit in queries.family(reopened))


def timeout_rolls_back(turn: Turn) -> bool:
    rollback = turn.unit.plan.rollback
    timed_out = isinstance(turn.input, Failed) and turn.input.timed_out
    return rollback is not None and rollback.on_timeout and timed_out and _may_roll_back(turn)


def failures_roll_back(turn: Turn) -> bool:
    rollback = turn.unit.plan.rollback
    if rollback is None or rollback.failures_above is None:
        return False
    return turn.unit.verify_failures + 1 > rollback.failures_above and _may_roll_back(turn)


def score_rolls_back(turn: Turn) -> bool:
    assert isinstance(turn.input, Rated)
    rollback = turn.unit.plan.rollback
    if rollback is None or rollback.score_below is None:
        return False
    return turn.input.rating.score < rollback.score_below and _may_roll_back(turn)


def has_alternative(turn: Turn) -> bool:
    return bool(turn.unit.plan.alternative)


def detour_needs_approval(turn: Turn) -> bool:
    return has_alternative(turn) and needs_approval_before(turn)


# --- After giving up


def _stop(turn: Turn) -> Stop:
    assert turn.unit.stop
    return turn.unit.stop


def fallback_hit_protected_stop(turn: Turn) -> bool:
    return turn.unit.first_stop is not None and turn.fault.kind in PROTECTED


def fallback_may_wait(turn: Turn) -> bool:
    """A fallback has as many tries as its stage, for failures that a wait might cure."""
    in_fallback = turn.unit.first_stop is not None
    return in_fallback and waits(turn) and not (is_last_try(turn) or _is_halted(turn))


def fallback_has_attempts(turn: Turn) -> bool:
    """Where the stage gave up for an outage, its fallbacks get the attempts that it did not use."""
    unit, retries = turn.unit, turn.recipe.retries
    if unit.first_stop is None or unit.first_stop.kind not in TRANSIENT_KINDS or waits(turn):
        return False
    used = unit.spent - 1 - sum(unit.kinds.get(kind, 0) for kind in TRANSIENT_KINDS)
    spare = queries.max_attempts(unit, turn.policy) - used - 1
    return unit.fallback_retries < (spare if retries is None else min(retries, spare)) and not (
        _is_halted(turn) or verify_budget_reached(turn) or review_budget_reached(turn)
    )


def fallback_after_block(turn: Turn) -> bool:
    return turn.unit.first_stop is not None and turn.unit.first_stop.state is State.BLOCKED


def fallback_after_escalation(turn: Turn) -> bool:
    return turn.unit.first_stop is not None and turn.unit.first_stop.state is State.ESCALATED


def fallback_left(turn: Turn) -> bool:
    return not _stop(turn).protected and queries.next_fallback(turn.unit) is not None


def alternative_open(turn: Turn) -> bool:
    all_failed = all(turn.unit.run.stages[name].gave_up for name in turn.unit.plan.if_failed)
    return not _stop(turn).protected and has_alternative(turn) and all_failed


def deferrable(turn: Turn) -> bool:
    return not (_stop(turn).protected or turn.unit.plan.critical or queries.dependents(turn.unit))


# --- Steps, effects and spending


def got_further(turn: Turn) -> bool:
    """A transient failure, in an execution that finished more steps than any before it."""
    unit = turn.unit
    further = unit.has_calls and unit.calls.reached > unit.calls.furthest
    retried = turn.fault.kind in TRANSIENT_KINDS and not (_is_halted(turn) or never_retried(turn))
    return further and retried and not unrepeatable(turn) and not timeout_rolls_back(turn)


def has_doubt(turn: Turn) -> bool:
    return bool(turn.run.effects) and effects.next_doubt(turn.run, turn.unit) is not None


def still_at_work(turn: Turn) -> bool:
    return isinstance(turn.input, Failed) and turn.input.stuck


def owes_undo(turn: Turn) -> bool:
    return effects.next_undo(turn.run, turn.unit) is not None


def has_effects_to_settle(turn: Turn) -> bool:
    return bool(turn.run.effects) and (has_doubt(turn) or owes_undo(turn))


def cut_by_limit(turn: Turn) -> bool:
    failed, unit = turn.input, turn.unit
    assert isinstance(failed, Failed)
    out_of_time = failed.timed_out and queries.is_timed_by_limit(unit)
    may_have_acted = unit.state is State.RUNNING and unrepeatable(turn) and failed.cut_short
    return (failed.at_limit or out_of_time) and not may_have_acted


def held_by_limit(turn: Turn) -> bool:
    """No rule above could hand out what the stage needs. Its tasks wait for it, as in a pause."""
    run, unit = turn.run, turn.unit
    if unit.task is not None or run.paused or unit.run.busy or limit_reached(run) is None:
        return False
    tasks = unit.tasks.values()
    return unit.state is not State.RUNNING or any(not (t.outcome or t.stop) for t in tasks)


# --- Answers


def is_current(turn: Turn) -> bool:
    return turn.unit is turn.run.current


def _stopped_by(turn: Turn, cause: Cause, origin: State) -> bool:
    return _stop(turn).cause is cause and _stop(turn).origin is origin


def _held(turn: Turn) -> bool:
    return _stop(turn).cause in (Cause.LIMIT, Cause.EFFECT, Cause.MISMATCH)


def held_at_work(turn: Turn) -> bool:
    return _held(turn) and _stop(turn).origin in (State.PENDING, State.RUNNING)


def held_at_gate(turn: Turn) -> bool:
    return _held(turn)


def undo_gave_up(turn: Turn) -> bool:
    return _stop(turn).cause is Cause.UNDO


def awaits_start(turn: Turn) -> bool:
    return _stopped_by(turn, Cause.APPROVAL, State.PENDING)


def awaits_go_ahead(turn: Turn) -> bool:
    return _stopped_by(turn, Cause.APPROVAL, State.RUNNING)


def awaits_finish(turn: Turn) -> bool:
    return _stopped_by(turn, Cause.APPROVAL, State.CALIBRATING)


def brings_edit(turn: Turn) -> bool:
    return turn.answer.edited


def question_broke(turn: Turn) -> bool:
    return _stopped_by(turn, Cause.BROKEN_GATE, State.PENDING)


def checks_broke(turn: Turn) -> bool:
    return _stopped_by(turn, Cause.BROKEN_GATE, State.VERIFYING)


def rater_broke(turn: Turn) -> bool:
    return _stopped_by(turn, Cause.BROKEN_GATE, State.PACS)


def calibration_broke(turn: Turn) -> bool:
    return _stopped_by(turn, Cause.BROKEN_GATE, State.CALIBRATING)
