"""The decision log: whatever happened in a run that a person would want explained.

Each entry has its event, its time, and a `reference` into the JSON report, which also fits
`state.yaml`. `_TITLES` lists the kinds of entry.
"""

from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter

from attrs import asdict

from ..._machine.address import Address
from ..._machine.failure import Failure
from ..._machine.inputs import Answered, Changed, Noted, Started, Told
from ..._machine.meaning import Meaning
from ..._machine.plan import Plan, every_stage
from ..._machine.policy import SCORE_GAP
from ..._machine.state import Stop
from ..._machine.vocabulary import Kind, Role
from ..records import AttemptRecord, Entry, FailureRecord, PartHistory, Rollback, ServiceWait
from ..transitions import explain
from ..view import Part, View
from .wording import Data, duration, excerpt, masked_data, pointer, timestamp

_TITLES = {
    "retry": "Retry Decision",
    "fallback": "Fallback",
    "rerun": "Run Again",
    "revision": "Revision",
    "caution": "YELLOW Caution",
    "score_gap": "Score Gap",
    "stand_in": "Stand-in",
    "broken_gate": "Broken Gate",
    "alternative": "Alternative Path",
    "deferred": "Deferred Task",
    "rollback": "Rollback",
    "service_wait": "Wait for a Service",
    "interruption": "Interruption",
    "watchdog": "Watchdog Finding",
    "escalation": "Escalation",
    "notification": "Notification",
    "answer": "Answer",
    "change": "Workflow Change",
}
_OF_AN_ATTEMPT = "retry", "fallback", "rerun"
_OF_NO_ATTEMPT = "rollback", "service_wait", "escalation", "answer"
_ORDER = {"service_wait": -2, "answer": -1, "change": -1, "escalation": 1}  # within an event


def decisions(run: View) -> list[Data]:
    found = [(0, _data(*about)) for about in _of_the_run(run)]
    words = {given.event: given.words for given in run.answers}
    for part in run.ever:
        past = part.history
        for kind, entry, details in *_of_a_part(past), *_of_inputs(run, past, words):
            attempt = None if kind in _OF_NO_ATTEMPT else entry.attempt
            found.append((entry.number, _data(kind, entry.event, entry.at, details, part, attempt)))
    found.sort(key=lambda pair: (pair[1]["event"], _ORDER.get(pair[1]["kind"], 0), pair[0]))
    return [data for _, data in found]


def _data(
    kind: str,
    event: int,
    at: float,
    details: Data,
    part: Part | None = None,
    attempt: int | None = None,
) -> Data:
    within = f".retry_history[{attempt - 1}]" if attempt and kind in _OF_AN_ATTEMPT else ""
    return {
        "kind": kind,
        "event": event,
        "timestamp": timestamp(at),
        "stage": part and str(part.address.of_stage),
        "task": part and part.address.task,
        "attempt": attempt,
        "reference": part and pointer(part) + within,
        "details": {
            key: masked_data(value) for key, value in details.items() if value or value == 0
        },
    }


def title(entry: Data) -> str:
    part = f": {Address(entry['stage'], entry['task'])}" if entry["stage"] else ""
    attempt = f", Attempt {entry['attempt']}" if entry["attempt"] else ""
    return _TITLES[entry["kind"]] + part + attempt


def shown(entry: Data) -> Data:
    """The details, less the guides' terms for whom an escalation is and for an approval."""
    details = entry["details"].items()
    return {key: v for key, v in details if key != "to" and v != Kind.APPROVAL_BLOCKED}


def _of_the_run(run: View) -> list[tuple[str, int, float, Data]]:
    found = []
    notified: Data = {}  # one entry for each escalation, however often it is sent again
    for event in run.events:
        match received := event.input:
            case Started():
                plan = received.plan
            case Changed():
                found.append(("change", event.seq, event.at, _differences(plan, received.plan)))
                plan = received.plan
            case Told(escalation):
                if notified.get("escalation") != escalation:
                    notified = {"escalation": escalation, "channels": plan.channels}
                    found.append(("notification", event.seq, event.at, notified))
                notified |= _notification(received, event.at, notified.get("rounds", 0) + 1)
    return found


def _of_a_part(past: PartHistory) -> Iterator[tuple[str, Entry, Data]]:
    for before, attempt in pairwise(past.attempts):
        if not attempt.excused:
            kind = "fallback" if attempt.start.impact else "retry" if attempt.cause else "rerun"
            yield kind, attempt.start, _retry(before, attempt)
    for work in (work for attempt in past.attempts for work in attempt.revisions):
        yield "revision", work, {k: getattr(work, k) for k in ("revision", "tactic", "feedback")}
    yield from (("broken_gate", f.entry, _broken_gate(f)) for f in past.failures if f.gate_broke)
    yield from ((kind, e, details) for e in past.entries for kind, details in _remarks(past, e))
    yield from (("rollback", each.reopened, _rollback(each)) for each in past.rollbacks)
    yield from (("service_wait", wait.start, _wait(wait)) for wait in past.waits)
    yield from (("escalation", entry, _escalation(stop)) for entry, stop in past.stops)


def _of_inputs(
    run: View, past: PartHistory, words: dict[int, str]
) -> Iterator[tuple[str, Entry, Data]]:
    """`words` are those of each answer, by its event."""
    for entry in filter(attrgetter("is_first"), past.entries):
        match said := run.events[entry.event - 1].input:
            case Answered():
                yield "answer", entry, _answer(run, entry.event, said, words[entry.event])
            case Noted(topic="watchdog", data=finding):
                named = {"classification" if k == "kind" else k: v for k, v in finding.items()}
                yield "watchdog", entry, named


