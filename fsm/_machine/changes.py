"""What a rule changes in its unit, beside the state. These functions mutate nothing."""

from hashlib import sha256

from .._limits import MAX_REASON
from . import effects, queries
from .inputs import Checked, Failed, Rated, Rating, Reviewed
from .policy import OUTSIDE_KINDS, TRANSIENT_KINDS, backoff, recipe_for
from .spending import time_left
from .state import Changes, Due, OpenAction, Settlement, Unit
from .turn import Turn
from .vocabulary import Choice, Kind, Outcome, Role, Settled, Signal, State, Tactic

GATE_AFRESH: Changes = {"gate_errors": 0, "gate_waits": 0, "gate_feedback": "", "held": None}
_UNJUDGED: Changes = GATE_AFRESH | {
    "checked": (),
    "rating": None,
    "forks": {},
    "verdicts": (),
    "stood_in": False,
    "may_finish": False,
    "edited": False,
    "merge": None,
}
OPEN: Changes = {"outcome": None, "stop": None}
_NEW_BUDGETS: Changes = {
    "spent": 0,
    "kinds": {},
    "verify_failures": 0,
    "review_failures": 0,
    "rejections": {},
    "yellow_revised": False,
    "extended": False,
    "fallbacks_used": (),
    "first_stop": None,
    "first_output": None,
    "first_feedback": "",
    "fallback_failures": 0,
    "fallback_retries": 0,
    "reassigned": None,
    "undo_failures": 0,
    "held": None,
}


def nothing(turn: Turn) -> Changes:
    return {}


# --- Handing out


def issue(turn: Turn, role: Role, gate: str | None = None, stand_in: str | None = None) -> Changes:
    return {"action": OpenAction(f"a{turn.run.issued + 1}", role, gate, stand_in)}


def wait(turn: Turn, failures: int) -> Changes:
    run, unit = turn.run, turn.unit
    seconds = max(backoff(turn.policy, failures), turn.fault.retry_after or 0)
    seed = repr((run.run_id, str(unit.address.of_stage), unit.task, unit.attempt)).encode()
    jitter = int.from_bytes(sha256(seed).digest()[:4]) / 2**32 / 10
    until = run.updated + seconds * (1 + jitter)
    if (left := time_left(run)) is not None and not queries.is_undo_or_lookup(unit):
        until = min(until, run.updated + left + 0.001)
    return {"action": OpenAction(f"a{run.issued + 1}", Role.WAIT, until=until)}


def _count_attempt(turn: Turn) -> Changes:
    return {"attempt": turn.unit.attempt + 1, "revision": 0, "held": None}


def start_attempt(turn: Turn) -> Changes:
    spending = {"spent": turn.unit.spent + 1, "used_index": turn.unit.approach_index}
    return _count_attempt(turn) | spending | issue(turn, Role.WORK)


def start_fallback(turn: Turn) -> Changes:
    return _count_attempt(turn) | issue(turn, Role.WORK)


def start_revision(turn: Turn) -> Changes:
    return {"revision": turn.unit.revision + 1} | issue(turn, Role.WORK)


def resume_work(turn: Turn) -> Changes:
    return issue(turn, Role.WORK)


def form_team(turn: Turn) -> Changes:
    if turn.unit.due is Due.RESUME:
        return {}
    if turn.unit.due is Due.REVISION:
        return {"revision": turn.unit.revision + 1}
    return _count_attempt(turn) | {"spent": 1}


def ask_when(turn: Turn) -> Changes:
    return issue(turn, Role.WHEN)


def ask_each(turn: Turn) -> Changes:
    return issue(turn, Role.EACH)


def start_child(turn: Turn) -> Changes:
    spending = {"spent": turn.unit.spent + 1} if turn.unit.due is Due.ATTEMPT else {}
    return form_team(turn) | spending


def start_checks(turn: Turn) -> Changes:
    return issue(turn, Role.CHECK)


def start_rater(turn: Turn) -> Changes:
    return issue(turn, Role.RATE)


def start_calibration(turn: Turn, stand_in: str | None = None) -> Changes:
    due = queries.next_gate(turn.unit)
    assert due
    role, gate = due
    return issue(turn, role, gate.name, stand_in)


def start_stand_in(turn: Turn) -> Changes:
    return start_calibration(turn, "alternative")


def start_second_opinion(turn: Turn) -> Changes:
    return start_calibration(turn, "second_opinion")


# --- Keeping results


def close_action(turn: Turn) -> Changes:
    return {"action": None}


def keep_output(turn: Turn) -> Changes:
    return _UNJUDGED | {"output": turn.run.version}


def keep_edit(turn: Turn) -> Changes:
    """The person has approved their own text, so only the gates are left."""
    return keep_output(turn) | {"edited": True} | approve_finish(turn)


