"""OpenTelemetry spans for runs, stages, tasks, items and attempts, through the transition hook.

A run's span is under the span that was current when the run was driven. An attempt's span covers
its work and its gates, and a revision or a fallback gets its own. A wait for a service is one span
under its attempt, however many probes it takes, and is an error only if the patience runs out.
Notifications have no span.

The attributes, by the spans that have them:

* All: `fsm.run_id`, `fsm.workflow`, `fsm.rule` and `fsm.kind`; `fsm.cost` and `fsm.tokens` if
  anything was spent; `error.type`, the kind, if the status is `ERROR`.
* A run: `fsm.status` (`done`, `blocked`, `escalated`, `aborted`, or `paused` after an interruption,
  answer or rollback); `fsm.escalation` and `fsm.signal` if it rests; and the GenAI conventions'
  `gen_ai.operation.name`, `gen_ai.workflow.name` and `gen_ai.agent.name`.
* A stage, task or attempt: `fsm.stage`, `fsm.task`, `fsm.attempt`, `fsm.state`, `fsm.outcome`,
  `fsm.classified_by`, and `fsm.score`, which is the lowest review score or else the self-rating.
* A stage: `fsm.items`, how many it has, and `fsm.taken`, which is false if its `when` said no.
* An item and all under it: `fsm.item`, its index.
* An attempt: `fsm.revision`, `fsm.approach` and `fsm.tactic`.
* A wait: `fsm.service` and `fsm.failed_tries`.

Each transition but a wait's later probes is a span event, named after its rule. That of an answer
or a rollback has `fsm.by`.
"""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from attrs import Factory, define

from fsm import Attempt, Escalation, Failure, State, Status, Transition
from fsm.host import ForkSafeLock, Level, Meaning, meaning_of

from ._extras import needs_extra

with needs_extra("otel", "OpenTelemetry"):
    from opentelemetry import trace

__all__ = ["SpanHook"]

_AT_WORK = State.RUNNING, State.VERIFYING, State.PACS, State.CALIBRATING
_STOPPED = State.BLOCKED, State.ESCALATED
_PROBING = Meaning.ROUTINE | Meaning.CALIBRATION_STARTED
_DONE_WITHOUT = Meaning.DEFERRED | Meaning.REPLACED


