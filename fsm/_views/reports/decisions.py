"""The decision log: whatever happened in a run that a person would want explained.

Each entry has its event, its time, and a `reference` into the JSON report, which also fits
`state.yaml`. `_TITLES` lists the kinds of entry.
"""

from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from attrs import asdict

from ..._machine.address import Address
from ..._machine.failure import Failure
from ..._machine.inputs import Answered, Changed, Rating, RolledBack, Started, Told
from ..._machine.meaning import Meaning
from ..._machine.plan import Plan, every_stage
from ..._machine.policy import SCORE_GAP
from ..._machine.state import Run, Step, Stop, Unit
from ..._machine.vocabulary import Role, Signal
from ..history import Fired, History, reopens_stage
from ..records import AttemptRecord, FailureRecord, Past, ServiceWait
from ..transitions import Transition
from .wording import Data, duration, excerpt, explain, pointer, timestamp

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
_ON_RESUMING = "Nothing is spent, and the same action is handed out on resuming."

# A function stands for details that later events still change. `None` means that there is no entry.
Details = Data | Callable[[], Data | None] | None


class _Entry(NamedTuple):
    kind: str
    event: int
    at: float
    unit: Unit | None
    details: Details
    attempt: int | None = None


class DecisionLog:
    """A listener of a history, since some details are lost once the machine moves on."""

    def __init__(self) -> None:
        self._heard: list[_Entry] = []
        self._fired: dict[int, list[Fired]] = {}  # by event

    def __call__(self, past: Past, transition: Transition, step: Step) -> None:
        about = transition.event, transition.at, past.unit
        for kind, details in _decisions(past, transition, step):
            self._heard.append(_Entry(kind, *about, details, transition.attempt))
        fired = self._fired.setdefault(transition.event, [])
        if reopens_stage(transition) and not any(reopens_stage(t) for _, t in fired):
            failed = next((t for _, t in reversed(fired) if t.failure), None)
            details = partial(_rollback, past.unit, past.unit.feedback, failed, fired)
            self._heard.append(_Entry("rollback", *about, details))
        fired.append((past, transition))

    def entries(self, history: History) -> list[Data]:
        """As JSON data. Within an event, what came in is first, and an escalation last."""
        waits = (
            _Entry("service_wait", held.event, held.at, stage, _wait(wait))
            for held, stage, wait in history.waits.begun
        )
        stops = (
            _Entry("escalation", event.seq, event.at, unit, _escalation(stop))
            for event, unit, stop in history.stops
        )
        entries = *waits, *self._inputs(history.run), *self._heard, *stops
        return list(filter(None, map(_as_data, sorted(entries, key=attrgetter("event")))))

    def _inputs(self, run: Run) -> Iterator[_Entry]:
        notified: Data = {}  # one entry for each escalation, however often it is sent again
        for event in run.events:
            now = event.seq, event.at
            match received := event.input:
                case Started():
                    plan = received.plan
                case Changed():
                    yield _Entry("change", *now, None, _differences(plan, received.plan))
                    plan = received.plan
                case Answered():
                    (past, _), *_ = self._fired[event.seq]
                    yield _Entry("answer", *now, past.unit, _answer(run, event.seq, received))
                case Told(escalation):
                    if notified.get("escalation") != escalation:
                        notified = {"escalation": escalation, "channels": plan.channels}
                        yield _Entry("notification", *now, None, notified)
                    notified |= _notification(received, event.at, notified.get("rounds", 0) + 1)


def _as_data(entry: _Entry) -> Data | None:
    details = entry.details() if callable(entry.details) else entry.details
    if details is None:
        return None
    unit, reference = entry.unit, entry.unit and pointer(entry.unit)
    if entry.attempt and entry.kind in ("retry", "fallback", "rerun"):
        reference = f"{reference}.retry_history[{entry.attempt - 1}]"
    return {
        "kind": entry.kind,
        "event": entry.event,
        "timestamp": timestamp(entry.at),
        "stage": unit and str(unit.address.of_stage),
        "task": unit and unit.task,
        "attempt": entry.attempt,
        "reference": reference,
        "details": {key: value for key, value in details.items() if value or value == 0},
    }


def title(entry: Data) -> str:
    part = f": {Address(entry['stage'], entry['task'])}" if entry["stage"] else ""
    attempt = f", Attempt {entry['attempt']}" if entry["attempt"] else ""
    return _TITLES[entry["kind"]] + part + attempt


def shown(entry: Data) -> Data:
    """The details, less the guides' terms for whom an escalation is and for an approval."""
    details = entry["details"]
    is_approval = details.get("signal") == Signal.APPROVAL_REQUIRED
    hidden = ("to", "classification") if is_approval else ("to",)
    return {key: value for key, value in details.items() if key not in hidden}


