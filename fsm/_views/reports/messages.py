"""Messages to pass on: an escalation in its two forms, and what teammates and their lead say."""

import json
import shlex
from collections.abc import Iterator

from ..._machine.vocabulary import Kind, Tactic
from ..escalation import Escalation
from ..records import AttemptRecord, Entry, FailureRecord
from ..text import one_line
from ..transitions import explain
from ..view import Part, View
from . import markup, steps
from .wording import Data, duration, pointer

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


def escalation(run: View, location: str | None) -> Data | None:
    """Why the run has stopped: every field, and both forms of the message."""
    if not (stopped := run.escalation):
        return None
    part = run.at(stopped.address)
    fields = steps.escalation(stopped) | {
        "status": run.status,
        "place": str(part.address),
        "attempt_count": part.budget,
        "approaches_tried": [_tried(attempt) for attempt in part.history.attempts],
        "blocker": explain((part.stop or stopped).rule),
        "options": list(_options(stopped, location)),
        "reference": pointer(part),
    }
    return fields | {"messages": {"long": _long_form(fields), "short": run.short_message}}


def _approach(work: Entry) -> str:
    return f"Approach {work.approach}" + (f" ({TACTICS[work.tactic]})" if work.tactic else "")


def _tried(attempt: AttemptRecord) -> Data:
    return {
        "attempt": attempt.start.attempt,
        "approach": attempt.start.approach,
        "description": _approach(attempt.start),
        "result": attempt.result,
        "reason": attempt.ending and attempt.ending.reason,
    }


def _options(stopped: Escalation, store: str | None) -> Iterator[Data]:
    has_output = any(option.name == "accept" for option in stopped.options)
    for option in stopped.options:
        if option.name == "write" and has_output:
            continue
        words, flags = [stopped.run_id, option.choice], option.flags
        flags += ["--store", store] if store else []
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
    # Work outside a team has no lead to ask, and an approval is no failure to classify.
    needed = f", from the {fields['to'].replace('_', ' ')}" if options and fields["task"] else ""
    kind = [f"- Classification: {fields['kind']}"] * (fields["kind"] != Kind.APPROVAL_BLOCKED)
    paragraphs = [
        [f"## Escalation: {place} — {fields['signal']}"],
        [f"**Stage**: {place}"],
        [f"**Attempt Count**: {fields['attempt_count']}"],
        ["**Approaches Tried**:" if tried else "**Approaches Tried**: none", *tried],
        [
            "**Root Cause Analysis**:",
            *kind,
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


def team_messages(part: Part) -> list[Data]:
    """For each failure of a task's work, its report, and the reply if it was handed out again."""
    stage, task = str(part.address.of_stage), part.address.task
    if task is None or part.is_item:
        return []
    return [
        {
            "stage": stage,
            "task": task,
            "event": failed.entry.event,
            "teammate": failed.work.assignee,
            "report": _failure_report(task, failed),
            "reply": failed.next_work and _reply(task, failed, failed.next_work),
        }
        for failed in part.history.failures
        if not (failed.gate_broke or failed.wait)
    ]


def _failure_report(task: str, failed: FailureRecord) -> str:
    failure, event = failed.failure, failed.entry.event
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


def _reply(task: str, failed: FailureRecord, work: Entry) -> str:
    revision = f", revision {work.revision}" if work.revision else ""
    deadline = f"within {duration(work.timeout)}" if work.timeout else "with no deadline"
    criteria = ", ".join(work.definition.checks) or "the task declares no checks"
    lines = [
        f"Task: {task} — Attempt {work.attempt}{revision}",
        f"Feedback: {work.feedback or failed.failure.reason}",
        f"Approach: {_approach(work).removeprefix('Approach ')}",
        f"Execution: {f'by {work.assignee}, ' if work.assignee else ''}{deadline}",
        f"Success Criteria: {criteria}",
    ]
    return "\n".join(map(one_line, lines))
