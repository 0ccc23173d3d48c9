"""Why a run has stopped, the answers that fit, and the message for a person."""

import json
import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import groupby
from textwrap import indent
from typing import Any

from attrs import frozen

from .. import _classify
from .._machine import queries
from .._machine.address import Address
from .._machine.inputs import Delayed
from .._machine.state import Cause, Run, Setback, Unit
from .._machine.vocabulary import Choice, Kind, Recipient, Signal, State
from .._values import bytes_as_json, copy
from . import doubts
from .batches import label_of
from .data import not_in_json
from .notice import Via, command, inert, quoted
from .options import Option, options_for
from .text import effort, gist

_MAX_REASON = 500  # characters, in a notice
_ABORTED = "The run is aborted, and takes no answer."
_REQUESTS = {
    Signal.GUIDANCE_REQUIRED: "guidance on how to do this stage well",
    Signal.DESIGN_REVIEW_REQUIRED: "a review of requirements that contradict each other",
    Signal.RESOURCE_REQUIRED: "the missing resource: quota, credit, space, memory or a service",
    Signal.PERMISSION_REQUIRED: "access, or working credentials",
    Signal.INPUT_REQUIRED: "corrected or missing input",
    Signal.DECISION_REQUIRED: "a decision on how to go on",
    Signal.CAPABILITY_REQUIRED: "the missing tool or capability",
    Signal.APPROVAL_REQUIRED: "an approval",
    Signal.REVIEW_REQUIRED: "an expert's review of the output",
    Signal.LOOP_DETECTED: "a way out of the loop",
    Signal.HANDOFF: "someone to take the work over",
    Signal.ATTEMPTS_EXHAUSTED: "a fix or new guidance, since the attempts are spent",
    Signal.BUDGET_EXHAUSTED: "a fix or new guidance, since the gate's budget is spent",
    Signal.GATE_BROKEN: "a repair of the gate; the work is kept",
    Signal.OUTCOME_UNKNOWN: "a look at whether the work took effect, before it is run again",
    Signal.STEP_MISMATCH: "a new run, with a handler that answers for the right stage",
    Signal.TASK_FAILED: "a decision on the task that the team could not finish",
}
_REQUESTS_BY_CAUSE = {
    Cause.LIMIT: "a higher limit in the policy; then retry, and the run goes on where it was",
    Cause.EFFECT: "a look at that call. If it did not happen, retry. If it did, retry with its "
    "result as the output",
    Cause.UNDO: "a fix, and then retry; or undo it by hand, and then skip",
    Cause.MISMATCH: "a workflow that fits the run, and then retry; or abort, and start a new run",
}
_USES_HINT = (
    "To wait out outages and rate limits, say what the work depends on: "
    'uses=fsm.Service("NAME"), or `uses: NAME` in a file.'
)
_RULE_HINT = (
    "To have it classified next time, add this to the workflow's rules, with the right kind:"
)
# A check's exit code that is no verdict, though the command did run.
_ODD_EXIT = r"CommandError: exit (?!12[67]\b|1[3-9]\d|129)\d"
_TESTS_HINT = (
    "A check passes by exit 0, and rejects by exit 1. If this one runs tests, write it as "
    "`tests: COMMAND`, for which every failing exit is a rejection."
)


