"""Recovery metrics and failure analysis. Counts add up over stages, and over runs.

* `total_stages` includes the stages of children, but not alternative paths that were never taken.
* `total_retry_attempts` are those that follow a failed or escalated one, fallbacks among them. For
  a team they are those of its tasks or items. Revisions, another try of a broken gate, and attempts
  that an outage gave back do not count.
* `successful_recoveries` are the stages with a retry that ended `passed` or `degraded`, as did each
  task that was retried.
* `average_retry_seconds` runs from a retry's start to its end, without the wait before it.
* `escalations` are the times that the run stopped, approvals among them.
* `sisyphus_budget_exhaustion` is how often a stage or task spent all of a round's attempts.

A rate or average of nothing is None.
"""

from collections import Counter
from collections.abc import Iterable

from ..._machine.meaning import Meaning
from ..._machine.table import meaning_of
from ..._machine.vocabulary import Kind, Outcome
from ..records import PASSING, FailureRecord
from ..text import rate
from ..view import Part
from .wording import Data, duration

_COUNTS = (
    "total_stages",
    "stages_with_retries",
    "total_retry_attempts",
    "successful_recoveries",
    "escalations",
    "sisyphus_budget_exhaustion",
    "revisions",
    "fallbacks",
    "rollbacks",
    "degraded_stages",
    "deferred_tasks",
)

LESSONS = {
    Kind.TRANSIENT: "If this recurs, declare what the work uses, so that outages are waited out.",
    Kind.LOGIC: "State what the feedback asked for in the first approach's instructions.",
    Kind.LOW_CONFIDENCE: "Give the work more to go on in its weak dimension.",
    Kind.CONTRADICTION: "Reconcile what the reviews require.",
    Kind.TRANSIENT_IPC: "Check the connection to the tool.",
    Kind.CONTEXT_DRIFT: "Refresh the facts that the agent relies on before it acts.",
    Kind.RESOURCE: "Check quota, credit and space before the run starts.",
    Kind.PERMISSION: "Check credentials and access before the run starts.",
    Kind.INVALID_INPUT: "Validate the inputs before the run starts.",
    Kind.UNRECOVERABLE: "Confirm that what the work depends on exists, or declare a fallback.",
    Kind.UNKNOWN: "Classify this error, with a rule or a StageError.",
    Kind.TOOL_NOT_FOUND: "Provide the tool, or take it out of the instructions.",
    Kind.LOOP_DETECTED: "Tell the agent what to do when a call brings nothing new.",
    Kind.APPROVAL_BLOCKED: "Arrange the approval ahead of the run.",
    Kind.MODEL_CONFUSION: "Narrow the task or its tools.",
}
# Where the kind's lesson does not fit, by the rule that classified the failure.
_LESSONS_BY_RULE = {
    "timeout": "If this recurs, allow a longer timeout.",
    "crash": "Find out what ended the process, such as a restart or a lack of memory.",
    "signal": "Find out what sent the command that signal.",
    "cancelled": "Find out what cancelled the call, such as a connection that died.",
    "spending_limit": "Raise the limit, or make the work spend less.",
    "over_limit": "Return less, such as a file's path in place of its content.",
    "not_json": "Return a value that can be stored.",
}


Figures = tuple[Counter[str], list[Data]]  # counts, and entries of the failure analysis


def figures_of(part: Part) -> Figures:
    """A task or item has no counts, since its stage has them."""
    return Counter() if part.address.task else _counts(part), _analysis(part)


def figures_of_gone(part: Part) -> Figures:
    """The failures and retries of a part that a later list or workflow has removed still count."""
    retries = sum(bool(attempt.cause) for attempt in part.history.attempts if not part.parts)
    ending = {"approach_success": "it is no longer in the run"}
    return Counter(total_retry_attempts=retries), [entry | ending for entry in _analysis(part)]


def total(figures: Iterable[Figures]) -> Figures:
    """The items of a batch share an entry. It describes one that has not recovered, if any."""
    counts: Counter[str] = Counter()
    entries: dict[tuple[str, ...], Data] = {}
    for more, analysis in figures:
        counts.update(more)
        for entry in analysis:
            key = entry["stage"], entry["task"], entry["failure_type"]
            if known := entries.get(key):
                shown = entry if known["recovered"] and not entry["recovered"] else known
                entry = shown | {
                    "failures": known["failures"] + entry["failures"],
                    "person_answered": known["person_answered"] or entry["person_answered"],
                }
            entries[key] = entry
    return counts, list(entries.values())


