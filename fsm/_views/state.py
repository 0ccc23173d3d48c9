"""A run as its users see it: plain records that no longer change."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from textwrap import indent
from typing import Any
from weakref import WeakKeyDictionary

import attrs
from attrs import field, frozen

from .. import _classify
from .._machine import effects, queries
from .._machine.activity import details_of
from .._machine.admit import awaits_approval
from .._machine.plan import Plan
from .._machine.state import Cause, Due, Fired, Intervention, Reference, Run, Setback, Unit
from .._machine.vocabulary import Activity, Choice, Kind, Outcome, Recipient, Signal, State, Status
from .._values import bytes_as_json, copy
from . import doubts
from .batches import Batch, Mark, counting, is_listed, mark_of, not_taken
from .notice import Via, notice_of
from .text import gist

REQUESTS = {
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


def _private(default: Any) -> Any:
    return field(default=default, repr=False, eq=False, kw_only=True)


@frozen
class Escalation:
    """Why a run rests and what it needs. `str()` of it is the message for a person.

    Attributes:
        id: Give it with an answer, so that a stale answer is refused.
        run_id, stage, task: Where the run rests.
        kind, reason: What went wrong.
        signal, to: What is needed, and from whom.
        rule: The row of the table that stopped it.
        history: The failures so far.
        choices: The answers that fit.
        evidence: What the watchdog saw, if it stopped the work.
        output: What `approve`, or `accept` by itself, would keep.
        item, items: Under `each`, the item that this is about, and all that have stopped.
        within: In a child workflow, the way to the stage that stopped, such as "story/3/review".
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
    _request: str = _private("")
    _advice: str = _private("")
    _doubts: str = _private("")  # the other open effects, which an answer may cover
    _workflow: str = _private("")
    _via: Via | None = _private(Via())

    @property
    def notice(self) -> str:
        """A few lines that are safe to send anywhere: the reason, and the command that answers.

        The command names the store only in an escalation that a channel of `notify` is given.
        """
        return notice_of(self, self._request or REQUESTS[self.signal])

    def __str__(self) -> str:
        where = f"stage '{self.stage}'" + (f", task '{self.task}'" if self.task else "")
        where += f", within '{self.within}'," if self.within else ""
        lines = [
            f"{self.signal} at {where} of run '{self.run_id}' (escalation {self.id})",
            f"What happened: {_hanging(self.reason)} [{self.kind}]",
        ]
        met = next((s for s in reversed(self.history) if self.reason.endswith(s.reason)), None)
        if met and met.traceback:
            lines.append(f"Traceback:\n{indent(met.traceback, '  ')}")
        if met and met.rule == "unrecognised" and (rule := _classify.rule_for(met.reason)):
            lines += [_RULE_HINT, indent(rule, "  ")]
        if met and met.state is State.VERIFYING and re.match(_ODD_EXIT, met.reason):
            lines.append(_TESTS_HINT)
        lines += filter(None, (self._doubts, self._advice))
        if self.history:
            lines += ["What was tried:", *_tried(self.history)[-10:]]
        if self.evidence:
            lines.append(f"Evidence: {_excerpt(self.evidence)}")
        if self.output is not None and self.choices:
            lines.append(f"Output: {_excerpt(self.output)}")
        if not self.choices:
            return "\n".join([*lines, "The run is aborted, and takes no answer."])
        lines.append(
            f"What is needed, from the {self.to.replace('_', ' ')}: "
            + (self._request or REQUESTS[self.signal])
        )
        return "\n".join([*lines, f"Answers: {', '.join(self.choices)}"])


def _excerpt(data: Any) -> str:
    text = json.dumps(data, ensure_ascii=False, default=bytes_as_json)
    return text if len(text) <= 2000 else f"{text:.2000}..."


def _hanging(text: str) -> str:
    return text.strip().replace("\n", "\n    ")


def _tried(history: tuple[Setback, ...]) -> list[str]:
    """The probes of an outage share a line."""
    lines = []
    for _, alike in groupby(history, lambda s: (s.attempt, s.revision, s.state, gist(s.reason))):
        *earlier, last = alike
        revision = f", revision {last.revision}" if last.revision else ""
        times = f", {len(earlier) + 1:,} times" if earlier else ""
        attempt = f"attempt {last.attempt}{revision} ({last.approach}){times}"
        lines.append(f"  {attempt}: {last.kind}: {_classify.summary_line(last.reason)}")
    return lines


@frozen
class StageState:
    """A stage or task. `score` is the lowest review score, else the self-rating.

    `tasks` also has the items of an `each`, by index, and `stages` those of a child workflow.
    """

    state: State
    outcome: Outcome | None
    attempts: int
    score: int | None
    forks: dict[str, Any]
    tasks: "dict[str, StageState]"
    cost: float = 0.0
    tokens: int = 0
    stages: "dict[str, StageState]" = field(factory=dict)
    _path: tuple[Fired, ...] = _private(())
    _is_listed: bool = _private(False)
    _mark: Mark = _private(("", False))  # of an item
    _not_taken: bool = _private(False)

    @property
    def _batch(self) -> Batch | None:
        marks = {name: item._mark for name, item in self.tasks.items()}
        return counting(marks) if self._is_listed else None


@frozen
class RunState:
    """A run. `stages` leaves out alternative paths that were never taken.

    `activity` says what a `running` run is doing: `working`, `waiting` (until `wakes_at`, a Unix
    time), `ready`, `orphaned` or `hosted`.
    """

    run_id: str
    status: Status
    outputs: dict[str, Any]
    escalation: Escalation | None
    stages: dict[str, StageState]
    cost: float = 0.0
    tokens: int = 0
    activity: Activity | None = None
    wakes_at: float | None = None
    _plan: Plan | None = _private(None)
    _people: Mapping[int, Intervention] = field(factory=dict, repr=False, eq=False, kw_only=True)