def restore_first_output(turn: Turn) -> Changes:
    """The stage rests as it first gave up, so `accept` and `retry` get that output again."""
    unit = turn.unit
    if unit.first_output is None:
        return {}
    feedback = {"feedback": unit.first_feedback}
    if unit.output == unit.first_output:
        return feedback
    return _UNJUDGED | feedback | {"output": unit.first_output}


def keep_team_output(turn: Turn) -> Changes:
    outputs = {name: task.output for name, task in turn.unit.tasks.items()}
    return _UNJUDGED | {"output": list(outputs.values()) if turn.unit.plan.each else outputs}


def keep_child_output(turn: Turn) -> Changes:
    assert turn.unit.child
    outputs = {name: output for name, (_, output) in turn.unit.child.outputs.items()}
    return _UNJUDGED | {"output": outputs}


def keep_wanted(turn: Turn) -> Changes:
    return GATE_AFRESH | {"wanted": True}


def keep_items(turn: Turn) -> Changes:
    return GATE_AFRESH | {"items": turn.run.version}


def keep_team_rating(turn: Turn) -> Changes:
    ratings = [task.rating for task in queries.passed_tasks(turn.unit) if task.rating]
    if not ratings:
        return {}
    lowest = (min(getattr(rating, dimension) for rating in ratings) for dimension in "fcl")
    return {"rating": Rating(*lowest)}


def _gate_answered(turn: Turn) -> Changes:
    action = turn.unit.action
    stood_in = turn.unit.stood_in or bool(action and action.stand_in)
    return GATE_AFRESH | {"action": None, "stood_in": stood_in} | keep_feedback(turn)


def _named(turn: Turn) -> Changes:
    return {"named": tuple(dict.fromkeys(task for v in turn.rejections for task in v.tasks))}


def keep_fork(turn: Turn) -> Changes:
    assert turn.unit.action
    forks = turn.unit.forks | {turn.unit.action.gate: turn.run.version}
    return _gate_answered(turn) | {"forks": forks}


def keep_checks(turn: Turn) -> Changes:
    if turn.failure:
        failures = turn.unit.verify_failures + 1
        return _gate_answered(turn) | _named(turn) | {"verify_failures": failures}
    assert isinstance(turn.input, Checked)
    return _gate_answered(turn) | {"checked": tuple(v.gate for v in turn.input.verdicts)}


def keep_rating(turn: Turn) -> Changes:
    assert isinstance(turn.input, Rated)
    return _gate_answered(turn) | {"rating": turn.input.rating}


def keep_review(turn: Turn) -> Changes:
    assert isinstance(turn.input, Reviewed)
    unit = turn.unit
    changes = _gate_answered(turn) | {"verdicts": (*unit.verdicts, turn.input.verdict)}
    if turn.failure:
        firm = {
            v.gate: unit.rejections.get(v.gate, 0) + 1 for v in turn.rejections if not v.marginal
        }
        changes |= _named(turn)
        changes |= {
            "review_failures": unit.review_failures + 1,
            "rejections": unit.rejections | firm,
        }
    return changes


def keep_feedback(turn: Turn) -> Changes:
    """A transient failure must not erase what the reviewer said."""
    if turn.failure is None or turn.failure.kind in TRANSIENT_KINDS:
        return {}
    return {"feedback": turn.failure.reason}


def keep_failure(turn: Turn) -> Changes:
    gate_broke = turn.unit.state is not State.RUNNING
    at_limit = isinstance(turn.input, Failed) and turn.input.at_limit  # no fault of the work
    return {"action": None} | ({} if gate_broke or at_limit or turn.holdup else keep_feedback(turn))


def reopen_task(turn: Turn) -> Changes:
    return OPEN | keep_feedback(turn)


# --- Trying again


def _new_edition(turn: Turn) -> Changes:
    """The next execution is other work than the last: new idempotency key, no old approval."""
    answers: Changes = {"approved": None, "approved_calls": {}, "denied_calls": {}}
    return answers | {"edition": turn.unit.edition + 1, "waits": ()}


def retry(turn: Turn) -> Changes:
    unit, recipe, kind = turn.unit, turn.recipe, turn.fault.kind
    failures = unit.kinds.get(kind, 0) + 1
    tactic = recipe.tactics[min(failures, len(recipe.tactics)) - 1] if recipe.tactics else None
    same_work = kind in TRANSIENT_KINDS and not recipe.next_approach and not unit.fallback
    afresh = owe_undos(turn) if recipe.next_approach or unit.fallback else {}
    return (
        ({} if same_work else _new_edition(turn))
        | afresh
        | {
            "due": Due.ATTEMPT,
            "kinds": unit.kinds | {kind: failures},
            "approach_index": unit.used_index + recipe.next_approach,
            "fallback": None,
            "tactic": tactic,
            "extended": unit.extended or tactic is Tactic.EXTEND_TIMEOUT,
        }
    )