class SpanHook:
    """Pass it as `on_transition=`. One hook serves any number of runs at once, of one store.

    Spans end when their run is done, rests or is interrupted. Leaving the `with` block ends
    those of runs that stopped without a transition, as when the store fails.
    """

    def __init__(self, *, tracer_provider: trace.TracerProvider | None = None) -> None:
        self._tracer = trace.get_tracer("recovery-fsm", tracer_provider=tracer_provider)
        self._runs: dict[str, _Node] = {}
        self._lock = ForkSafeLock()

    def __call__(self, transition: Transition) -> None:
        with self._lock:
            run_id = transition.run_id
            if run_id not in self._runs:
                if Meaning.WAIT_INTERRUPTED in meaning_of(
                    transition.rule
                ):  # told of by another task
                    return
                self._runs[run_id] = self._start(
                    f"run {transition.workflow}",
                    None,
                    _attributes(run_id=run_id, workflow=transition.workflow),
                    _as_workflow(transition.workflow),
                )
            self._follow(self._runs[run_id], transition)
            if transition.paused or transition.status is not Status.RUNNING:
                _conclude(self._runs.pop(run_id), transition)

    def span_of(self, attempt: Attempt) -> trace.Span:
        """The attempt's span, to be the parent of a handler's own. If none is open, a no-op."""
        with self._lock:
            node = self._runs.get(attempt.run_id)
            for name in filter(None, (*attempt._path, attempt.stage, attempt.task)):
                node = node and node.parts.get(name)
            return node.attempt.span if node and node.attempt else trace.INVALID_SPAN

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            while self._runs:
                self._runs.popitem()[1].end()

    def _follow(self, run: "_Node", transition: Transition) -> None:
        way = list(_way(transition._levels))
        means, name = meaning_of(transition.rule), way[-1].key
        if Meaning.WITHDRAWN in means:
            if len(way) == 1:
                _add_event(run.span, transition)
            _end_if_open(run, [stop.key for stop in way])
            return
        nodes = [run]
        for key, title, place in way:
            parent = nodes[-1]
            if key not in parent.parts:
                parent.parts[key] = self._start(title, parent, parent.place | place)
            nodes.append(parent.parts[key])
        parent, unit = nodes[-2:]
        if self._follow_wait(unit, transition):
            _count_spending(nodes, transition)
            return
        # In a new process, the first news of an attempt can be from its middle, or its end.
        if not unit.attempt and (transition.source in _AT_WORK or transition.target in _AT_WORK):
            unit.attempt = self._start(
                f"attempt {way[-1].title.partition(' ')[2]}", unit, unit.place
            )
        _add_event((unit.attempt or unit).span, transition)
        _count_spending(nodes, transition)
        _note_on_attempt(unit, transition)
        unit.span.set_attributes(_result(transition) | {"fsm.attempt": transition.attempt})
        if Meaning.NOT_TAKEN in means:
            unit.span.set_attributes(_attributes(taken=False))
        unit.error = (
            (transition.failure or unit.error or unit.error_within())
            if _gave_up(transition)
            else None
        )
        if transition.target is State.DONE:
            parent.parts.pop(name).end()

    def _follow_wait(self, unit: "_Node", transition: Transition) -> bool:
        """One span stands for a wait and all its probes. Says whether the transition is of it."""
        means = meaning_of(transition.rule)
        if Meaning.HELD_UP in means:
            if not unit.wait:
                own = _attributes(service=transition._service)
                title = f"wait {transition._service}"
                unit.wait = self._start(title, unit.attempt or unit, unit.place, own)
                _add_event(unit.wait.span, transition)
            unit.wait.tries += transition.failure is not None
            unit.wait.span.set_attributes(_attributes(failed_tries=unit.wait.tries))
            unit.wait.until = None
            return True
        if not unit.wait:
            return False
        probes = not means & ~_PROBING and transition.target in (State.PENDING, *_AT_WORK)
        if probes and transition._service and not transition.failure:
            unit.wait.until = unit.wait.until or time.time_ns()
            return True
        if Meaning.OUT_OF_PATIENCE in means:
            unit.wait.error = transition.failure
        unit.wait.end()
        unit.wait = None
        return False

    def _start(
        self,
        title: str,
        parent: "_Node | None",
        place: dict[str, Any],
        own: dict[str, Any] | None = None,
    ) -> "_Node":
        context = trace.set_span_in_context(parent.span) if parent else None
        inherited = {key: value for key, value in place.items() if key != "fsm.items"}
        return _Node(
            self._tracer.start_span(title, context, attributes=place | (own or {})), inherited
        )


class _Stop(NamedTuple):
    """A span on the way from the run's to a unit's."""

    key: str
    title: str
    place: dict[str, Any]


def _way(levels: Sequence[Level]) -> Iterator[_Stop]:
    """Items are named for their stage, since a tracer groups spans by name."""
    path: list[str] = []
    for stage, task, items, _ in levels:
        path.append(stage)
        yield _Stop(stage, f"stage {stage}", _attributes(stage="/".join(path), items=items))
        if task is None:
            continue
        path.append(task)
        if items is None:
            yield _Stop(task, f"task {task}", _attributes(task=task))
        else:
            yield _Stop(task, f"item {stage}", _attributes(item=int(task)))


def _end_if_open(node: "_Node", keys: list[str]) -> None:
    key, *deeper = keys
    if key in node.parts and deeper:
        _end_if_open(node.parts[key], deeper)
    elif key in node.parts:
        node.parts.pop(key).end()