def as_json(record: Any) -> dict[str, Any]:
    """The public fields of one of these records, as JSON data."""
    return attrs.asdict(
        record,
        filter=lambda field, value: (
            field.name[0] != "_" and (field.name, value) != ("traceback", "")
        ),
        value_serializer=lambda _record, _attribute, value: bytes_as_json(value),
    )


def state_of(run: Run, activity: Activity | None = None) -> RunState:
    """`activity` is for a caller that knows more than the log: whether anyone holds the run."""
    details = details_of(run)
    outputs = {name: copy(run.value(output)) for name, output in _outputs(run)}
    stages = {stage.stage: _stage_state(run, stage) for stage in queries.stages_in_play(run)}
    return RunState(
        run.run_id,
        run.status,
        outputs,
        escalation_of(run),
        stages,
        run.cost,
        run.tokens,
        activity or details.activity,
        details.wakes_at if details.activity is Activity.WAITING else None,
        plan=run.plan,
        people=dict(run.people),
    )


def _outputs(run: Run) -> Iterator[tuple[str, Reference]]:
    """An abort undoes effects, and so voids the output that made them and all that follow."""
    is_aborted = run.current is not None and run.current.aborting
    for name, (_, output) in run.outputs.items():
        if is_aborted and effects.is_void(run.stages[name], output):
            return
        yield name, output


def undos_owed(run: Run) -> list[str]:
    """The effects that are due to be undone, in words, newest first."""
    return [run.owed[event].begun.summary for event in sorted(run.owed, reverse=True)]


def repeat_warnings(run: Run) -> list[str]:
    """Names the work that must not be repeated unasked, has run, and is due to run again."""
    units = (unit for unit in queries.family(queries.stages_in_play(run)) if not unit.child)
    return [
        f"{unit.plan.name!r} is not idempotent and has already run, and will run again"
        for unit in units
        if not unit.plan.idempotent
        and unit.state is State.PENDING
        and unit.due is Due.ATTEMPT
        and unit.attempt
    ]


# By stage: the list and the plan that they were made for, how many moves they show, and the states.
_made: WeakKeyDictionary[Unit, tuple[object, int, dict[str, StageState]]] = WeakKeyDictionary()


def _task_states(run: Run, stage: Unit) -> dict[str, StageState]:
    """Only those that have moved are made anew, or answering n items would cost n²."""
    now, moves = (stage.items, stage.plan), len(stage.moved)
    then, shown, states = _made.get(stage, (None, 0, {}))
    stale = stage.moved[shown:] if then == now else stage.tasks.values()
    states = dict(states) if then == now else {}
    for task in dict.fromkeys(stale):
        if task.task is not None and stage.tasks.get(task.task) is task:
            states[task.task] = _stage_state(run, task)
    _made[stage] = now, moves, states
    return dict(states)


def _stage_state(run: Run, unit: Unit) -> StageState:
    forks = {name: copy(run.value(result)) for name, result in unit.forks.items()}
    tasks = _task_states(run, unit) if unit.tasks else {}
    score = queries.pacs_score(unit)
    return StageState(
        unit.state,
        unit.outcome,
        unit.attempt,
        score,
        forks,
        tasks,
        unit.cost,
        unit.tokens,
        {s.stage: _stage_state(run, s) for s in queries.stages_in_play(unit.child)}
        if unit.child
        else {},
        path=tuple(unit.path),
        is_listed=is_listed(unit),
        mark=mark_of(unit) if unit.is_item else ("", False),
        not_taken=not_taken(unit),
    )


def _ran_out_in_a_blip(unit: Unit) -> bool:
    """Of the work's own, which no service was declared for."""
    is_spent = unit.stop is not None and unit.stop.signal is Signal.ATTEMPTS_EXHAUSTED
    last = unit.history[-1] if is_spent and unit.history and not unit.plan.uses else None
    return bool(last and last.kind is Kind.TRANSIENT and last.rule not in ("crash", "timeout"))


def escalation_of(run: Run, of: Unit | None = None) -> Escalation | None:
    """The run's, or else that `of` one of its stopped items or tasks."""
    stage = of or run.current
    if stage is None or (stop := stage.stop) is None:
        return None
    speaker = queries.speaker(stage)
    # The outermost team or `each` on the way to it is the one that an answer can name a part of.
    part = next((u for u in reversed(list(queries.lineage(speaker))) if u.task is not None), None)
    items = part.team.tasks.values() if part and part.is_item else ()
    possible = {
        Choice.APPROVE: awaits_approval(speaker),
        Choice.RETRY: True,
        Choice.ACCEPT: effects.next_undo(run, speaker) is None,
        Choice.SKIP: True,
        Choice.ABORT: True,
    }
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
        choices=() if stage.aborted else tuple(choice for choice in possible if possible[choice]),
        evidence=copy(stop.evidence),
        output=copy(run.value(speaker.output)),
        item=part.index if part and part.is_item else None,
        items=tuple([item.index for item in items if item.stop]),
        within=speaker.place if speaker.run.parent else None,
        workflow=run.plan.name,
        advice=_USES_HINT if _ran_out_in_a_blip(speaker) else doubts.advice(run, speaker),
        doubts=doubts.beside(run, speaker),
        request=_REQUESTS_BY_CAUSE.get(speaker.stop.cause if speaker.stop else stop.cause, ""),
    )
