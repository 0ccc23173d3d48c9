"""The parts of `state.yaml` as JSON data. The other reports are built from the same parts.

In a step, `retry_history` has every attempt, the first too. Its `status` is `RUNNING`, `WAITING`
for something, `PASS`, `FAIL`, `GIVEN_BACK` at the start of an outage, or `STOPPED` with no verdict.
`state_snapshots` names the event at which each attempt began: the log up to there is the snapshot.
`outputs` has the output that was kept, under its attempt or `accepted`.
"""

from attrs import asdict

from ..._machine.vocabulary import Activity, State
from ..data import as_json
from ..escalation import Escalation
from ..records import AttemptRecord, FailureRecord, Result
from ..state import waits_for
from ..view import Part, View
from .wording import Data, excerpt, masked_data, timestamp

_LONGEST_ITEM = 200
_VERIFICATION = {True: "PASS", False: "FAIL", None: None}


def heading(run: View) -> Data:
    """Its `activity` is never `working`, since the log cannot tell that from `orphaned`."""
    summary = run.summary
    always = {
        "run_id": run.run_id,
        "workflow": run.workflow,
        "status": run.status,
        "current_step": summary.stage,
        "started": timestamp(run.started),
        "updated": timestamp(run.updated),
        "event": run.version,
        "escalation": run.escalation and escalation(run.escalation),
    }
    if_any = {
        "activity": None if summary.activity is Activity.WORKING else summary.activity,
        "waits_for": summary.service or waits_for(summary),
        "wakes_at": summary.activity and timestamp(summary.wakes_at),
        "unpriced": run.unpriced,
    }
    return always | _given(if_any) | _spending(run)


def _given(fields: Data) -> Data:
    return {key: value for key, value in fields.items() if value is not None}


def _spending(payer: View | Part) -> Data:
    return {"cost": payer.cost, "tokens": payer.tokens} if payer.cost or payer.tokens else {}


def escalation(stopped: Escalation) -> Data:
    fields: Data = as_json(stopped)
    del fields["run_id"], fields["history"], fields["output"]  # these stand elsewhere in the file
    return fields | {"choices": list(stopped.choices), "request": stopped.request}


def step(part: Part) -> Data:
    """A stage, task or item, without its parts."""
    past, run = part.history, part.view
    kept = part.output_event if part.state is State.DONE else None
    is_own = past.attempts and past.attempts[-1].output == kept
    whose = f"attempt-{part.attempts}" if is_own else "accepted"
    always = {
        "completion_status": part.state,
        "outcome": part.outcome,
        "completion_timestamp": timestamp(past.finished),
        "attempt_count": part.attempts,
        "pacs_score": part.score,
        "failures": [_failure(failed) for failed in past.failures],
        "retry_history": [_attempt(run, each, kept=each.output == kept) for each in past.attempts],
        "state_snapshots": [
            {"attempt": start.attempt, "event": start.event, "timestamp": timestamp(start.at)}
            for start in (attempt.start for attempt in past.attempts)
        ],
        "outputs": {} if kept is None else {whose: excerpt(run, kept)},
    }
    if_any = {
        "uses": part.definition.uses and part.definition.uses.name,
        "forks": {name: excerpt(run, result) for name, result in part.fork_events.items()} or None,
    }
    return _particulars(part) | always | _spending(part) | _given(if_any)


def _particulars(part: Part) -> Data:
    if part.is_item:
        return {"item": masked_data(part.item, _LONGEST_ITEM)}
    if part.address.task:
        return {"task_id": part.name, "teammate": part.assignee}
    if part.not_taken:
        return {"taken": False}
    if batch := part.batch:
        counts = {name: batch.counts[name] for name in ("done", "failed", "waiting", "remaining")}
        return {"item_counts": {"total": batch.total} | counts | +batch.counts}
    return {}


def parts_key(part: Part) -> str:
    """Where a step keeps its parts. Tasks are a list; the others go by name or index."""
    return "steps" if part.child else "items" if part.definition.each else "tasks"


def _failure(failed: FailureRecord) -> Data:
    work = failed.work
    data: Data = {
        "attempt": work.attempt,
        "revision": work.revision,
        "timestamp": timestamp(failed.entry.at),
        "event": failed.entry.event,
        "classification": failed.failure.kind,
        "root_cause": failed.failure.reason,
        "approach_used": work.approach,
        "detected_at": failed.detected_at,
        "gate_broke": failed.gate_broke,
        "classified_by": failed.failure.rule,
        "decided_by": failed.rule,
    }
    if failed.wait:
        data |= {"service": failed.wait.service, "tries": failed.tries}
    return data | ({"traceback": failed.failure.traceback} if failed.failure.traceback else {})


def _attempt(run: View, attempt: AttemptRecord, *, kept: bool) -> Data:
    work, ended = attempt.start, attempt.end and timestamp(attempt.end.at)
    rating, verdicts = (
        (attempt.judged.rating, attempt.judged.verdicts) if attempt.judged else (None, ())
    )
    always = {
        "attempt": work.attempt,
        "approach": work.approach,
        "status": attempt.result,
        "timestamp_start": timestamp(work.at),
        "timestamp_end": ended,
        "verification_status": _VERIFICATION[attempt.verified],
        "pacs_score": attempt.score,
    }
    if_any = {
        "round": work.round if work.round > 1 else None,
        "tactic": work.tactic,
        "feedback": masked_data(work.feedback) or None,
        "teammate": work.assignee,
        "impact": work.impact,
        "revisions": len(attempt.revisions) or None,
        "self_rating": rating and {k.upper(): v for k, v in asdict(rating).items()},
        "review_scores": {v.gate: v.score for v in verdicts if v.score is not None} or None,
        "failure_reason": attempt.ending and attempt.ending.reason,
        "completion_timestamp": ended if attempt.result is Result.PASS else None,
        "output_event": attempt.output if isinstance(attempt.output, int) else None,
        "output": None if kept else excerpt(run, attempt.output),
    }
    return always | _given(if_any)