def retry_after_wait(turn: Turn) -> Changes:
    return retry(turn) | wait(turn, turn.unit.kinds.get(turn.fault.kind, 0) + 1)


def revise(turn: Turn) -> Changes:
    return _new_edition(turn) | {"due": Due.REVISION, "tactic": Tactic.REVISE}


def add_detail(turn: Turn) -> Changes:
    return revise(turn) | {"tactic": Tactic.ADD_DETAIL, "yellow_revised": True}


def follow_need(turn: Turn) -> Changes:
    return OPEN | revise(turn) | {"feedback": turn.feedback}


def suspend(turn: Turn) -> Changes:
    return {"action": None, "due": Due.RESUME}


def retry_gate(turn: Turn) -> Changes:
    return {"gate_errors": turn.unit.gate_errors + 1, "gate_feedback": turn.fault.reason}


def retry_gate_after_wait(turn: Turn) -> Changes:
    waits = turn.unit.gate_waits + 1
    return retry_gate(turn) | {"gate_waits": waits} | wait(turn, waits)


def fall_back(turn: Turn) -> Changes:
    unit, fallback = turn.unit, queries.next_fallback(turn.unit)
    assert fallback
    changes = _new_edition(turn) | owe_undos(turn)
    if not unit.first_stop and unit.output is not None:
        changes |= {"first_output": unit.output, "first_feedback": unit.feedback}
    return changes | {
        "stop": None,
        "fallback_failures": 0,
        "first_stop": unit.first_stop or unit.stop,
        "due": Due.FALLBACK,
        "fallback": fallback.name,
        "taken_over": queries.way_of(unit) if _keeps_its_files(unit) else "",
        "fallbacks_used": (*unit.fallbacks_used, fallback.name),
        "tactic": Tactic.FALLBACK,
    }


def _keeps_its_files(unit: Unit) -> bool:
    """Work that its service has cut off is not to blame. Work that ran too long may be."""
    assert unit.stop
    was_too_long = bool(unit.history) and unit.history[-1].rule == "timeout"
    is_cut_off = unit.stop.kind in {*TRANSIENT_KINDS, Kind.RESOURCE} and not was_too_long
    return unit.run.root.plan.workspace and is_cut_off


def retry_fallback(turn: Turn) -> Changes:
    failures = turn.unit.fallback_failures + 1
    return {"due": Due.FALLBACK, "fallback_failures": failures} | wait(turn, failures)


def redo_fallback(turn: Turn) -> Changes:
    afresh = owe_undos(turn) if turn.recipe.next_approach else {}
    counted = {"due": Due.FALLBACK, "fallback_retries": turn.unit.fallback_retries + 1}
    return _new_edition(turn) | afresh | counted


# --- Steps, effects and spending


def owe_undos(turn: Turn) -> Changes:
    made = effects.effects_in([turn.unit]) if turn.run.effects else ()
    matters = (e.begun.undoable or e.result is None or e.how is Settled.FOUND for e in made)
    return {"owes": turn.run.version} if any(matters) else {}


def cover_doubts(turn: Turn) -> Changes:
    """An escalation shows every open effect, so an answer to one covers those of its work."""
    unit = turn.unit
    is_shown = unit.stop is not None or unit.task is not None
    stages = turn.run.stages.values() if turn.answer.choice is Choice.ABORT else [unit]
    has_any = turn.run.effects and (effects.asked_about(unit) or any(effects.open_in(stages)))
    return {"covers": turn.run.version} if is_shown and has_any else {}


def keep_progress(turn: Turn) -> Changes:
    """Any wait for a service is over, so the next one begins with short gaps again."""
    return {"due": Due.RESUME} | ({"held": None} if turn.unit.held else {}) | wait(turn, 1)


def go_on(turn: Turn) -> Changes:
    """Only a `retry` that was meant for this very unit says anything of its effect."""
    effect = effects.asked_about(turn.unit)
    if effect and turn.sender is None:
        result = turn.run.version if turn.answer.has_value else None
        return {"stop": None, "settled": Settlement(effect.begun.call, result)}
    return {"stop": None}


# --- Finishing


def pass_in_full(turn: Turn) -> Changes:
    return {"outcome": Outcome.PASSED}


def pass_degraded(turn: Turn) -> Changes:
    return {"outcome": Outcome.DEGRADED}


def _finish_empty(turn: Turn, outcome: Outcome) -> Changes:
    return _UNJUDGED | owe_undos(turn) | {"outcome": outcome, "stop": None, "output": None}


def skip(turn: Turn) -> Changes:
    return _finish_empty(turn, Outcome.SKIPPED)


def skip_as_told(turn: Turn) -> Changes:
    return skip(turn) | cover_doubts(turn)


