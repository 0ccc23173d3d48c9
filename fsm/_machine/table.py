"""The machine: every transition there is, one named rule each.

How it works. A stage, or a task of a team, goes PENDING, RUNNING, VERIFYING, PACS, CALIBRATING,
DONE. News of an action, an answer or a message from another unit is a trigger. Of the rules that
take that trigger in the unit's state, the first whose guard holds fires, so order is priority.
Then the unit is asked to `advance` until it has an action open or no rule takes it. If it has an
effect that is in doubt or to be undone, it is asked to `settle` that first.

Each item of an `each` is a task. A child workflow is a run within the run: its stages go through
these same rules while the unit that it belongs to is RUNNING.

Giving up is a move to BLOCKED or ESCALATED like any other. From there a fallback, an alternative
path or a deferral may advance in the same decision. If none does, the run rests.

No state changes but by a rule. These things are decided elsewhere, and the rules go by the result:

- Whether an input is taken at all, and so which answers are valid: `admit.py`.
- Which failure a report amounts to, if any: `assess.py`. That is where a rating becomes RED or
  YELLOW, several verdicts become one failure, and too long a wait becomes a lack of resources.
- What a kind of failure gets (retries, a wait, the next approach, tactics): `RECIPES` in
  `policy.py`. The tactic `extend_timeout` is what doubles a timeout.
- Which stops are protected from fallbacks, alternative paths and deferral: `stops.new_stop`.
- Which effects stand, are in doubt or are owed an undo: `calls.py` keeps the books, which
  `effects.py` reads.
- Which messages are unread, and who has waited longest for one: `waiting.py`.
- Whose files are brought in next: each team has a queue, in the order that its tasks passed.
- Who has a slot among `max_parallel`: `slots.py`.
- Whether a failure is a service's: `_services/health.py`, from all who use it. The report says.
- Which task is asked to advance next: `decide.py` asks them in the order of their declaration.
"""

from collections.abc import Callable

from attrs import frozen

from . import changes, guards, merging, messages, services, settling, stops, teams, waiting
from .meaning import Meaning
from .state import Cause
from .turn import Trigger, Turn
from .vocabulary import Recipient, Signal, State

PENDING, RUNNING, VERIFYING, PACS, CALIBRATING, DONE, BLOCKED, ESCALATED = State
STAY = None
USER, TEAM_LEAD, ORCHESTRATOR = Recipient

Moments = tuple[tuple[State, Trigger], ...]


@frozen
class Rule:
    name: str
    on: Moments
    guard: Callable[[Turn], bool] | None
    target: State | None
    reason: str
    change: stops.Change = changes.nothing
    then: messages.Then | None = None  # whom it tells
    means: Meaning = Meaning.NONE
    logged_as: str | None = None  # the rule that it is a case of, whose name logs give it


def on(trigger: Trigger, *sources: State) -> Moments:
    return tuple((source, trigger) for source in sources)


def idle(*sources: State) -> Moments:
    return on(Trigger.ADVANCE, *sources)


GATES = VERIFYING, PACS, CALIBRATING
AT_WORK = RUNNING, *GATES
STOPPED = BLOCKED, ESCALATED

WORK_FAILED = on(Trigger.FAILED, RUNNING)
GATE_FAILED = on(Trigger.FAILED, PENDING, *GATES)  # in PENDING, of `when` or `each`
UNDO_FAILED = on(Trigger.FAILED, PENDING)
UNSETTLED = on(Trigger.SETTLE, PENDING, *GATES)
LOOKUP_ENDED = on(Trigger.PRODUCED, PENDING, *GATES)
CUT_OFF = WORK_FAILED + GATE_FAILED + on(Trigger.INTERRUPTED, PENDING, *AT_WORK)
WORK_HELD = WORK_FAILED + on(Trigger.QUEUED, RUNNING)
GATE_HELD = GATE_FAILED + on(Trigger.QUEUED, CALIBRATING)
STOPPED_SHORT = on(Trigger.INTERRUPTED, RUNNING) + on(Trigger.MISMATCHED, RUNNING)
CHECKED = on(Trigger.CHECKED, VERIFYING)
RATED = on(Trigger.RATED, PACS)
REVIEWED = on(Trigger.REVIEWED, CALIBRATING)
MERGED = on(Trigger.MERGED, CALIBRATING)
RECHECKED = on(Trigger.RECHECKED, CALIBRATING)
SENT_BACK = on(Trigger.SEND_BACK, CALIBRATING, DONE)
NEED_CHANGED = on(Trigger.NEED_CHANGED, DONE, ESCALATED)
OWN_FAILURE = WORK_FAILED + CHECKED + RATED + REVIEWED
ANY_FAILURE = OWN_FAILURE + SENT_BACK

