"""The decision log: whatever happened in a run that a person would want explained.

Each entry has its event, its time, and a `reference` into the JSON report, which also fits
`state.yaml`. `TITLES` lists the kinds of entry.
"""

from collections.abc import Callable
from typing import Any

from attrs import asdict

from ..._machine import queries
from ..._machine.inputs import Answered, Changed, RolledBack, Started, Told
from ..._machine.meaning import Meaning
from ..._machine.plan import Plan, every_stage
from ..._machine.policy import SCORE_GAP
from ..._machine.state import Event, Run, Step, Unit
from ..._machine.vocabulary import Choice, Role
from ..text import where
from .records import AttemptRecord, Decision, FailureRecord, Move, UnitRecord, WaitRecord
from .wording import duration, excerpt, explain, pointer, timestamp

Details = dict[str, Any]

TITLES = {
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


def _caution(record: UnitRecord) -> Details | None:
    rating = record.unit.rating
    assert rating
    return {
        "self_rating": f"{rating.score} (F {rating.f}, C {rating.c}, L {rating.l})",
        "weak_dimension": rating.weakest,
        "decision": "Proceed with caution.",
    }


def _deferral(record: UnitRecord) -> Details | None:
    ending = record.attempts[-1].ending
    return {
        "classification": ending and ending.kind,
        "reason": ending and ending.reason,
        "decision": "The team goes on without this task's output.",
    }


def _alternative(record: UnitRecord) -> Details | None:
    return {"replaced_by": ", ".join(stage.name for stage in record.unit.plan.alternative)}


def _stand_in(record: UnitRecord) -> Details | None:
    action, plan = record.unit.action, record.unit.plan
    if not action or not action.stand_in:
        return None
    gates = plan.forks if action.role is Role.FORK else plan.reviews
    gate = next(gate for gate in gates if gate.name == action.gate)
    return {
        str(action.role): gate.name,
        action.stand_in: getattr(gate, action.stand_in),
        "decision": "If it passes the output, the stage is degraded.",
    }


def _finding(record: UnitRecord) -> Details | None:
    topic, note = record.unit.notes[-1]
    if topic != "watchdog":
        return None
    return {"classification" if key == "kind" else key: value for key, value in note.items()}


def _interruption(record: UnitRecord) -> Details | None:
    return {"decision": "Nothing is spent, and the same action is handed out on resuming."}


# The kind of entry, and what gives its details, or None if there is nothing to say.
BY_MEANING: dict[Meaning, tuple[str, Callable[[UnitRecord], Details | None]]] = {
    Meaning.YELLOW: ("caution", _caution),
    Meaning.DEFERRED: ("deferred", _deferral),
    Meaning.REPLACED: ("alternative", _alternative),
    Meaning.CALIBRATION_STARTED: ("stand_in", _stand_in),
    Meaning.NOTED: ("watchdog", _finding),
    Meaning.INTERRUPTED: ("interruption", _interruption),
}


class DecisionLog:
    """Hears of each step, and then of the event that the steps were part of."""

    def __init__(self) -> None:
        self._entries: list[Decision] = []
        self._told: Details = {}  # of the latest notification
        self._plan: Plan
        self._escalation: str | None = None
        # Of the event under way.
        self._pending: list[Decision] = []
        self._failed: Move | None = None
        self._rollback: Details | None = None
        self._rolled_back: Run | None = None  # the workflow, which may be a child

    @property
    def entries(self) -> list[Decision]:
        """Less those about failures that turned out to be the start of an outage."""
        return [
            entry
            for entry in self._entries
            if not (entry.story and entry.story.excused)
            and not (entry.failed and entry.failed.wait)
        ]

    def add_wait(self, move: Move, wait: WaitRecord | None) -> None:
        if wait:
            *_, outermost = queries.lineage(move.unit)
            entry = Decision("service_wait", move.event, move.at, outermost.team, {}, wait=wait)
            self._entries.append(entry)

    def follow_step(self, record: UnitRecord, move: Move, step: Step, *, handed_out: bool) -> None:
        unit = record.unit
        if handed_out:
            self._follow_handout(record, move)
        if step.changes.get("verdicts"):
            self._add("score_gap", move, _score_gap(unit))
        if move.failure:
            self._failed = move
        if move.failure and Meaning.GATE_BROKE in move.means:
            failed = record.failures[-1]
            about = move.event, move.at, unit, _broken_gate(failed), move.attempt
            self._pending.append(Decision("broken_gate", *about, failed=failed))
        for meaning in BY_MEANING.keys() & move.means:
            kind, describe = BY_MEANING[meaning]
            self._add(kind, move, describe(record))
        if unit.task is None:
            self._follow_rollback(record, move)

    def follow_event(self, run: Run, event: Event, record_of: Callable[[Unit], UnitRecord]) -> None:
        received, now = event.input, (event.seq, event.at)
        match received:
            case Started():
                self._plan = received.plan
            case Changed():
                details = _differences(self._plan, received.plan)
                self._entries.append(Decision("change", *now, None, details))
                self._plan = received.plan
            case Answered():
                unit = run.unit_of(event.steps[0])
                self._entries.append(Decision("answer", *now, unit, _answer(run, received)))
            case RolledBack() if self._rollback:
                self._rollback["by"] = received.by
            case Told():
                self._follow_telling(run, event, received)
        self._entries += self._pending
        self._pending, self._failed, self._rollback = [], None, None

        aborting = isinstance(received, Answered) and received.choice is Choice.ABORT
        stage = run.current
        if stage and stage.stop and stage.stop.id != self._escalation and not aborting:
            self._escalation = stage.stop.id
            record_of(stage).escalations += 1
            speaker = queries.speaker(stage)
            self._entries.append(Decision("escalation", *now, speaker, _escalation(stage)))

    def _follow_telling(self, run: Run, event: Event, told: Told) -> None:
        """One entry for each escalation, however often it is sent again."""
        if self._told.get("escalation") != told.escalation:
            self._told = {"escalation": told.escalation, "channels": run.plan.channels, "rounds": 0}
            self._entries.append(Decision("notification", event.seq, event.at, None, self._told))
        failed = ", ".join(str(channel + 1) for channel in told.failed)
        self._told["rounds"] += 1
        self._told["latest"] = timestamp(event.at)
        self._told["result"] = f"not yet told: channel {failed}" if failed else "all were told"

    def _add(
        self, kind: str, move: Move, details: Details | None, attempt: AttemptRecord | None = None
    ) -> None:
        if details is not None:
            now = move.event, move.at
            self._pending.append(Decision(kind, *now, move.unit, details, move.attempt, attempt))

    def _follow_handout(self, record: UnitRecord, move: Move) -> None:
        unit, attempt = record.unit, record.attempts[-1]
        if unit.revision:
            details = {"revision": unit.revision, "tactic": unit.tactic, "feedback": unit.feedback}
            self._add("revision", move, details)
        elif unit.attempt > 1:
            kind = "fallback" if attempt.impact else "retry" if attempt.cause else "rerun"
            waited = move.at - (record.attempts[-2].ended or move.at)
            self._add(kind, move, {"waited": duration(waited) if waited > 0 else None}, attempt)

    def _follow_rollback(self, record: UnitRecord, move: Move) -> None:
        if Meaning.REOPENED in move.means and self._rollback is None:
            record.rollbacks += 1
            self._rolled_back = move.unit.run
            failed = self._failed
            self._rollback = {
                "from": failed and failed.unit.place,
                "trigger": explain(failed.rule) if failed else "A person asked for it.",
                "feedback": record.unit.feedback,
                "withdrawn": [],
            }
            entry = Decision("rollback", move.event, move.at, move.unit, self._rollback)
            self._pending.append(entry)
        elif (
            Meaning.WITHDRAWN in move.means
            and self._rollback
            and move.unit.run is self._rolled_back
        ):
            self._rollback["withdrawn"].append(move.unit.stage)


def _score_gap(unit: Unit) -> Details | None:
    verdict = unit.verdicts[-1]
    if unit.rating is None or verdict.score is None:
        return None
    gap = abs(unit.rating.score - verdict.score)
    scores = {"self_rating": unit.rating.score, "review_score": verdict.score, "gap": gap}
    return {"review": verdict.gate} | scores if gap >= SCORE_GAP else None


def _broken_gate(failed: FailureRecord) -> Details:
    return {
        "gate": failed.place,
        "classification": failed.failure.kind,
        "reason": failed.failure.reason,
        "decision": explain(failed.rule),
    }


def _answer(run: Run, answer: Answered) -> Details:
    return {
        "choice": answer.choice,
        "by": answer.by,
        "note": answer.note,
        "inputs_given": list(answer.inputs or ()),
        "output": excerpt(run, run.version) if answer.has_value else None,
        "assignee": answer.assignee,
        "dropped_need": answer.drop_need,
    }


def _escalation(stage: Unit) -> Details:
    stop = stage.stop
    assert stop
    return {
        "id": stop.id,
        "signal": stop.signal,
        "to": stop.to,
        "classification": stop.kind,
        "reason": stop.reason,
        "decision": explain(stop.rule),
        "evidence": stop.evidence,
    }


def _differences(before: Plan, after: Plan) -> Details:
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


def as_data(decision: Decision) -> dict[str, Any]:
    """An entry as JSON data, without the details that are empty."""
    unit, details = decision.unit, decision.details
    reference = unit and pointer(unit)
    if attempt := decision.story:
        reference = f"{reference}.retry_history[{attempt.start.attempt - 1}]"
        details = _story(attempt, details)
    if decision.wait:
        details = _wait(decision.wait)
    return {
        "kind": decision.kind,
        "event": decision.event,
        "timestamp": timestamp(decision.at),
        "stage": unit and unit.place,
        "task": unit and unit.task,
        "attempt": decision.attempt,
        "reference": reference,
        "details": {key: value for key, value in details.items() if value or value == 0},
    }


def _wait(wait: WaitRecord) -> Details:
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


def title(entry: dict[str, Any]) -> str:
    place = f": {where(entry['stage'], entry['task'])}" if entry["stage"] else ""
    attempt = f", Attempt {entry['attempt']}" if entry["attempt"] else ""
    return TITLES[entry["kind"]] + place + attempt


def _story(attempt: AttemptRecord, known: Details) -> Details:
    work, cause, ending = attempt.start, attempt.cause, attempt.ending
    return {
        "classification": cause and cause.kind,
        "root_cause": cause and cause.reason,
        "waited": known["waited"],
        "approach": work.approach,
        "tactic": work.tactic,
        "impact": attempt.impact,
        "assignee": work.assignee,
        "feedback": None if cause and cause.reason == work.feedback else work.feedback,
        "execution_time": None if attempt.ended is None else duration(attempt.ended - work.at),
        "result": attempt.result,
        "pacs_score": attempt.score,
        "failure": ending and f"{ending.kind}: {ending.reason}",
    }