def pass_over(turn: Turn) -> Changes:
    return skip(turn) | {"wanted": False}


def defer(turn: Turn) -> Changes:
    return _finish_empty(turn, Outcome.DEFERRED)


def replace(turn: Turn) -> Changes:
    return _finish_empty(turn, Outcome.REPLACED)


def accept(turn: Turn) -> Changes:
    given = keep_output(turn) if turn.answer.has_value else {}
    return given | cover_doubts(turn) | finish_acceptance(turn)


def finish_acceptance(turn: Turn) -> Changes:
    return {"outcome": Outcome.ACCEPTED, "stop": None}


# --- New rounds


def _new_round(turn: Turn) -> Changes:
    return OPEN | _NEW_BUDGETS | {"round": turn.unit.round + 1}


def start_over(turn: Turn) -> Changes:
    return _new_round(turn) | {"due": Due.ATTEMPT, "fallback": None, "waits": ()}


def _guidance(turn: Turn) -> str:
    """The feedback after a `retry`: the objections that still stand, then the person's note."""
    are_met = not turn.feedback and queries.passed_every_gate(turn.unit)
    standing = "" if are_met else turn.feedback or turn.unit.feedback
    return "\n".join(filter(None, [standing[-MAX_REASON:], turn.answer.note]))  # notes pile up


def ask_again(turn: Turn) -> Changes:
    return _new_round(turn) | {"feedback": _guidance(turn)}


def retry_as_told(turn: Turn) -> Changes:
    unit, answer, stop = turn.unit, turn.answer, turn.unit.stop
    told = bool(answer.note or answer.inputs or answer.drop_need)
    moves_on = bool(stop and not told and recipe_for(turn.policy, stop.kind).next_approach)
    # What came before a wait has been seen by others, so it stands unless it may be at fault.
    blameless = OUTSIDE_KINDS if unit.has_calls and unit.calls.woken else TRANSIENT_KINDS
    same_work = stop is not None and (
        stop.signal is Signal.OUTCOME_UNKNOWN
        or (stop.kind in blameless and not (told or moves_on or unit.fallback))
    )
    return (
        start_over(turn)
        | ({} if same_work else _new_edition(turn))
        | (owe_undos(turn) if moves_on or unit.fallback else {})
        | {
            "approach_index": unit.used_index + moves_on,
            "tactic": Tactic.GUIDED,
            "feedback": _guidance(turn),
            "reassigned": answer.assignee,
            "dropped": (*unit.dropped, answer.drop_need) if answer.drop_need else unit.dropped,
        }
    )


def retry_gate_as_told(turn: Turn) -> Changes:
    return ask_again(turn) | GATE_AFRESH | {"spent": 1, "reassigned": turn.answer.assignee}


def retry_question(turn: Turn) -> Changes:
    return GATE_AFRESH | {"stop": None}


def resume_child(turn: Turn) -> Changes:
    afresh = _new_edition(turn) | owe_undos(turn) if turn.unit.fallback else {}
    return afresh | {"stop": None, "due": Due.RESUME, "fallback": None, "first_stop": None}


def approve_start(turn: Turn) -> Changes:
    return {"stop": None, "may_start": True}


def approve_work(turn: Turn) -> Changes:
    return {"stop": None, "due": Due.RESUME}


def deny_call(turn: Turn) -> Changes:
    unit = turn.unit
    approved = {call: data for call, data in unit.approved_calls.items() if call != unit.asking}
    denied = unit.denied_calls | {unit.asking: turn.answer.note}
    return approve_work(turn) | {"approved_calls": approved, "denied_calls": denied}


def approve_finish(turn: Turn) -> Changes:
    return {"stop": None, "may_finish": True}


def roll_back(turn: Turn) -> Changes:
    return {"rolled_back": True}


def hold_detour(turn: Turn) -> Changes:
    return {"due": Due.DETOUR}


def _take_back(turn: Turn) -> Changes:
    withdrawn = {"action": None, "output": None, "may_start": False, "named": (), "dropped": ()}
    withdrawn |= {"wanted": None, "items": None}
    return start_over(turn) | _new_edition(turn) | _UNJUDGED | withdrawn | owe_undos(turn)


def reopen(turn: Turn) -> Changes:
    briefing = {"tactic": Tactic.ENHANCE, "feedback": turn.feedback}
    return _take_back(turn) | briefing | {"approach_index": turn.unit.used_index}


def reopen_for_item(turn: Turn) -> Changes:
    return start_over(turn) | _UNJUDGED | {"action": None, "output": None}


def reroute(turn: Turn) -> Changes:
    return reopen(turn) | {"approach_index": turn.unit.used_index + 1}


def withdraw(turn: Turn) -> Changes:
    return _take_back(turn) | {"approach_index": 0, "used_index": 0, "tactic": None, "feedback": ""}
