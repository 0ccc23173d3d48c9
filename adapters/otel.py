"""OpenTelemetry spans for runs, stages, tasks and attempts, through the transition hook."""

import threading
from typing import Any, Self

from attrs import Factory, define

from fsm import Attempt, State, Status, Transition
from fsm.host import Meaning, meaning_of

from ._extras import needs_extra

with needs_extra("otel", "OpenTelemetry"):
    from opentelemetry import trace

__all__ = ["SpanHook"]

_AT_WORK = State.RUNNING, State.VERIFYING, State.PACS, State.CALIBRATING
_STOPPED = State.BLOCKED, State.ESCALATED
_DONE_WITHOUT = Meaning.DEFERRED | Meaning.REPLACED


class SpanHook:
    """Pass it as `on_transition=`. One hook serves any number of runs at once, of one store.

    Spans end when their run is done, rests or is interrupted. Leaving the `with` block ends
    those of runs that stopped without a transition, as when the store fails.
    """

    def __init__(self, *, tracer_provider: trace.TracerProvider | None = None) -> None:
        self._tracer = trace.get_tracer("recovery-fsm", tracer_provider=tracer_provider)
        self._runs: dict[str, _Node] = {}
        self._lock = threading.RLock()

    def __call__(self, transition: Transition) -> None:
        with self._lock:
            run_id = transition.run_id
            if run_id not in self._runs:
                if Meaning.WAIT_INTERRUPTED in meaning_of(
                    transition.rule
                ):  # told of by another task
                    return
                self._runs[run_id] = self._start("run", transition.workflow, None, transition)
            self._follow(self._runs[run_id], transition)
            if transition.paused or transition.status is not Status.RUNNING:
                _conclude(self._runs.pop(run_id), transition)

    def span_of(self, attempt: Attempt) -> trace.Span:
        """The attempt's span, to be the parent of a handler's own. If none is open, a no-op."""
        with self._lock:
            node = self._runs.get(attempt.run_id)
            for name in filter(None, (attempt.stage, attempt.task)):
                node = node and node.parts.get(name)
            return node.attempt.span if node and node.attempt else trace.INVALID_SPAN

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            while self._runs:
                self._runs.popitem()[1].end()

    def _follow(self, run: "_Node", transition: Transition) -> None:
        stage, task = transition.stage, transition.task
        if Meaning.WITHDRAWN in meaning_of(transition.rule):
            _add_event(run.span, transition)
            if stage in run.parts:
                run.parts.pop(stage).end()
            return
        parent = self._part(run, "stage", stage, transition) if task else run
        unit = self._part(parent, "task" if task else "stage", task or stage, transition)
        # In a new process, the first news of an attempt can be from its middle, or its end.
        if not unit.attempt and (transition.source in _AT_WORK or transition.target in _AT_WORK):
            unit.attempt = self._start("attempt", task or stage, unit, transition)
        _add_event((unit.attempt or unit).span, transition)
        _note_on_attempt(unit, transition)
        unit.span.set_attributes(_result(transition) | {"fsm.attempt": transition.attempt})
        _count_spending(run, parent, unit, transition)
        unit.error = _error(transition, unit.error) if _gave_up(transition) else None
        if transition.target is State.DONE:
            parent.parts.pop(task or stage).end()

    def _part(self, parent: "_Node", sort: str, name: str, transition: Transition) -> "_Node":
        if name not in parent.parts:
            parent.parts[name] = self._start(sort, name, parent, transition)
        return parent.parts[name]

    def _start(
        self, sort: str, name: str, parent: "_Node | None", transition: Transition
    ) -> "_Node":
        place = _attributes(
            run_id=transition.run_id,
            workflow=transition.workflow,
            stage=None if sort == "run" else transition.stage,
            task=None if sort in ("run", "stage") else transition.task,
        )
        context = trace.set_span_in_context(parent.span) if parent else None
        return _Node(self._tracer.start_span(f"{sort} {name}", context, attributes=place))


@define
class _Node:
    """An open span, and those under it."""

    span: trace.Span
    parts: "dict[str, _Node]" = Factory(dict)  # a run's stages, or a stage's tasks
    attempt: "_Node | None" = None
    error: str | None = None  # kept to the end, since a fallback or an answer can still undo it
    cost: float = 0.0
    tokens: int = 0
    seen: tuple[float, int] | None = None  # the totals in its latest transition

    def end(self) -> None:
        for node in filter(None, (*self.parts.values(), self.attempt)):
            node.end()
        if self.error is not None:
            self.span.set_status(trace.StatusCode.ERROR, self.error)
        self.span.end()


def _count_spending(run: _Node, parent: _Node, unit: _Node, transition: Transition) -> None:
    """Each span has what was spent while it was open. A transition has its unit's total."""
    totals = transition.cost, transition.tokens
    cost, tokens = (now - before for now, before in zip(totals, unit.seen or totals, strict=True))
    unit.seen = totals
    for node in {id(n): n for n in (run, parent, unit, unit.attempt) if n}.values():
        if cost or tokens:
            node.cost, node.tokens = round(node.cost + cost, 10), node.tokens + int(tokens)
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
        attempt.error = _error(transition, None)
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
            run.error = escalation.reason
            if stage := run.parts.get(escalation.stage):
                stage.error = escalation.reason
    run.end()


def _gave_up(transition: Transition) -> bool:
    done_without = transition.source in _STOPPED and meaning_of(transition.rule) & _DONE_WITHOUT
    return transition.target in _STOPPED or bool(done_without)


def _error(transition: Transition, otherwise: str | None) -> str | None:
    return transition.failure.reason if transition.failure else otherwise


def _result(transition: Transition) -> dict[str, Any]:
    failure = transition.failure
    return _attributes(
        state=transition.target,
        rule=transition.rule,
        outcome=transition.outcome,
        score=transition.score,
        kind=failure and failure.kind,
        classified_by=failure and failure.rule,
    )


def _add_event(span: trace.Span, transition: Transition) -> None:
    details = _attributes(
        stage=transition.stage,
        task=transition.task,
        error=_error(transition, None),
        wait_until=transition.wait_until,
        call=transition.call,
    )
    span.add_event(transition.rule, _result(transition) | details)


def _attributes(**values: Any) -> dict[str, Any]:
    """Exporters take no `None`, and only plain strings."""
    return {
        f"fsm.{name}": str(value) if isinstance(value, str) else value
        for name, value in values.items()
        if value is not None
    }