@define
class _Node:
    """An open span, and those under it."""

    span: trace.Span
    place: dict[str, Any]  # the attributes that those under it have too
    parts: "dict[str, _Node]" = Factory(dict)  # stages, tasks or items
    attempt: "_Node | None" = None
    wait: "_Node | None" = None  # for a service, over all its probes
    tries: int = 0  # of a wait, that failed
    until: int | None = None  # when the try under way began, which may turn out to end the wait
    # Kept to the end, since a fallback or an answer can still undo it.
    error: Failure | Escalation | None = None
    cost: float = 0.0
    tokens: int = 0
    seen: tuple[float, int] | None = None  # the totals in its latest transition

    def error_within(self) -> Failure | Escalation | None:
        return next((part.error for part in self.parts.values() if part.error), None)

    def end(self) -> None:
        for node in filter(None, (*self.parts.values(), self.wait, self.attempt)):
            node.end()
        if self.error is not None:
            self.span.set_status(trace.StatusCode.ERROR, self.error.reason)
            self.span.set_attribute("error.type", str(self.error.kind))
        self.span.end(self.until)


def _as_workflow(name: str) -> dict[str, Any]:
    """The GenAI conventions. Their later releases have the agent's name in place of the other."""
    return {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.workflow.name": name,
        "gen_ai.agent.name": name,
    }


def _count_spending(nodes: list[_Node], transition: Transition) -> None:
    """Each span has what was spent while it was open. `nodes` lead from the run to the unit.

    A transition has its unit's total, which includes what its parts have spent.
    """
    *outer, unit = nodes
    before, unit.seen = unit.seen, (transition.cost, transition.tokens)
    if before is None or before == unit.seen:
        return
    cost, tokens = transition.cost - before[0], transition.tokens - before[1]
    for node in outer:
        node.seen = node.seen and (round(node.seen[0] + cost, 10), node.seen[1] + tokens)
    for node in (*nodes, *(node.attempt for node in nodes if node.attempt)):
        node.cost, node.tokens = round(node.cost + cost, 10), node.tokens + tokens
        node.span.set_attributes(_attributes(cost=node.cost, tokens=node.tokens))


def _note_on_attempt(unit: _Node, transition: Transition) -> None:
    if not (attempt := unit.attempt):
        return
    attempt.span.set_attributes(_result(transition) | {"fsm.attempt": transition.attempt})
    if transition.target in _AT_WORK:  # once it has ended, these are of the next attempt
        attempt.span.set_attributes(
            _attributes(
                revision=transition.revision, approach=transition.approach, tactic=transition.tactic
            )
        )
    else:
        attempt.error = transition.failure
        attempt.end()
        unit.attempt = None


def _conclude(run: _Node, transition: Transition) -> None:
    status = "paused" if transition.paused else transition.status
    run.span.set_attributes(_attributes(status=status, rule=transition.rule))
    if escalation := transition.escalation:
        run.span.set_attributes(
            _attributes(escalation=escalation.id, signal=escalation.signal, kind=escalation.kind)
        )
        if Meaning.APPROVAL not in meaning_of(transition.rule):
            run.error = escalation
            if stage := run.parts.get(escalation.stage):
                stage.error = escalation
    run.end()


def _gave_up(transition: Transition) -> bool:
    done_without = transition.source in _STOPPED and meaning_of(transition.rule) & _DONE_WITHOUT
    return transition.target in _STOPPED or bool(done_without)


def _result(transition: Transition) -> dict[str, Any]:
    failure = transition.failure
    return _attributes(
        state=transition.target,
        rule=transition.rule,
        outcome=transition.outcome,
        score=transition.score,
        kind=failure and failure.kind,
        service=transition._service,
        classified_by=failure and failure.rule,
    )


def _add_event(span: trace.Span, transition: Transition) -> None:
    details = _attributes(
        stage=transition.stage,
        task=transition.task,
        error=transition.failure and transition.failure.reason,
        wait_until=transition.wait_until,
        call=transition.call,
        by=transition.by,
    )
    span.add_event(transition.rule, _result(transition) | details)


def _attributes(**values: Any) -> dict[str, Any]:
    """Exporters take no `None`, and only plain strings."""
    return {
        f"fsm.{name}": str(value) if isinstance(value, str) else value
        for name, value in values.items()
        if value is not None
    }