def _counts(stage: Part) -> Counter[str]:
    tasks = [] if stage.child else stage.parts
    workers = tasks or [stage]  # a team's own attempts only wrap those of its tasks
    attempts = [attempt for part in workers for attempt in part.history.attempts]
    retries = [attempt for attempt in attempts if attempt.cause]
    retried = [part for part in workers if any(a.cause for a in part.history.attempts)]
    times = [retry.seconds for retry in retries if retry.seconds is not None]
    recovered = bool(retried) and all(part.outcome in PASSING for part in (stage, *retried))
    return +Counter(  # without its zeros, which makes totals quick
        total_stages=1,
        stages_with_retries=int(bool(retries)),
        total_retry_attempts=len(retries),
        successful_recoveries=int(recovered),
        escalations=stage.history.escalations,
        sisyphus_budget_exhaustion=sum(part.history.exhaustions for part in workers),
        revisions=sum(len(attempt.revisions) for attempt in attempts),
        fallbacks=sum(attempt.start.impact is not None for attempt in attempts),
        rollbacks=len(stage.history.rollbacks),
        degraded_stages=int(stage.outcome is Outcome.DEGRADED),
        deferred_tasks=sum(task.outcome is Outcome.DEFERRED for task in tasks),
        timed_retries=len(times),
        retry_milliseconds=round(sum(times) * 1000),
    )


def workflow_metrics(counts: Counter[str]) -> Data:
    recovered, timed = counts["successful_recoveries"], counts["timed_retries"]
    average = round(counts["retry_milliseconds"] / timed / 1000, 3) if timed else None
    derived = {
        "recovery_rate": rate(recovered, counts["stages_with_retries"]),
        "retry_success_rate": rate(recovered, counts["total_retry_attempts"]),
        "average_retry_time": None if average is None else duration(average),
        "average_retry_seconds": average,
    }
    return {"failure_recovery": {name: counts[name] for name in _COUNTS} | derived}


def _analysis(part: Part) -> list[Data]:
    """An entry for each kind of failure that the stage or task met."""
    by_kind: dict[Kind, list[FailureRecord]] = {}
    for failed in part.history.failures:
        by_kind.setdefault(failed.failure.kind, []).append(failed)
    return [
        {
            "stage": _for_any_item(part),
            "task": "*" if part.is_item else part.address.task,
            "failure_type": kind,
            "failures": len(failures),
            "root_cause": failures[0].failure.reason,
            "recovered": part.outcome in PASSING or part.not_taken,
            "approach_success": _what_worked(part, failures[-1]),
            "lesson": " ".join(dict.fromkeys(_lesson(part, failed) for failed in failures)),
            "person_answered": part.history.answered,
        }
        for kind, failures in by_kind.items()
    ]


def _for_any_item(part: Part) -> str:
    """The path of its stage, with a star for each item that it lies within."""
    outer = (f"{at.stage}/*" if at.task else at.stage for at in part.address.lineage[:-1])
    return "/".join((*outer, part.address.stage))


def _lesson(part: Part, failed: FailureRecord) -> str:
    failure = failed.failure
    if failed.wait:
        ran_out = Meaning.OUT_OF_PATIENCE in meaning_of(failed.rule)
        advice = "more patience, or a fallback" if ran_out else "a fallback, if waiting is too slow"
        return f"The service held the work up. Give it {advice}."
    if failure.rule in _LESSONS_BY_RULE:
        return _LESSONS_BY_RULE[failure.rule]
    if failed.gate_broke:
        return "Repair the gate."
    if failure.kind is Kind.TRANSIENT and part.definition.uses:
        return "If this recurs while the service serves others, look at the request."
    return LESSONS[failure.kind]


def _what_worked(part: Part, failed: FailureRecord) -> str:
    outcome, past = part.outcome, part.history
    if outcome is None:
        return f"it waits for {past.wait.service}" if past.wait else "nothing has worked yet"
    if part.not_taken or (outcome in PASSING and not failed.work.attempt):
        return "another try of the gate worked"
    if outcome not in PASSING:
        return f"nothing worked, and it was {outcome}"
    last = past.attempts[-1].start
    if failed.wait and last.attempt == failed.work.attempt:
        return f"waiting for {failed.wait.service} worked"
    if last.attempt == failed.work.attempt:
        if failed.gate_broke:
            return "another try of the gate worked"
        return "a revision worked" if past.attempts[-1].revisions else "resuming it worked"
    if last.impact:
        return f"the fallback {last.approach} worked"
    if last.approach == failed.work.approach:
        return f"a retry of approach {last.approach} worked"
    return f"approach {last.approach} worked"