def _decisions(past: Past, transition: Transition, step: Step) -> Iterator[tuple[str, Details]]:
    unit, means = past.unit, transition.means
    is_handed_out = past.work is not None and past.work.start is transition
    if is_handed_out and unit.revision:
        yield "revision", {key: getattr(unit, key) for key in ("revision", "tactic", "feedback")}
    elif is_handed_out and unit.attempt > 1:
        before, attempt = past.attempts[-2:]
        kind = "fallback" if attempt.impact else "retry" if attempt.cause else "rerun"
        yield kind, partial(_retry, attempt, transition.at - (before.end or transition).at)
    if step.changes.get("verdicts"):
        yield "score_gap", _score_gap(unit)
    if transition.failure and Meaning.GATE_BROKE in means:
        yield "broken_gate", partial(_broken_gate, past.failures[-1])
    if Meaning.YELLOW in means and unit.rating:
        yield "caution", _caution(unit.rating)
    if Meaning.DEFERRED in means:
        yield "deferred", _deferral(past.attempts[-1].ending)
    if Meaning.REPLACED in means:
        yield "alternative", {"replaced_by": ", ".join(s.name for s in unit.plan.alternative)}
    if Meaning.CALIBRATION_STARTED in means:
        yield "stand_in", _stand_in(unit)
    if Meaning.NOTED in means and unit.notes[-1][0] == "watchdog":
        finding = unit.notes[-1][1].items()
        yield "watchdog", {"classification" if key == "kind" else key: v for key, v in finding}
    if Meaning.INTERRUPTED in means:
        yield "interruption", {"decision": _ON_RESUMING}


def _caution(rating: Rating) -> Data:
    return {
        "self_rating": f"{rating.score} (F {rating.f}, C {rating.c}, L {rating.l})",
        "weak_dimension": rating.weakest,
        "decision": "Proceed with caution.",
    }


def _deferral(ending: Failure | Stop | None) -> Data:
    return {
        "classification": ending and ending.kind,
        "reason": ending and ending.reason,
        "decision": "The team goes on without this task's output.",
    }


def _stand_in(unit: Unit) -> Data | None:
    action, plan = unit.action, unit.plan
    if not action or not action.stand_in:
        return None
    gates = plan.forks if action.role is Role.FORK else plan.reviews
    gate = next(gate for gate in gates if gate.name == action.gate)
    return {
        str(action.role): gate.name,
        action.stand_in: getattr(gate, action.stand_in),
        "decision": "If it passes the output, the stage is degraded.",
    }


def _retry(attempt: AttemptRecord, waited: float) -> Data | None:
    if attempt.excused:
        return None
    work, cause, ending = attempt.work, attempt.cause, attempt.ending
    return {
        "classification": cause and cause.kind,
        "root_cause": cause and cause.reason,
        "waited": duration(waited) if waited > 0 else None,
        "approach": work.start.approach,
        "tactic": work.start.tactic,
        "impact": attempt.impact,
        "assignee": work.assignee,
        "feedback": None if cause and cause.reason == work.feedback else work.feedback,
        "execution_time": None if attempt.seconds is None else duration(attempt.seconds),
        "result": attempt.result,
        "pacs_score": attempt.score,
        "failure": ending and f"{ending.kind}: {ending.reason}",
    }


def _score_gap(unit: Unit) -> Details:
    verdict = unit.verdicts[-1]
    if unit.rating is None or verdict.score is None:
        return None
    gap = abs(unit.rating.score - verdict.score)
    scores = {"self_rating": unit.rating.score, "review_score": verdict.score, "gap": gap}
    return {"review": verdict.gate} | scores if gap >= SCORE_GAP else None


def _broken_gate(failed: FailureRecord) -> Data | None:
    """Not if it turned out to be the start of an outage."""
    if failed.wait:
        return None
    return {
        "gate": failed.detected_at,
        "classification": failed.failure.kind,
        "reason": failed.failure.reason,
        "decision": explain(failed.rule),
    }


def _rollback(target: Unit, feedback: str, failed: Transition | None, fired: list[Fired]) -> Data:
    stages = ((past.unit, t) for past, t in fired if past.unit.run is target.run and not t.task)
    received = target.run.root.events[fired[0][1].event - 1].input
    return {
        "from": failed and failed.stage,
        "trigger": explain(failed.rule) if failed else "A person asked for it.",
        "feedback": feedback,
        "withdrawn": [unit.stage for unit, t in stages if Meaning.WITHDRAWN in t.means],
        "by": received.by if isinstance(received, RolledBack) else None,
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


def _answer(run: Run, event: int, answer: Answered) -> Data:
    return {
        "choice": answer.choice,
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