def _remarks(past: PartHistory, entry: Entry) -> Iterator[tuple[str, Data]]:
    """On one transition."""
    means, rating, action, definition = entry.means, entry.rating, entry.action, entry.definition
    if Meaning.REVIEWED in means and rating and (verdict := entry.verdicts[-1]).score is not None:
        scores = {"self_rating": rating.score, "review_score": verdict.score}
        if (gap := abs(rating.score - verdict.score)) >= SCORE_GAP:
            yield "score_gap", {"review": verdict.gate, **scores, "gap": gap}
    if Meaning.YELLOW in means and rating:
        rated = f"{rating.score} (F {rating.f}, C {rating.c}, L {rating.l})"
        decision = "Proceed with caution."
        yield (
            "caution",
            {"self_rating": rated, "weak_dimension": rating.weakest, "decision": decision},
        )
    if Meaning.REPLACED in means:
        yield "alternative", {"replaced_by": ", ".join(s.name for s in definition.alternative)}
    if Meaning.CALIBRATION_STARTED in means and action and action.stand_in:
        gates = definition.forks if action.role is Role.FORK else definition.reviews
        gate = next(gate for gate in gates if gate.name == action.gate)
        who = {str(action.role): gate.name, action.stand_in: getattr(gate, action.stand_in)}
        yield "stand_in", who | {"decision": "If it passes the output, the stage is degraded."}
    if Meaning.DEFERRED in means:
        endings = (a.ending for a in reversed(past.attempts) if a.start.number < entry.number)
        yield "deferred", _deferral(next(endings, None))
    if Meaning.INTERRUPTED in means:
        decision = "Nothing is spent, and the same action is handed out on resuming."
        yield "interruption", {"decision": decision}


def _retry(before: AttemptRecord, attempt: AttemptRecord) -> Data:
    work, cause, ending = attempt.start, attempt.cause, attempt.ending
    is_approval = ending and ending.kind is Kind.APPROVAL_BLOCKED
    waited = work.at - (before.end or work).at
    return {
        "classification": cause and cause.kind,
        "root_cause": cause and cause.reason,
        "waited": duration(waited) if waited > 0 else None,
        "approach": work.approach,
        "tactic": work.tactic,
        "impact": work.impact,
        "assignee": work.assignee,
        "feedback": None if cause and cause.reason == work.feedback else work.feedback,
        "execution_time": None if attempt.seconds is None else duration(attempt.seconds),
        "result": attempt.result,
        "pacs_score": attempt.score,
        "failure": f"{ending.kind}: {ending.reason}" if ending and not is_approval else None,
    }


def _deferral(cause: Failure | Stop | None) -> Data:
    return {
        "classification": cause and cause.kind,
        "reason": cause and cause.reason,
        "decision": "The team goes on without this task's output.",
    }


def _broken_gate(failed: FailureRecord) -> Data:
    return {
        "gate": failed.detected_at,
        "classification": failed.failure.kind,
        "reason": failed.failure.reason,
        "decision": explain(failed.rule),
    }


def _rollback(rollback: Rollback) -> Data:
    failed = rollback.failed
    return {
        "from": failed and failed.stage,
        "trigger": failed.reason if failed else "A person asked for it.",
        "feedback": rollback.reopened.feedback,
        "withdrawn": [entry.address.stage for entry in rollback.withdrawn],
        "by": rollback.reopened.by,
    }


def _wait(wait: ServiceWait) -> Data:
    ending = "its patience ran out" if wait.ran_out else "the wait is over"
    return {
        "service": wait.service,
        "cause": "it was failing" if wait.failing else "its limits",
        "reason": wait.reason,
        "since": timestamp(wait.since),
        "waited": duration(wait.until - wait.since),
        "failed_tries": wait.tries or None,
        "parts_held_up": len(wait.held) if len(wait.held) > 1 else None,
        "attempts_given_back": wait.given_back or None,
        "result": "still waiting" if wait.waiting else ending,
    }


def _answer(run: View, event: int, answer: Answered, words: str) -> Data:
    return {
        "choice": answer.choice,
        "meaning": None if words == f"answered {answer.choice}" else words,
        "by": answer.by,
        "note": answer.note,
        "inputs_given": list(answer.inputs or ()),
        "output": excerpt(run, event) if answer.has_value else None,
        "assignee": answer.assignee,
        "dropped_need": answer.drop_need,
    }


def _notification(told: Told, at: float, rounds: int) -> Data:
    failed = ", ".join(str(channel + 1) for channel in told.failed)
    result = f"not yet told: channel {failed}" if failed else "all were told"
    return {"rounds": rounds, "latest": timestamp(at), "result": result}


def _escalation(stop: Stop) -> Data:
    return {
        "id": stop.id,
        "signal": stop.signal,
        "to": stop.to,
        "classification": stop.kind,
        "reason": stop.reason,
        "decision": explain(stop.rule),
        "evidence": stop.evidence,
    }


def _differences(before: Plan, after: Plan) -> Data:
    old, new = ({s.name: s for s in every_stage(plan.stages)} for plan in (before, after))
    old_policy, new_policy = asdict(before.policy), asdict(after.policy)
    reordered = [name for name in old if name in new] != [name for name in new if name in old]
    return {
        "renamed_to": after.name if after.name != before.name else None,
        "moved_to": after.source if after.source != before.source else None,
        "stages_added": [name for name in new if name not in old],
        "stages_removed": [name for name in old if name not in new],
        "stages_changed": [name for name in new if name in old and old[name] != new[name]],
        "new_order": list(new) if reordered else None,
        "policy": {key: value for key, value in new_policy.items() if value != old_policy[key]},
    }