@frozen
class Escalation:
    """Why a run has stopped and what it needs. `str()` of it is the message for a person.

    Attributes:
        id: Give it with an answer, so that a stale answer is refused.
        run_id, workflow, stage, task: Where the run has stopped.
        address: The part that is in trouble, however deep it lies.
        kind, reason: What went wrong.
        signal, to, request: What is needed, from whom, and the same in words.
        rule: The rule that stopped it.
        history: The failures so far.
        choices: The answers that fit.
        options: Each way to give one of them, with what it means and which part it reaches.
        evidence: What the watchdog saw, if it stopped the work.
        output: What `approve`, or `accept` by itself, would keep.
        item, items: Under `each`, the item that this is about, and all that have stopped.
        within: In a child workflow, the path of the stage that stopped, such as "story/3/review".
    """

    id: str
    run_id: str
    stage: str
    task: str | None
    kind: Kind
    signal: Signal
    to: Recipient
    reason: str
    rule: str
    history: tuple[Setback, ...]
    choices: tuple[Choice, ...]
    evidence: Any = None
    output: Any = None
    item: int | None = None
    items: tuple[int, ...] = ()
    within: str | None = None
    workflow: str = not_in_json("")
    address: Address = not_in_json(Address(""))
    request: str = not_in_json("")
    options: tuple[Option, ...] = not_in_json(())
    _label: str = not_in_json("")  # of the item, which is too private for a notice
    _advice: str = not_in_json("")
    _doubts: str = not_in_json("")  # the other effects in doubt, which an answer may cover
    _via: Via | None = not_in_json(Via())
    _waited: float = not_in_json(0.0)  # seconds, when a reminder is sent

    @property
    def is_approval(self) -> bool:
        """Whether nothing has failed, and the work only waits to be approved."""
        return Choice.APPROVE in self.choices

    @property
    def tried(self) -> list[tuple[str, Setback]]:
        """The latest ten failures, each after its attempt. Repeats of one error count as one."""
        found = []
        for _, alike in groupby(self.history, _likeness):
            *earlier, last = alike
            times = f", {len(earlier) + 1:,} times" if earlier else ""
            found.append((effort(last.attempt, last.revision, last.approach) + times, last))
        return found[-10:]

    @property
    def notice(self) -> str:
        """A few lines that are safe to send anywhere: the reason, and the command that answers.

        The command names the store only in an escalation that a channel of `notify` is given.
        """
        return "\n".join(self._notice())

    def __str__(self) -> str:
        return "\n".join(filter(None, self._message()))

    def _notice(self) -> Iterator[str]:
        reason = " ".join(self.reason.split())
        part = self.task if self.item is None else str(self.item)
        cut = "..." if len(reason) > _MAX_REASON else ""
        yield f"{self.signal} in run {quoted(self.run_id)} of {quoted(self.workflow)}"
        if self._waited:
            yield f"This is a reminder: it has waited for {timedelta(seconds=round(self._waited))}."
        where = self.within or str(Address(self.stage, part))
        yield f"Stage {quoted(where)}: {quoted(reason[:_MAX_REASON] + cut)}"
        if self._doubts:
            yield inert(self._doubts)
        if not self.choices:
            yield _ABORTED
            return
        yield f"Needed: {inert(self.request)}."
        if self._via is None:
            how = f"Answer it with fsm.resolve in its program, as escalation {self.id}"
            yield f"{how}: {', '.join(self.choices)}."
            return
        if self.signal is Signal.OUTCOME_UNKNOWN:  # a pasted `retry` could do it twice
            yield "To see the answers:"
            yield command(self._via, "status", self.run_id, [])
            return
        first, *others, last = self.choices
        yield f"To {first}:"
        yield command(self._via, "resolve", self.run_id, [first], "--escalation", self.id)
        yield f"To see more, or to {', '.join(others)} or {last}:"
        yield command(self._via, "status", self.run_id, [])

    def _message(self) -> Iterator[str]:
        where = f"stage '{self.stage}'" + (f", task '{self.task}'" if self.task else "")
        where += f", within '{self.within}'," if self.within else ""
        yield f"{self.signal} at {where} of run '{self.run_id}' (escalation {self.id})"
        yield self._label and f"Item {self.item}: {self._label}"
        reason = self.reason.strip().replace("\n", "\n    ")
        yield f"What happened: {reason}" + ("" if self.is_approval else f" [{self.kind}]")
        if met := next((s for s in self.history[::-1] if self.reason.endswith(s.reason)), None):
            yield from _hints(met)
        yield self._doubts
        yield self._advice
        if self.history:
            yield "What was tried:"
        for attempt, failure in self.tried:
            yield f"  {attempt}: {failure.kind}: {_classify.summary_line(failure.reason)}"
        if self.evidence:
            yield f"Evidence: {_excerpt(self.evidence)}"
        if not self.choices:
            yield _ABORTED
            return
        if self.output is not None:
            yield f"Output: {_excerpt(self.output)}"
        yield f"What is needed: {self.request}"
        yield f"Answers: {', '.join(self.choices)}"


def _hints(failure: Setback) -> Iterator[str]:
    if failure.traceback:
        yield f"Traceback:\n{indent(failure.traceback, '  ')}"
    if failure.rule == "unrecognised" and (rule := _classify.rule_for(failure.reason)):
        yield f"{_RULE_HINT}\n{indent(rule, '  ')}"
    if failure.state is State.VERIFYING and re.match(_ODD_EXIT, failure.reason):
        yield _TESTS_HINT


def _excerpt(data: Any) -> str:
    text = _classify.clean(json.dumps(data, ensure_ascii=False, default=bytes_as_json))
    return text if len(text) <= 2000 else f"{text:.2000}..."


def _likeness(failure: Setback) -> object:
    return failure.attempt, failure.revision, failure.state, gist(failure.reason)


def escalation_of(run: Run, of: Unit | None = None) -> Escalation | None:
    """The run's escalation, or else that `of` one of its stopped items or tasks."""
    stage = of or run.current
    if stage is None or (stop := stage.stop) is None:
        return None
    speaker = queries.speaker(stage)
    # An answer can name only a task or item of the outermost team or `each` on the way.
    part = next((u for u in reversed(list(queries.lineage(speaker))) if u.task is not None), None)
    items = part.team.tasks.values() if part and part.is_item else ()
    options = () if stage.aborted else options_for(run, speaker, part, of_run=of is None)
    cause = (speaker.stop or stop).cause
    return Escalation(
        id=stop.id,
        run_id=run.run_id,
        stage=stage.stage,
        task=part.task if part and not part.is_item else None,
        kind=stop.kind,
        signal=stop.signal,
        to=stop.to,
        reason=stop.reason,
        rule=stop.rule,
        history=speaker.history,
        choices=tuple(dict.fromkeys(option.choice for option in options)),
        evidence=copy(stop.evidence),
        output=copy(run.value(speaker.output)),
        item=part.index if part and part.is_item else None,
        items=tuple([item.index for item in items if item.stop]),
        within=str(speaker.address.of_stage) if speaker.run.parent else None,
        workflow=run.plan.name,
        address=speaker.address,
        request=_REQUESTS_BY_CAUSE.get(cause, _REQUESTS[stop.signal])
        if options
        else "nothing: the run is aborted",
        options=options,
        label=label_of(queries.item_of(part)) if part and part.is_item else "",
        advice=_USES_HINT if _lacks_a_service(speaker) else doubts.advice(run, speaker),
        doubts=doubts.beside(run, speaker),
    )


def _lacks_a_service(unit: Unit) -> bool:
    """Whether transient errors spent its attempts, which a declared service would have saved."""
    is_spent = unit.stop is not None and unit.stop.signal is Signal.ATTEMPTS_EXHAUSTED
    last = unit.history[-1] if is_spent and unit.history and not unit.plan.uses else None
    if not (last and last.kind is Kind.TRANSIENT) or last.rule in ("crash", "timeout"):
        return False
    inputs = (event.input for event in unit.run.root.events)  # a model's request has its own
    return not any(isinstance(i, Delayed) and i.failure.rule == last.rule for i in inputs)
