"""OpenTelemetry spans for runs, stages, tasks, items and attempts, through the transition hook.

A run's span is under the span that was current when the run was driven. An attempt's span covers
its work and its gates, and a revision or a fallback gets its own. A wait for a service is one span
under its attempt, however many tries it takes, and is an error only if the patience runs out.
Notifications have no span.

The attributes, by the spans that have them:

* All: `fsm.run_id`, `fsm.workflow`, `fsm.rule` and `fsm.kind`; `fsm.cost` and `fsm.tokens` if
  anything was spent; `error.type`, the kind, if the status is `ERROR`.
* A run: `fsm.status` (`done`, `blocked`, `escalated`, `aborted`, or `paused` after an interruption,
  answer or rollback); `fsm.escalation` and `fsm.signal` if it stops; and the GenAI conventions'
  `gen_ai.operation.name`, `gen_ai.workflow.name` and `gen_ai.agent.name`.
* A stage, task or attempt: `fsm.stage`, `fsm.task`, `fsm.attempt`, `fsm.state`, `fsm.outcome`,
  `fsm.classified_by`, and `fsm.score`, which is the lowest review score or else the self-rating.
* A stage: `fsm.items`, how many it has, and `fsm.taken`, which is false if its `when` said no.
* An item and all under it: `fsm.item`, its index.
* An attempt: `fsm.revision`, `fsm.approach` and `fsm.tactic`.
* A wait: `fsm.service` and `fsm.failed_tries`.

Each transition but a wait's later tries is a span event, named after its rule. That of an answer
or a rollback has `fsm.by`.
"""

import time
from collections.abc import Iterator, Sequence
from typing import Any, Self

from attrs import Factory, define

from fsm import Attempt, Escalation, Failure, State, Status, Transition
from fsm.ports.read import Meaning
from fsm.ports.store import ForkSafeLock

from ._extras import needs_extra

with needs_extra("otel", "OpenTelemetry"):
    from opentelemetry import trace

__all__ = ["SpanHook"]

_Attributes = dict[str, Any]

_INHERITED = {"fsm.run_id", "fsm.workflow", "fsm.stage", "fsm.task", "fsm.item"}
_AT_WORK = State.RUNNING, State.VERIFYING, State.PACS, State.CALIBRATING
_STOPPED = State.BLOCKED, State.ESCALATED
_DONE_WITHOUT = Meaning.DEFERRED | Meaning.REPLACED


