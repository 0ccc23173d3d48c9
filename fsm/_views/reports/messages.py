"""Messages to pass on: an escalation in its two forms, and what teammates and their lead say."""

import json
import shlex
from typing import Any

from ..._machine import queries
from ..._machine.state import Run
from ..._machine.vocabulary import Choice, Tactic
from ..answers import addressee, answer_options
from ..recovery import five_lines
from ..state import Escalation, escalation_of
from ..text import one_line, where
from . import markup, state
from .history import History
from .records import AttemptRecord, FailureRecord, UnitRecord, WorkRecord
from .wording import duration, explain, pointer

_OPTIONS = {
    Choice.APPROVE: "Approve, and let the run go on",
    Choice.RETRY: "Fix the cause or add a --note, and try again with new budgets",
    Choice.ACCEPT: "Accept the last output, or give one with --output",
    Choice.SKIP: "Go on without this output",
    Choice.ABORT: "End the run for good",
}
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


def escalation(history: History) -> dict[str, Any] | None:
    """Why the run rests: every field, and both forms of the message."""
    run = history.run
    stopped, fields = escalation_of(run), state.escalation(run)
    if not stopped or not fields:
        return None
    record = history.of(queries.speaker(run.stages[stopped.stage]))
    unit = record.unit
    limit = queries.max_attempts(unit, unit.run.plan.policy)
    in_all = f" in this round, {unit.attempt} in all" if unit.attempt != unit.spent else ""
    fields |= {
        "status": run.status,
        "place": where(unit.place, unit.task),
        "attempt_count": f"{unit.spent}/{limit}{in_all}",
        "approaches_tried": [_tried(attempt) for attempt in record.attempts],
        "blocker": explain(unit.stop.rule if unit.stop else stopped.rule),
        "options": [_option(run, stopped, choice) for choice in stopped.choices],
        "reference": pointer(unit),
    }
    attempts = ((a.start.attempt, a.start.approach, a.result) for a in record.attempts)
    forms = {"long": _long_form(fields), "short": five_lines(run, attempts)}
    return fields | {"messages": forms}


def _approach(work: WorkRecord) -> str:
    return f"Approach {work.approach}" + (f" ({TACTICS[work.tactic]})" if work.tactic else "")


def _tried(attempt: AttemptRecord) -> dict[str, Any]:
    return {
        "attempt": attempt.start.attempt,
        "approach": attempt.start.approach,
        "description": _approach(attempt.start),
        "result": attempt.result,
        "reason": attempt.ending and attempt.ending.reason,
    }


def _option(run: Run, stopped: Escalation, choice: Choice) -> dict[str, str]:
    words, options = [stopped.run_id, str(choice)], answer_options(stopped, choice)
    meaning, unit = _OPTIONS[choice], addressee(run, stopped)
    if choice is Choice.ACCEPT and unit.output is None and not unit.plan.output_file:
        meaning = "Give the output yourself, in place of TEXT"
        options += ["--output", "TEXT"]
    if choice in (Choice.ACCEPT, Choice.SKIP) and (unit.is_item or unit.run.parent):
        meaning += f" ({where(unit.place, unit.task)})"
    call = [*options, "--", *words] if stopped.run_id.startswith("-") else [*words, *options]
    command = shlex.join(["fsm", "resolve", *call])
    return {"choice": choice, "meaning": meaning, "command": command}


def _long_form(fields: dict[str, Any]) -> str:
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


def team_messages(record: UnitRecord) -> list[dict[str, Any]]:
    """For each failure of a task's work, its report, and the reply if it was handed out again."""
    stage, task = record.unit.place, record.unit.task
    if task is None or record.unit.is_item:
        return []
    return [
        {
            "stage": stage,
            "task": task,
            "event": failed.event,
            "teammate": failed.work.assignee,
            "report": _failure_report(task, failed),
            "reply": failed.next_work and _reply(task, failed, failed.next_work),
        }
        for failed in record.failures
        if not (failed.gate_broke or failed.wait)
    ]


def _failure_report(task: str, failed: FailureRecord) -> str:
    failure = failed.failure
    lines = [
        f"Task: {task}",
        f"Status: FAILED ({failed.place})",
        f"Reason: {failure.reason}",
        f"Evidence: event {failed.event} of the log, classified {failure.kind} by {failure.rule}",
        f"Attempt: {failed.work.budget}",
        "",
        "Request: Guidance for next attempt",
    ]
    return "\n".join(map(one_line, lines))


def _reply(task: str, failed: FailureRecord, work: WorkRecord) -> str:
    revision = f", revision {work.revision}" if work.revision else ""
    deadline = f"within {duration(work.timeout)}" if work.timeout else "with no deadline"
    criteria = ", ".join(work.criteria) or "the task declares no checks"
    lines = [
        f"Task: {task} — Attempt {work.attempt}{revision}",
        f"Feedback: {work.feedback or failed.failure.reason}",
        f"Approach: {_approach(work).removeprefix('Approach ')}",
        f"Execution: {f'by {work.assignee}, ' if work.assignee else ''}{deadline}",
        f"Success Criteria: {criteria}",
    ]
    return "\n".join(map(one_line, lines))
