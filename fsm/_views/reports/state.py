"""The parts of `state.yaml` as JSON data. The other reports are built from the same parts.

In a step, `retry_history` has every attempt, the first too. Its `status` is `RUNNING`, `WAITING`
for a service, `PASS`, `FAIL`, `GIVEN_BACK` at the start of an outage, or `STOPPED` with no verdict.
`state_snapshots` names the event at which each attempt began: the log up to there is the snapshot.
`outputs` has the output that was kept, under its attempt or `accepted`.
"""

from attrs import asdict

from ..._machine import queries
from ..._machine.activity import summary_of
from ..._machine.state import Run, Unit
from ..._machine.vocabulary import Activity, State
from ..batches import batch_of, not_taken
from ..data import as_json
from ..escalation import Escalation, escalation_of
from ..records import AttemptRecord, FailureRecord, Past, Result
from .wording import Data, excerpt, shortened_item, timestamp

_ENDS = 25  # calls that are shown from each end of an attempt
_VERIFICATION = {True: "PASS", False: "FAIL", None: None}


def heading(run: Run) -> Data:
    stopped = escalation_of(run)
    return (
        {
            "run_id": run.run_id,
            "workflow": run.plan.name,
            "status": run.status,
            "current_step": run.current and run.current.stage,
            "started": timestamp(run.started),
            "updated": timestamp(run.updated),
            "event": run.version,
            "escalation": stopped and escalation(stopped),
        }
        | _activity(run)
        | _spending(run)
    )


def _activity(run: Run) -> Data:
    """Never `working`, since the log cannot tell that from `orphaned`."""
    summary = summary_of(run)
    if summary.activity in (None, Activity.WORKING):
        return {}
    more = {"waits_for": summary.service, "wakes_at": timestamp(summary.wakes_at)}
    return {"activity": summary.activity} | {key: value for key, value in more.items() if value}


def _spending(payer: Run | Unit) -> Data:
    return {"cost": payer.cost, "tokens": payer.tokens} if payer.cost or payer.tokens else {}


def escalation(stopped: Escalation) -> Data:
    fields: Data = as_json(stopped)
    del fields["run_id"], fields["history"], fields["output"]  # these stand elsewhere in the file
    return fields | {"choices": list(stopped.choices), "request": stopped.request}


def step(past: Past) -> Data:
    """A stage, task or item, without its parts."""
    unit, run = past.unit, past.unit.run
    kept = unit.output if unit.state is State.DONE else None
    data: Data = _particulars(unit) | {
        "completion_status": unit.state,
        "outcome": unit.outcome,
        "completion_timestamp": timestamp(past.finished),
        "attempt_count": unit.attempt,
        "pacs_score": queries.pacs_score(unit),
        "failures": [_failure(failed) for failed in past.failures],
        "retry_history": [
            _attempt(run, attempt, kept=attempt.output == kept) for attempt in past.attempts
        ],
        "state_snapshots": [
            {"attempt": start.attempt, "event": start.event, "timestamp": timestamp(start.at)}
            for start in (attempt.start for attempt in past.attempts)
        ],
        "outputs": {},
    }
    data |= _spending(unit)
    if unit.plan.uses:
        data["uses"] = unit.plan.uses.name
    if kept is not None:
        own = past.attempts and past.attempts[-1].output == kept
        data["outputs"] = {f"attempt-{unit.attempt}" if own else "accepted": excerpt(run, kept)}
    if unit.forks:
        data["forks"] = {name: excerpt(run, result) for name, result in unit.forks.items()}
    return data


def _particulars(unit: Unit) -> Data:
    if unit.is_item:
        return {"item": shortened_item(queries.item_of(unit)) if unit.team.items else None}
    if unit.task:
        return {"task_id": unit.task, "teammate": unit.assignee}
    if not_taken(unit):
        return {"taken": False}
    if batch := batch_of(unit):
        names = "total", "done", "failed", "waiting", "remaining"
        return {"item_counts": {name: getattr(batch, name) for name in names}}
    return {}


def parts_key(unit: Unit) -> str:
    """Where a step keeps its parts. Tasks are a list; the others go by name or index."""
    return "steps" if unit.child else "items" if unit.plan.each else "tasks"


def _failure(failed: FailureRecord) -> Data:
    work = failed.work.start
    data: Data = {
        "attempt": work.attempt,
        "revision": work.revision,
        "timestamp": timestamp(failed.transition.at),
        "event": failed.transition.event,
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


def _shortened(calls: list[str]) -> list[str]:
    """`fsm log` has them all. The file is written often, so it must not grow with them."""
    if len(calls) <= 2 * _ENDS + 1:
        return calls[:]
    return [*calls[:_ENDS], f"... and {len(calls) - 2 * _ENDS:,} more", *calls[-_ENDS:]]


def _attempt(run: Run, attempt: AttemptRecord, *, kept: bool) -> Data:
    work, ended = attempt.start, attempt.end and timestamp(attempt.end.at)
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
        "round": attempt.round if attempt.round > 1 else None,
        "tactic": work.tactic,
        "feedback": attempt.work.feedback or None,
        "teammate": attempt.work.assignee,
        "impact": attempt.impact,
        "revisions": attempt.revisions or None,
        "calls": _shortened(attempt.calls) or None,
        "self_rating": attempt.rating and {k.upper(): v for k, v in asdict(attempt.rating).items()},
        "review_scores": {v.gate: v.score for v in attempt.verdicts if v.score is not None} or None,
        "failure_reason": attempt.ending and attempt.ending.reason,
        "completion_timestamp": ended if attempt.result is Result.PASS else None,
        "output_event": attempt.output if isinstance(attempt.output, int) else None,
        "output": None if kept else excerpt(run, attempt.output),
    }
    return always | {key: value for key, value in if_any.items() if value is not None}