# What a trigger records whichever rule takes it.
ALWAYS: dict[Trigger, stops.Change] = {
    Trigger.PRODUCED: changes.close_action,
    Trigger.CHECKED: changes.keep_checks,
    Trigger.RATED: changes.keep_rating,
    Trigger.REVIEWED: changes.keep_review,
    Trigger.MERGED: changes.close_action,
    Trigger.RECHECKED: changes.close_action,
    Trigger.FAILED: changes.keep_failure,
    Trigger.SEND_BACK: changes.reopen_task,
}

ROUTINE = Meaning.ROUTINE
CALL = ROUTINE | Meaning.CALL
CALIBRATION = ROUTINE | Meaning.CALIBRATION_STARTED

failing = stops.because_of_failure

# fmt: off
SECTIONS: dict[str, tuple[Rule, ...]] = {
    "The usual start": (  # first, to spare each stage the guards of all the other ways to start
        Rule("attempt_started", idle(PENDING), guards.attempt_due, RUNNING,
            "A new attempt is handed out.", changes.start_attempt, means=Meaning.WORK_STARTED),
    ),
    "Steps, effects and undoing": (
        Rule("step_finished", on(Trigger.STEPPED, PENDING, *AT_WORK), None, STAY,
            "A step has ended. Its result, if it has one, is kept.", means=CALL),
        Rule("effect_begun", on(Trigger.EFFECT_BEGUN, PENDING, *AT_WORK), None, STAY,
            "An effect is about to be made.", means=CALL),
        Rule("effect_ended", on(Trigger.EFFECT_ENDED, PENDING, *AT_WORK), None, STAY,
            "The effect's outcome is known, and is kept.", means=CALL),
        Rule("spent", on(Trigger.SPENT, PENDING, *AT_WORK), None, STAY,
            "What the handler has used is counted.", means=ROUTINE),
        Rule("request_delayed", on(Trigger.DELAYED, PENDING, *AT_WORK), None, STAY,
            "A request to a model has failed, and is sent again in place.", means=Meaning.CALL),
        Rule("emitted", on(Trigger.EMITTED, PENDING, *AT_WORK), None, STAY,
            "The handler's live output is logged.", means=ROUTINE | Meaning.EMITTED),
        Rule("late_news", on(Trigger.LATE, *State), None, STAY,
            "A handler that was given up has finished a call or spent, and that is kept.",
            means=ROUTINE),
        Rule("doubt_left", UNSETTLED, settling.doubt_is_covered, STAY,
            "Only a person can tell the effect's outcome, and they have had the run go on.",
            settling.leave_doubt, means=Meaning.CALL),
        Rule("effect_unknown", CUT_OFF + UNSETTLED, settling.doubt_needs_a_person,
            ESCALATED, "An effect may have happened already, and only a person can tell.",
            settling.effect_unknown),
        Rule("lookup_started", UNSETTLED, settling.lookup_due, STAY,
            "An open effect that no work will come back to is handed out to be looked up.",
            settling.start_lookup, means=CALL),
        Rule("looked_up", LOOKUP_ENDED, settling.lookup_settled, STAY,
            "The lookup has settled the effect.", settling.finish_lookup, means=ROUTINE),
        Rule("lookup_retried", GATE_FAILED, settling.lookup_has_tries, STAY,
            "The lookup failed, and is tried again.", settling.retry_undo, means=Meaning.SETTLING),
        Rule("lookup_given_up", LOOKUP_ENDED + GATE_FAILED, settling.is_looking_up, STAY,
            "The lookup cannot settle the effect.", settling.give_up_lookup,
            means=Meaning.SETTLING),
        Rule("undo_started", on(Trigger.SETTLE, PENDING), settling.undo_due, STAY,
            "The newest effect that is due to be undone is handed out for that.",
            settling.start_undo, means=CALL),
        Rule("undone", on(Trigger.PRODUCED, PENDING), settling.is_undoing, STAY,
            "The effect is undone.", settling.finish_undo, means=Meaning.CALL | Meaning.UNDONE),
        Rule("undo_given_up", UNDO_FAILED, settling.undo_tries_spent, ESCALATED,
            "The undo failed in a way that is not retried, or has had its tries.",
            settling.undo_given_up, means=Meaning.SETTLING),
        Rule("undo_retried", UNDO_FAILED, settling.is_undoing, STAY,
            "The undo failed, and is tried again.", settling.retry_undo, means=Meaning.SETTLING),
        Rule("undo_interrupted", on(Trigger.INTERRUPTED, PENDING), settling.is_undoing, STAY,
            "The undo was interrupted, which spends nothing.", changes.close_action,
            means=Meaning.INTERRUPTED),
        Rule("still_at_work", WORK_FAILED + GATE_FAILED, guards.still_at_work, ESCALATED,
            "Earlier work may still act, so no retry may begin.",
            stops.still_at_work),
        Rule("abort_finished", idle(PENDING), settling.abort_due, BLOCKED,
            "Its effects are undone, and the run is aborted.", stops.finish_abort),
        Rule("skip_finished", idle(PENDING), settling.skip_due, DONE,
            "Its effects are undone, and the stage is skipped.", changes.skip),
        Rule("acceptance_finished", idle(PENDING), settling.acceptance_due, DONE,
            "Its effects are settled, and the output is accepted.", changes.finish_acceptance),
        Rule("deferral_finished", idle(PENDING), settling.deferral_due, DONE,
            "Its effects are undone, and the task is deferred.", changes.defer,
            means=Meaning.DEFERRED),
    ),
    "Sleeping, and waiting for messages": (
        Rule("work_suspended", on(Trigger.SUSPENDED, RUNNING), None, PENDING,
            "A call of the work has no result yet.", waiting.suspend, means=ROUTINE),
        Rule("message_taken", idle(PENDING), waiting.has_message, STAY,
            "The call gets the oldest message that came in time.",
            waiting.take_message, waiting.wake_others, means=Meaning.CALL),
        Rule("time_is_up", idle(PENDING), waiting.has_timed_out, STAY,
            "The call's time is up.", waiting.time_out, waiting.wake_others, means=Meaning.CALL),
        Rule("call_awaited", idle(PENDING), waiting.is_waiting, STAY,
            "The work waits for its call's result, at no cost.", waiting.wait,
            means=Meaning.CALL | Meaning.WAITS),
        Rule("message_came", on(Trigger.MESSAGE, PENDING), None, STAY,
            "A message has come, so the wait is over.", waiting.end_wait_now, means=ROUTINE),
        Rule("waits_set_aside", idle(RUNNING), waiting.keeps_a_person_waiting, STAY,
            "A task has stopped, and the others only wait. They go on waiting after the answer.",
            then=waiting.set_aside, means=ROUTINE),
        Rule("set_aside", on(Trigger.SET_ASIDE, PENDING, RUNNING), None, PENDING,
            "Its wait is closed until its team has been answered.", changes.suspend, means=ROUTINE),
    ),
    "Other ways to start": (
        Rule("when_asked", idle(PENDING), guards.when_due, STAY,
            "The stage's `when` is handed out.", changes.ask_when, means=ROUTINE),
        Rule("unwanted", on(Trigger.PRODUCED, PENDING), guards.says_no, DONE,
            "Its `when` says no, so the stage is skipped.", changes.pass_over,
            means=Meaning.NOT_TAKEN),
        Rule("wanted", on(Trigger.PRODUCED, PENDING), guards.is_asked_when, STAY,
            "Its `when` says yes.", changes.keep_wanted, means=ROUTINE),
        Rule("approval_before", idle(PENDING), guards.approval_due, ESCALATED,
            "The stage needs an approval before any work.",
            stops.approval("the stage waits for approval to start"),
            means=Meaning.BEFORE_WORK),
        Rule("detour_approved", idle(PENDING), guards.detour_due, DONE,
            "The stage is approved, and takes the alternative path that a rollback chose.",
            changes.replace, means=Meaning.REPLACED),
        Rule("each_asked", idle(PENDING), guards.each_due, STAY,
            "The stage's `each` is handed out.", changes.ask_each, means=ROUTINE),
        Rule("items_listed", on(Trigger.PRODUCED, PENDING), None, STAY,
            "The list is kept, and each item becomes a task.", changes.keep_items,
            means=ROUTINE | Meaning.ITEMS_LISTED),
        Rule("no_items", idle(PENDING), guards.no_items, VERIFYING,
            "The list is empty, and so is the output.", changes.keep_team_output),
        Rule("child_started", idle(PENDING), guards.child_due, RUNNING,
            "The child workflow starts, or goes on.", changes.start_child, messages.restart_child,
            means=Meaning.CHILD_STARTED),
        Rule("team_formed", idle(PENDING), guards.team_may_form, RUNNING,
            "The team forms, and its tasks run as far as their needs allow.", changes.form_team,
            means=Meaning.TEAM_STARTED),
        Rule("revision_started", idle(PENDING), guards.revision_due, RUNNING,
            "The output is handed back for revision, within the same attempt.",
            changes.start_revision, means=Meaning.WORK_STARTED),
        Rule("fallback_started", idle(PENDING), guards.fallback_due, RUNNING,
            "The fallback is handed out as one further attempt.", changes.start_fallback,
            means=Meaning.WORK_STARTED),
        Rule("attempt_resumed", idle(PENDING), guards.resumption_due, RUNNING,
            "The same attempt is handed out again, at no cost.", changes.resume_work),
        Rule("attempt_withheld", idle(PENDING), guards.attempt_withheld, BLOCKED,
            "A lowered limit leaves no room for the attempt that was due.", stops.no_attempt),
        Rule("wait_over", on(Trigger.WAITED, PENDING, *GATES), None, STAY,
            "The wait is over.", changes.close_action, means=ROUTINE),
    ),
    "Passing the gates": (
        Rule("step_mismatch", on(Trigger.PRODUCED, RUNNING, CALIBRATING), guards.for_another_stage,
            BLOCKED, "The result claims to be for another stage, so the run is aborted.",
            stops.step_mismatch, messages.halt_the_rest),
        Rule("output_invalid", on(Trigger.PRODUCED, RUNNING), guards.invalid, VERIFYING,
            "The output does not fit `returns`, which counts as a failed check.",
            changes.keep_output, messages.reject_invalid, means=ROUTINE | Meaning.OUTPUT),
        Rule("output_received", on(Trigger.PRODUCED, RUNNING), None, VERIFYING,
            "The work gave an output.", changes.keep_output, means=ROUTINE | Meaning.OUTPUT),
        Rule("no_checks", idle(VERIFYING), guards.checks_done, PACS,
            "No check is left to run on this output.", means=ROUTINE),
        Rule("checks_started", idle(VERIFYING), guards.may_hand_out, STAY,
            "The checks are handed out.", changes.start_checks, means=ROUTINE),
        Rule("checks_passed", CHECKED, guards.sound, PACS,
            "Every check passed.", means=ROUTINE),
        Rule("no_rater", idle(PACS), guards.rating_done, CALIBRATING,
            "No rater is left to run on this output.", means=ROUTINE),
        Rule("team_rated", idle(PACS), guards.is_team, CALIBRATING,
            "A team's rating is the lowest of its tasks', and is judged no further.",
            changes.keep_team_rating, means=ROUTINE),
        Rule("rater_started", idle(PACS), guards.may_hand_out, STAY,
            "The rater is handed out.", changes.start_rater, means=ROUTINE),
        Rule("green", RATED, guards.green, CALIBRATING,
            "The self-rating is GREEN.", means=Meaning.GREEN),
        Rule("yellow", RATED, guards.sound, CALIBRATING,
            "The self-rating is YELLOW: it passes with a caution.", means=Meaning.YELLOW),
        Rule("gate_added", idle(CALIBRATING), guards.earlier_gate_added, VERIFYING,
            "The workflow has gained a check or rater that this output has not met."),
        Rule("approval_after", idle(CALIBRATING), guards.needs_approval_after, ESCALATED,
            "Every gate passed, and the output needs an approval.",
            stops.approval("every gate passed, and the output waits for approval"),
            means=Meaning.GATES_PASSED),
        Rule("merge_queued", idle(CALIBRATING), merging.may_queue, STAY,
            "Every gate passed, and its files wait their turn to be brought in.",
            merging.join_queue, means=ROUTINE),
        Rule("passed", idle(CALIBRATING), guards.passed_in_full, DONE,
            "Every gate passed this output.", changes.pass_in_full),
        Rule("degraded", idle(CALIBRATING), guards.calibrated, DONE,
            "Every gate passed, but by way of a fallback, a stand-in or a short team.",
            changes.pass_degraded),
        Rule("stand_in_started", idle(CALIBRATING), guards.stand_in_due, STAY,
            "The fork or review broke twice, so its alternative has the last try.",
            changes.start_stand_in, logged_as="calibration_started", means=CALIBRATION),
        Rule("second_opinion_started", idle(CALIBRATING), guards.second_opinion_due, STAY,
            "The review has firmly rejected twice, so its second opinion is asked.",
            changes.start_second_opinion, logged_as="calibration_started", means=CALIBRATION),
        Rule("calibration_started", idle(CALIBRATING), guards.calibration_due, STAY,
            "The next fork or review is handed out.", changes.start_calibration, means=CALIBRATION),
        Rule("fork_received", on(Trigger.PRODUCED, CALIBRATING), None, STAY,
            "The fork's result is kept beside the output.", changes.keep_fork, means=ROUTINE),
        Rule("review_received", REVIEWED, guards.sound, STAY,
            "The verdict is kept. Rejections are weighed once every review has spoken.",
            means=ROUTINE | Meaning.REVIEWED),
    ),
    "Bringing files in": (
        Rule("merge_started", idle(CALIBRATING), merging.merge_due, STAY,
            "Its turn has come, and the merge is handed out.", merging.start_merge, means=ROUTINE),
        Rule("recheck_started", idle(CALIBRATING), merging.recheck_due, STAY,
            "Checks are handed out again, on the merged tree.", merging.start_recheck,
            means=ROUTINE),
        Rule("merge_stuck", MERGED + RECHECKED, merging.cannot_be_mended, ESCALATED,
            "The merge has failed, and no work may be done again unasked to mend it.",
            merging.give_up),
        Rule("merge_failed", MERGED + RECHECKED, merging.has_failed, STAY,
            "The merge conflicts or fails its checks, so it goes back to the work.",
            merging.leave_queue, merging.send_back),
        Rule("brought_in", MERGED, merging.is_in, DONE,
            "The branch has moved forward to its files.", merging.finish),
        Rule("merged", MERGED, None, STAY,
            "The branch had moved, and is merged in with no conflict.", merging.keep_merge),
        Rule("recheck_passed", RECHECKED, None, STAY,
            "The checks passed on the merged tree too.", merging.keep_recheck, means=ROUTINE),
        Rule("mending_within", on(Trigger.RESUME, CALIBRATING, DONE), None, PENDING,
            "Work within it is to mend a merge, so it goes on where it was.", merging.resume,
            means=ROUTINE),
    ),
    "Limits, services and progress": (
        Rule("limit_reached", idle(PENDING, *AT_WORK), guards.held_by_limit, BLOCKED,
            "A spending limit is reached, so nothing more is handed out.", stops.at_limit),
        Rule("cut_by_limit", WORK_FAILED + GATE_FAILED, guards.cut_by_limit, BLOCKED,
            "A spending limit was reached during the action.", stops.at_limit),
        Rule("out_of_patience", WORK_HELD + GATE_HELD, services.out_of_patience, ESCALATED,
            "The service has been down for longer than its patience.", services.give_up,
            means=Meaning.OUT_OF_PATIENCE),
        Rule("service_bypassed", WORK_HELD, services.is_bypassed, ESCALATED,
            "The service is known to be down, and a fallback can do without it.", services.bypass),
        Rule("service_awaited", WORK_HELD, services.held_up, PENDING,
            "The work waits for its service, at no cost.", services.resume_after_wait,
            means=Meaning.HELD_UP),
        Rule("gate_awaits_service", GATE_HELD, services.held_up, STAY,
            "The gate waits for its service, at no cost.", services.wait, means=Meaning.HELD_UP),
        Rule("progress_kept", WORK_FAILED, guards.got_further, PENDING,
            "The work got further than ever, so it goes on after a wait, at no cost.",
            changes.keep_progress),
    ),
    "A person's edit is rejected": (
        Rule("edit_rejected", CHECKED + RATED + REVIEWED, guards.edited, ESCALATED,
            "A gate rejects a person's edit, which is not written over unasked.",
            failing(Signal.DECISION_REQUIRED, USER, protected=True)),
    ),
    "A fallback fails": (
        Rule("fallback_stopped", OWN_FAILURE, guards.fallback_hit_protected_stop, ESCALATED,
            "The fallback met a protected stop.", failing()),
        Rule("fallback_retried", WORK_FAILED, guards.fallback_may_wait, PENDING,
            "Waiting may cure this, so the fallback is tried again after a wait.",
            changes.retry_fallback),
        Rule("fallback_redone", OWN_FAILURE, guards.fallback_has_attempts, PENDING,
            "The fallback is tried again, on an attempt that the outage did not spend.",
            changes.redo_fallback),
        Rule("fallback_blocked", OWN_FAILURE, guards.fallback_after_block, BLOCKED,
            "The fallback failed, so the stage is blocked as it was.", stops.as_first_stop),
        Rule("fallback_escalated", OWN_FAILURE, guards.fallback_after_escalation, ESCALATED,
            "The fallback failed, so the stage is escalated as it was.", stops.as_first_stop),
    ),
    "A gate rejects the output": (
        Rule("verdict_hopeless", CHECKED + REVIEWED, guards.never_retried, ESCALATED,
            "A verdict names a kind of failure that is never retried.", failing()),
        Rule("failures_roll_back", CHECKED, guards.failures_roll_back, PENDING,
            "The checks have failed more often than the stage's rollback allows.",
            changes.roll_back, messages.roll_back),
        Rule("score_rolls_back", RATED, guards.score_rolls_back, PENDING,
            "The self-rating is below what the stage's rollback allows.",
            changes.roll_back, messages.roll_back),
        Rule("expert_review", CHECKED, guards.expert_review_due, ESCALATED,
            "The checks have failed often enough to call in an expert.",
            failing(Signal.REVIEW_REQUIRED, USER, protected=True)),
        Rule("verify_budget_spent", CHECKED, guards.verify_budget_reached, BLOCKED,
            "The budget of failed verifications is spent.",
            failing(Signal.BUDGET_EXHAUSTED, TEAM_LEAD)),
        Rule("review_budget_spent", REVIEWED, guards.review_budget_reached, BLOCKED,
            "The budget of rejected review rounds is spent.", stops.review_budget),
        Rule("reviews_contradict", REVIEWED, guards.reviews_contradict, ESCALATED,
            "Two or more reviews firmly reject the same output.",
            failing(Signal.DESIGN_REVIEW_REQUIRED, TEAM_LEAD)),
        Rule("sent_back", CHECKED + REVIEWED, guards.is_team, PENDING,
            "The tasks that a gate rejected are sent back.", changes.revise, messages.send_back),
        Rule("yellow_revised", RATED, guards.revisable, PENDING,
            "The round's first YELLOW gets one revision.", changes.add_detail),
        Rule("revisions_spent", CHECKED + REVIEWED + SENT_BACK, guards.revised_enough, PENDING,
            "Three revisions have not met the objections, so the next approach follows.",
            changes.retry),
        Rule("revise", CHECKED + REVIEWED + SENT_BACK, guards.revisable, PENDING,
            "Every objection is marginal, so a revision will do.", changes.revise),
    ),
    "Deciding on a failure": (
        Rule("outcome_unknown", WORK_FAILED, guards.outcome_unknown, ESCALATED,
            "Work that must not be repeated may or may not have taken effect.",
            failing(Signal.OUTCOME_UNKNOWN, USER)),
        Rule("timeout_rolls_back", WORK_FAILED, guards.timeout_rolls_back, PENDING,
            "The work ran past its timeout, and the stage rolls back on that.",
            changes.roll_back, messages.roll_back),
        Rule("past_limit", ANY_FAILURE, guards.past_limit, ESCALATED,
            "This kind of failure is not retried, or has had its retries.", failing()),
        Rule("attempts_spent", ANY_FAILURE, guards.no_attempt_left, BLOCKED,
            "The round's attempts are spent.", failing(Signal.ATTEMPTS_EXHAUSTED, TEAM_LEAD)),
        Rule("not_repeatable", CHECKED + RATED + REVIEWED + SENT_BACK, guards.unrepeatable,
            ESCALATED, "The output was rejected, but the work must not be repeated unasked.",
            failing(Signal.DECISION_REQUIRED, USER)),
        Rule("retry_after_wait", ANY_FAILURE, guards.waits, PENDING,
            "Waiting may cure this, so the next attempt follows a wait.", changes.retry_after_wait),
        Rule("retry", ANY_FAILURE, None, PENDING,
            "The next attempt follows, with the recipe's approach and tactic.", changes.retry,
            means=ROUTINE),
    ),
    "A gate breaks": (
        Rule("gate_hopeless", GATE_FAILED, guards.never_retried, ESCALATED,
            "The gate broke in a way that is never retried.", failing(cause=Cause.BROKEN_GATE),
            means=Meaning.GATE_BROKE),
        Rule("gate_broken", GATE_FAILED, guards.is_last_try, ESCALATED,
            "The gate broke three times on this output.",
            failing(Signal.GATE_BROKEN, TEAM_LEAD, cause=Cause.BROKEN_GATE),
            means=Meaning.GATE_BROKE),
        Rule("gate_retry_after_wait", GATE_FAILED, guards.waits, STAY,
            "The gate broke, and is tried again after a wait. The work is kept.",
            changes.retry_gate_after_wait, means=Meaning.GATE_BROKE),
        Rule("gate_retry", GATE_FAILED, None, STAY,
            "The gate broke, and is tried again. The work is kept.", changes.retry_gate,
            means=Meaning.GATE_BROKE),
    ),
    "After giving up": (
        Rule("fall_back", idle(*STOPPED), guards.fallback_left, PENDING,
            "The stage gave up, and has a fallback left.", changes.fall_back),
        Rule("replaced", idle(*STOPPED), guards.alternative_open, DONE,
            "The stage gave up, and its alternative path runs in its place.", changes.replace,
            means=Meaning.REPLACED),
        Rule("deferral_held", idle(*STOPPED), settling.deferral_must_wait, PENDING,
            "The task gave up, and is deferred once its effects are undone.",
            settling.hold_deferral),
        Rule("deferred", idle(*STOPPED), guards.deferrable, DONE,
            "The task gave up, and the team can do without it.", changes.defer,
            means=Meaning.DEFERRED),
    ),
    "Teams": (
        Rule("task_escalated", idle(RUNNING), teams.task_escalated, ESCALATED,
            "The team disbands, and passes on a task's escalation.", teams.for_task()),
        Rule("task_at_limit", idle(RUNNING), teams.task_at_limit, BLOCKED,
            "The team disbands: a spending limit has stopped a task.", stops.at_limit),
        Rule("named_task_spent", idle(RUNNING), teams.named_task_spent, BLOCKED,
            "The team disbands: a task that the lead rejected has no attempt left.",
            teams.for_task(Signal.ATTEMPTS_EXHAUSTED, USER)),
        Rule("task_failed", idle(RUNNING), teams.task_failed, ESCALATED,
            "The team disbands: a task that it cannot do without is blocked.",
            teams.for_task(Signal.TASK_FAILED, ORCHESTRATOR)),
        Rule("all_deferred", idle(RUNNING), teams.all_deferred, ESCALATED,
            "The team disbands with every task deferred.", teams.nothing_done),
        Rule("team_disbanded", idle(RUNNING), teams.is_idle, VERIFYING,
            "The team disbands, and its outputs go to the lead's gates.", changes.keep_team_output,
            means=ROUTINE | Meaning.OUTPUT),
        Rule("stale_not_repeatable", NEED_CHANGED, teams.holds_unrepeatable_work, ESCALATED,
            "What the task was built on has changed, but it must not be repeated unasked.",
            teams.stale_need),
        Rule("need_changed", NEED_CHANGED, teams.holds_work, PENDING,
            "What the task was built on has changed, so it is revised at no cost.",
            changes.follow_need),
        Rule("task_answered", on(Trigger.TASK_ANSWERED, *STOPPED), None, PENDING,
            "A task has been answered, so the team starts a new round.", changes.start_over),
        Rule("halted", on(Trigger.HALT, PENDING, RUNNING, *GATES), None, BLOCKED,
            "The run was aborted while this was under way.", stops.halt),
    ),
    "Child workflows": (
        Rule("child_finished", idle(RUNNING), teams.child_finished, VERIFYING,
            "The child is done, and its outputs go to the gates.", changes.keep_child_output,
            means=ROUTINE | Meaning.OUTPUT),
        Rule("child_blocked", idle(RUNNING), teams.child_blocked, BLOCKED,
            "The child is blocked, and so this is.", teams.for_child),
        Rule("child_escalated", idle(RUNNING), teams.child_escalated, ESCALATED,
            "The child has escalated, and this passes that on.", teams.for_child),
        Rule("child_answered", on(Trigger.CHILD_ANSWERED, *STOPPED), None, PENDING,
            "The child has been answered, and is due to go on.", changes.resume_child,
            means=ROUTINE),
        Rule("child_retried", on(Trigger.RETRY, *STOPPED), teams.stopped_by_child, PENDING,
            "Retry, for all the items that stopped: it goes on to this one's child.",
            changes.resume_child, messages.retry_child),
    ),
    "Rolling back": (
        Rule("item_reopened", on(Trigger.ITEM_REOPENED, PENDING, *GATES, DONE, *STOPPED), None,
            PENDING, "A rollback reopens one of its items, and the others keep their outputs.",
            changes.reopen_for_item, means=Meaning.REOPENED),
        Rule("reopened", on(Trigger.REOPEN, *State), None, PENDING,
            "A rollback reopens this, on the approach that it last used.",
            changes.reopen, messages.same_to_tasks, means=Meaning.REOPENED),
        Rule("rerouted", on(Trigger.REROUTE, PENDING, DONE, *STOPPED), None, PENDING,
            "A rollback to the last gate reopens this, on its next approach.",
            changes.reroute, messages.same_to_tasks, means=Meaning.REOPENED),
        Rule("detour_held", on(Trigger.DETOUR, PENDING), guards.detour_needs_approval, STAY,
            "A rollback to the last gate chooses the alternative path, which must be approved.",
            changes.hold_detour, messages.brief_alternative),
        Rule("detoured", on(Trigger.DETOUR, PENDING), guards.has_alternative, DONE,
            "A rollback to the last gate takes the stage's alternative path.",
            changes.replace, messages.brief_alternative, means=Meaning.REPLACED),
        Rule("withdrawn", on(Trigger.WITHDRAW, *State), None, PENDING,
            "A rollback to an earlier stage withdraws this.",
            changes.withdraw, messages.same_to_tasks, means=Meaning.WITHDRAWN),
    ),
    "Interruptions": (
        Rule("mismatched", on(Trigger.MISMATCHED, PENDING, *AT_WORK), guards.is_current, ESCALATED,
            "The workflow has changed, and no longer fits the run.", stops.mismatch),
        Rule("wait_dropped", on(Trigger.MISMATCHED, PENDING, *GATES), guards.is_waiting, STAY,
            "The run is to rest, so this wait ends.", changes.close_action, means=ROUTINE),
        Rule("wait_interrupted", on(Trigger.INTERRUPTED, PENDING, *GATES), guards.is_waiting, STAY,
            "The wait was interrupted. What is left of it still stands.",
            means=Meaning.WAIT_INTERRUPTED),
        Rule("cut_short", on(Trigger.INTERRUPTED, RUNNING), guards.outcome_unknown, ESCALATED,
            "Work that must not be repeated was interrupted.", stops.cut_short),
        Rule("work_interrupted", STOPPED_SHORT, None, PENDING,
            "The work was interrupted, which spends nothing.", changes.suspend,
            means=Meaning.INTERRUPTED),
        Rule("gate_interrupted", on(Trigger.INTERRUPTED, PENDING, *GATES), None, STAY,
            "The gate was interrupted, which spends nothing.", changes.close_action,
            means=Meaning.INTERRUPTED),
        Rule("approval_asked", on(Trigger.ASKED, RUNNING), None, ESCALATED,
            "The work needs an approval to go on.", stops.work_asked),
        Rule("noted", on(Trigger.NOTED, PENDING, *AT_WORK), None, STAY,
            "A note from the handler is logged.", means=ROUTINE),
    ),
    "Answers": (
        Rule("work_goes_on", on(Trigger.RETRY, *STOPPED), guards.held_at_work, PENDING,
            "Retry, after a limit, a doubt or a mismatch: the work goes on where it was.",
            changes.go_on, messages.release),
        Rule("gates_go_on", on(Trigger.RETRY, *STOPPED), guards.held_at_gate, VERIFYING,
            "Retry, after a limit, a doubt or a mismatch: the gates go on where they were.",
            changes.go_on, messages.release),
        Rule("undo_asked_again", on(Trigger.RETRY, ESCALATED), guards.undo_gave_up, PENDING,
            "Retry: the undo gets new tries.", settling.retry_undo_as_told),
        Rule("undo_waived", on(Trigger.SKIP, ESCALATED), guards.undo_gave_up, PENDING,
            "Skip: the effect is left to the person, and the run goes on.", settling.finish_undo),
        Rule("asked_again", on(Trigger.RETRY, ESCALATED), guards.awaits_start, PENDING,
            "Retry, on a stage that waits to start: it asks again.", changes.ask_again),
        Rule("question_retried", on(Trigger.RETRY, ESCALATED), guards.question_broke, PENDING,
            "Retry: `when` or `each` gets three more tries.", changes.retry_question),
        Rule("checks_retried", on(Trigger.RETRY, ESCALATED), guards.checks_broke, VERIFYING,
            "Retry: the checks get three more tries on the same output.",
            changes.retry_gate_as_told),
        Rule("rater_retried", on(Trigger.RETRY, ESCALATED), guards.rater_broke, PACS,
            "Retry: the rater gets three more tries on the same output.",
            changes.retry_gate_as_told),
        Rule("calibration_retried", on(Trigger.RETRY, ESCALATED), guards.calibration_broke,
            CALIBRATING, "Retry: the fork or review gets three more tries on the same output.",
            changes.retry_gate_as_told),
        Rule("team_retried", on(Trigger.RETRY, *STOPPED), guards.is_team, PENDING,
            "Retry: a new round for the team, and for the tasks that stopped it.",
            changes.start_over, messages.retry_tasks),
        Rule("retried", on(Trigger.RETRY, *STOPPED, PENDING, DONE), None, PENDING,
            "Retry: a new round, with the answer's guidance.", changes.retry_as_told),
        Rule("start_approved", on(Trigger.APPROVE, ESCALATED), guards.awaits_start, PENDING,
            "Approved: the stage may start.", changes.approve_start),
        Rule("work_approved", on(Trigger.APPROVE, ESCALATED), guards.awaits_go_ahead, PENDING,
            "Approved: the work may go on from where it stood.", changes.approve_work),
        Rule("call_denied", on(Trigger.DENY, ESCALATED), None, PENDING,
            "Denied: the call raises, and the work goes on.", changes.deny_call),
        Rule("edit_received", on(Trigger.APPROVE, ESCALATED), guards.brings_edit, VERIFYING,
            "Approved after an edit: the edited output goes through the gates.",
            changes.keep_edit, means=Meaning.OUTPUT),
        Rule("output_approved", on(Trigger.APPROVE, ESCALATED), guards.awaits_finish, CALIBRATING,
            "Approved: the output that the gates passed may stand.", changes.approve_finish),
        Rule("acceptance_queued", on(Trigger.ACCEPT, *STOPPED, PENDING, DONE), merging.has_tree,
            CALIBRATING, "To be accepted, once its files are brought in.", merging.accept),
        Rule("acceptance_held", on(Trigger.ACCEPT, *STOPPED), settling.acceptance_must_wait,
            PENDING, "To be accepted, once its open effects are settled.",
            settling.hold_acceptance),
        Rule("accepted", on(Trigger.ACCEPT, *STOPPED, PENDING, DONE), None, DONE,
            "Accepted, over the gates.", changes.accept),
        Rule("skip_held", on(Trigger.SKIP, *STOPPED), settling.skip_must_wait, PENDING,
            "To be skipped, once its effects are undone.", settling.hold_skip),
        Rule("skipped", on(Trigger.SKIP, *STOPPED, PENDING, DONE), None, DONE,
            "Skipped, with no output.", changes.skip_as_told),
        Rule("abort_held", on(Trigger.ABORT, PENDING, *AT_WORK, *STOPPED),
            settling.abort_must_wait, PENDING, "To be aborted, once the run's effects are undone.",
            settling.hold_abort, messages.halt_the_rest),
        Rule("aborted", on(Trigger.ABORT, PENDING, RUNNING, *GATES, *STOPPED), None, BLOCKED,
            "Aborted, for good.", stops.abort, messages.halt_the_rest),
    ),
}
# fmt: on

RULES: dict[str, Rule] = {rule.name: rule for rules in SECTIONS.values() for rule in rules}
LOGGED = {rule.logged_as or rule.name for rule in RULES.values()}  # the names that a log can have


def meaning_of(rule: str) -> Meaning:
    """A rule of a later release means nothing that we know of."""
    return RULES[rule].means if rule in RULES else Meaning.NONE
