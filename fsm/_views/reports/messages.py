"""Messages to pass on: an escalation in its two forms, and what teammates and their lead say."""

import json
import shlex
from collections.abc import Iterator

from ..._machine import queries
from ..._machine.vocabulary import Tactic
from ..escalation import Escalation, escalation_of
from ..history import History
from ..records import AttemptRecord, FailureRecord, Past, Work
from ..recovery import five_lines
from ..text import one_line
from ..transitions import Transition
from . import markup, state
from .wording import Data, duration, explain, pointer

TACTICS = {
    Tactic.EXTEND_TIMEOUT: "try again with a longer timeout",
    Tactic.ALTERNATIVE_INVOCATION: "make the call in another way",
    Tactic.CONSTRAIN: "take the feedback as a constraint",
    Tactic.RESTRUCTURE: "build the output anew",
    Tactic.SCRUTINIZE: "scrutinize the weak dimension",
    Tactic.RECONCILE: "reconcile the conflicting feedback",
    Tactic.REANCHOR: "check the facts again first",
    Tactic.REVISE: "revise the output",
    Tactic.ADD_DETAIL: "add detail in the weak dimension",
    Tactic.ADJUST_CONTEXT: "take the gate's error into account",
    Tactic.FALLBACK: "use the fallback",
    Tactic.ENHANCE: "improve on the work that was rolled back",
    Tactic.GUIDED: "follow the answer's guidance",
}


def escalation(history: History) -> Data | None:
    """Why the run has stopped: every field, and both forms of the message."""
    run = history.run
    if not (stopped := escalation_of(run)):
        return None
    past = history[unit := run.at(stopped.address)]
    limit = queries.max_attempts(unit, unit.run.plan.policy)
    in_all = f" in this round, {unit.attempt} in all" if unit.attempt != unit.spent else ""
    fields = state.escalation(stopped) | {
        "status": run.status,
        "place": str(stopped.address),
        "attempt_count": f"{unit.spent}/{limit}{in_all}",
        "approaches_tried": [_tried(attempt) for attempt in past.attempts],
        "blocker": explain(unit.stop.rule if unit.stop else stopped.rule),
        "options": list(_options(stopped)),
        "reference": pointer(unit),
    }
    forms = {"long": _long_form(fields), "short": five_lines(stopped, history)}
    return fields | {"messages": forms}


def _approach(work: Transition) -> str:
    return f"Approach {work.approach}" + (f" ({TACTICS[work.tactic]})" if work.tactic else "")


def _tried(attempt: AttemptRecord) -> Data:
    return {
        "attempt": attempt.start.attempt,
        "approach": attempt.start.approach,
        "description": _approach(attempt.start),
        "result": attempt.result,
        "reason": attempt.ending and attempt.ending.reason,
    }


def _options(stopped: Escalation) -> Iterator[Data]:
    has_output = any(option.name == "accept" for option in stopped.options)
    for option in stopped.options:
        if option.name == "write" and has_output:
            continue
        words, flags = [stopped.run_id, option.choice], option.flags
        call = [*flags, "--", *words] if stopped.run_id.startswith("-") else [*words, *flags]
        command = shlex.join(["fsm", "resolve", *call])
        yield {"choice": option.choice, "meaning": option.meaning, "command": command}


def _long_form(fields: Data) -> str:
    place = markup.text(fields["place"])
    tried = [
        f"{tried['attempt']}. {markup.text(tried['description'])} → {tried['result']}"
        + (f" ({markup.text(tried['reason'])})" if tried["reason"] else "")
        for tried in fields["approaches_tried"]
    ]
    options = [
        f"- Option {number}: {markup.text(option['meaning'])}: {markup.code(option['command'])}"
        for number, option in enumerate(fields["options"], 1)
    ]
    needed = f", from the {fields['to'].replace('_', ' ')}" if options else ""
    paragraphs = [
        [f"## Escalation: {place} — {fields['signal']}"],
        [f"**Stage**: {place}"],
        [f"**Attempt Count**: {fields['attempt_count']}"],
        ["**Approaches Tried**:" if tried else "**Approaches Tried**: none", *tried],
        [
            "**Root Cause Analysis**:",
            f"- Classification: {fields['kind']}",
            f"- Diagnosis: {markup.text(fields['reason'])}",
            f"- Blocker: {markup.text(fields['blocker'])}",
        ],
        [f"**Request**{needed}: {fields['request']}", *options],
        [f"**Evidence**: {markup.code(fields['reference'])} in the JSON, and the decision log"],
    ]
    if fields["evidence"]:
        readings = json.dumps(fields["evidence"], indent=2, ensure_ascii=False)
        paragraphs.append([markup.block(readings, "json")])
    return "\n\n".join(map("\n".join, paragraphs))


def team_messages(past: Past) -> list[Data]:
    """For each failure of a task's work, its report, and the reply if it was handed out again."""
    stage, task = str(past.unit.address.of_stage), past.unit.task
    if task is None or past.unit.is_item:
        return []
    return [
        {
            "stage": stage,
            "task": task,
            "event": failed.transition.event,
            "teammate": failed.work.assignee,
            "report": _failure_report(task, failed),
            "reply": failed.next_work and _reply(task, failed, failed.next_work),
        }
        for failed in past.failures
        if not (failed.gate_broke or failed.wait)
    ]


def _failure_report(task: str, failed: FailureRecord) -> str:
    failure, event = failed.failure, failed.transition.event
    lines = [
        f"Task: {task}",
        f"Status: FAILED ({failed.detected_at})",
        f"Reason: {failure.reason}",
        f"Evidence: event {event} of the log, classified {failure.kind} by {failure.rule}",
        f"Attempt: {failed.work.budget}",
        "",
        "Request: Guidance for next attempt",
    ]
    return "\n".join(map(one_line, lines))


def _reply(task: str, failed: FailureRecord, work: Work) -> str:
    revision = f", revision {work.start.revision}" if work.start.revision else ""
    deadline = f"within {duration(work.timeout)}" if work.timeout else "with no deadline"
    criteria = ", ".join(work.criteria) or "the task declares no checks"
    lines = [
        f"Task: {task} — Attempt {work.start.attempt}{revision}",
        f"Feedback: {work.feedback or failed.failure.reason}",
        f"Approach: {_approach(work.start).removeprefix('Approach ')}",
        f"Execution: {f'by {work.assignee}, ' if work.assignee else ''}{deadline}",
        f"Success Criteria: {criteria}",
    ]
    return "\n".join(map(one_line, lines))