class SpanHook:
    """Pass it as `on_transition=`. One hook serves any number of runs at once, of one store.

    Spans end when their run is done, stops or is interrupted. Leaving the `with` block ends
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
                if Meaning.WAIT_INTERRUPTED in transition.means:
                    return  # another task's transition has ended the run's span
                self._runs[run_id] = self._start(
                    f"run {transition.workflow}", None, _of_run(transition)
                )
            self._follow(self._runs[run_id], transition)
            if transition.paused or transition.status is not Status.RUNNING:
                _conclude(self._runs.pop(run_id), transition)

    def span_of(self, attempt: Attempt) -> trace.Span:
        """The attempt's span, to be the parent of a handler's own. If none is open, a no-op."""
        with self._lock:
            run = self._runs.get(attempt.run_id)
            node = run and run.at(attempt.address.path)
            return node.attempt.span if node and node.attempt else trace.INVALID_SPAN

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            while self._runs:
                self._runs.popitem()[1].end()

    def _follow(self, run: "_Node", transition: Transition) -> None:
        path = transition.address.path
        if Meaning.WITHDRAWN in transition.means:
            if len(path) == 1:
                _add_event(run.span, transition)
            if (parent := run.at(path[:-1])) and path[-1] in parent.parts:
                parent.parts.pop(path[-1]).end()
            return
        nodes = [run]
        for name, (title, attributes) in zip(path, _spans_to(transition), strict=True):
            parent = nodes[-1]
            if name not in parent.parts:
                parent.parts[name] = self._start(title, parent, attributes)
            nodes.append(parent.parts[name])
        parent, part = nodes[-2:]
        if self._follow_wait(part, transition):
            _count_spending(nodes, transition)
            return
        # In a new process, the first news of an attempt can be from its middle, or its end.
        if not part.attempt and (transition.source in _AT_WORK or transition.target in _AT_WORK):
            part.attempt = self._start(f"attempt {title.partition(' ')[2]}", part)
        _add_event((part.attempt or part).span, transition)
        _count_spending(nodes, transition)
        _note_on_attempt(part, transition)
        part.span.set_attributes(_result(transition) | {"fsm.attempt": transition.attempt})
        if Meaning.NOT_TAKEN in transition.means:
            part.span.set_attributes(_attributes(taken=False))
        part.error = (
            (transition.failure or part.error or part.error_within())
            if _gave_up(transition)
            else None
        )
        if transition.target is State.DONE:
            parent.parts.pop(path[-1]).end()

    def _follow_wait(self, part: "_Node", transition: Transition) -> bool:
        """One span stands for a wait and all its tries. Says whether the transition is of it."""
        if Meaning.HELD_UP in transition.means:
            if not part.wait:
                service = _attributes(service=transition.service)
                part.wait = self._start(f"wait {transition.service}", part.attempt or part, service)
                _add_event(part.wait.span, transition)
            part.wait.tries += transition.failure is not None
            part.wait.span.set_attributes(_attributes(failed_tries=part.wait.tries))
            part.wait.until = None
        elif part.wait and transition.in_wait:
            part.wait.until = part.wait.until or time.time_ns()
        elif part.wait:
            if Meaning.OUT_OF_PATIENCE in transition.means:
                part.wait.error = transition.failure
            part.wait.end()
            part.wait = None
        return part.wait is not None

    def _start(self, title: str, parent: "_Node | None", own: _Attributes | None = None) -> "_Node":
        context = trace.set_span_in_context(parent.span) if parent else None
        attributes = (parent.inherited if parent else {}) | (own or {})
        span = self._tracer.start_span(title, context, attributes=attributes)
        return _Node(span, {key: attributes[key] for key in attributes if key in _INHERITED})


def _spans_to(transition: Transition) -> Iterator[tuple[str, _Attributes]]:
    """A title and attributes for each name in the path. A tracer groups spans by their title."""
    for at, items in zip(transition.address.lineage, transition.batch_sizes, strict=True):
        yield f"stage {at.stage}", _attributes(stage=str(at.of_stage), items=items)
        if at.task and items is None:
            yield f"task {at.task}", _attributes(task=at.task)
        elif at.task:
            yield f"item {at.stage}", _attributes(item=int(at.task))


@define
class _Node:
    """An open span, and those under it."""

    span: trace.Span
    inherited: _Attributes  # by the spans under it
    parts: "dict[str, _Node]" = Factory(dict)  # stages, tasks or items
    attempt: "_Node | None" = None
    wait: "_Node | None" = None  # for a service, over all its tries
    tries: int = 0  # of a wait, that failed
    until: int | None = None  # when the try under way began, which may turn out to end the wait
    # Kept to the end, since a fallback or an answer can still undo it.
    error: Failure | Escalation | None = None
    cost: float = 0.0
    tokens: int = 0
    seen: tuple[float, int] | None = None  # the totals in its latest transition

    def at(self, path: Sequence[str]) -> "_Node | None":
        node = self.parts.get(path[0]) if path else self
        return node.at(path[1:]) if node and path else node

    def error_within(self) -> Failure | Escalation | None:
        return next((part.error for part in self.parts.values() if part.error), None)

    def end(self) -> None:
        for node in filter(None, (*self.parts.values(), self.wait, self.attempt)):
            node.end()
        if self.error is not None:
            self.span.set_status(trace.StatusCode.ERROR, self.error.reason)
            self.span.set_attribute("error.type", str(self.error.kind))
        self.span.end(self.until)


def _of_run(transition: Transition) -> _Attributes:
    """With the GenAI conventions. Their later releases name the agent in place of the workflow."""
    return _attributes(run_id=transition.run_id, workflow=transition.workflow) | {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.workflow.name": transition.workflow,
        "gen_ai.agent.name": transition.workflow,
    }


def _count_spending(nodes: list[_Node], transition: Transition) -> None:
    """Each span has what was spent while it was open. `nodes` lead from the run to the part.

    A transition has its part's total, which includes what its parts have spent.
    """
    *outer, part = nodes
    before, part.seen = part.seen, (transition.cost, transition.tokens)
    if before is None or before == part.seen:
        return
    cost, tokens = transition.cost - before[0], transition.tokens - before[1]
    for node in outer:
        node.seen = node.seen and (round(node.seen[0] + cost, 10), node.seen[1] + tokens)
    for node in (*nodes, *(node.attempt for node in nodes if node.attempt)):
        node.cost, node.tokens = round(node.cost + cost, 10), node.tokens + tokens
        node.span.set_attributes(_attributes(cost=node.cost, tokens=node.tokens))


def _note_on_attempt(part: _Node, transition: Transition) -> None:
    if not (attempt := part.attempt):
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
        part.attempt = None


def _conclude(run: _Node, transition: Transition) -> None:
    status = "paused" if transition.paused else transition.status
    run.span.set_attributes(_attributes(status=status, rule=transition.rule))
    if escalation := transition.escalation:
        run.span.set_attributes(
            _attributes(escalation=escalation.id, signal=escalation.signal, kind=escalation.kind)
        )
        if not escalation.is_approval:
            run.error = escalation
            if stage := run.parts.get(escalation.stage):
                stage.error = escalation
    run.end()


def _gave_up(transition: Transition) -> bool:
    done_without = transition.source in _STOPPED and transition.means & _DONE_WITHOUT
    return transition.target in _STOPPED or bool(done_without)


def _result(transition: Transition) -> _Attributes:
    failure = transition.failure
    return _attributes(
        state=transition.target,
        rule=transition.rule,
        outcome=transition.outcome,
        score=transition.score,
        kind=failure and failure.kind,
        service=transition.service,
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


def _attributes(**values: Any) -> _Attributes:
    """Exporters take no `None`, and only plain strings."""
    return {
        f"fsm.{name}": str(value) if isinstance(value, str) else value
        for name, value in values.items()
        if value is not None
    }
