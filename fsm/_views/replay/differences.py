"""The first difference between two decisions on one input, and how to say it.

Two decisions agree when the same rules fire in the same order, for the same stage or task, to the
same state and with the same changes. Another release may word its feedback and reasons differently.
"""

import json
from itertools import zip_longest
from typing import Any

from attrs import evolve, frozen

from ..._errors import RefusedError
from ..._log.format import converter
from ..._machine.address import Address
from ..._machine.state import Event, OpenAction, Step, Stop


@frozen(kw_only=True)
class Divergence:
    """`then` and `now` are rule names, or `None` where no rule fired."""

    event: int
    stage: str | None
    task: str | None
    then: str | None
    now: str | None
    how: str

    def __str__(self) -> str:
        where = f" ({Address(self.stage, self.task)})" if self.stage else ""
        return f"event {self.event}{where}: {self.how}"


def difference(recorded: Event, again: Event) -> Divergence | None:
    for then, now in zip_longest(recorded.steps, again.steps):
        if not (then and now) or _identity(then) != _identity(now):
            return _divergence(recorded, then, now, _other_rule(then, now))
        if recorded.rulebook != again.rulebook:
            then, now = _without_words(then), _without_words(now)
        if then.changes != now.changes:
            return _divergence(recorded, then, now, _other_changes(then, now, recorded.at))
    return None


def refusal(recorded: Event, error: RefusedError) -> Divergence:
    then = next(iter(recorded.steps), None)
    return _divergence(recorded, then, None, f"then {_described(then)}, now it is refused: {error}")


def _divergence(event: Event, then: Step | None, now: Step | None, how: str) -> Divergence:
    step = then or now
    return Divergence(
        event=event.seq,
        stage=step.stage if step else None,
        task=step.task if step else None,
        then=then.rule if then else None,
        now=now.rule if now else None,
        how=how,
    )


def _identity(step: Step) -> tuple[str | None, ...]:
    return step.rule, step.stage, step.task, step.to


def _without_words(step: Step) -> Step:
    changes = {
        name: evolve(value, reason="") if isinstance(value, Stop) else value
        for name, value in step.changes.items()
        if not name.endswith("feedback")
    }
    return evolve(step, changes=changes)


def _described(step: Step | None) -> str:
    return f"{step.rule} (to {step.to})" if step else "no rule"


def _other_rule(then: Step | None, now: Step | None) -> str:
    how = f"then {_described(then)}, now {_described(now)}"
    if then and now and (then.stage, then.task) != (now.stage, now.task):
        return f"{how} for {now.task or now.stage!r}"
    return how


def _other_changes(then: Step, now: Step, at: float) -> str:
    def shown(step: Step, name: str) -> Any:
        if name not in step.changes:
            return "unchanged"
        value = step.changes[name]
        if isinstance(value, OpenAction) and value.until is not None:
            return f"a wait of {value.until - at:.3g} s"
        return json.loads(json.dumps(value, default=converter.unstructure))

    parts = []
    for name in then.changes | now.changes:
        if then.changes.get(name, ...) != now.changes.get(name, ...):
            was, becomes = shown(then, name), shown(now, name)
            if isinstance(was, dict) and isinstance(becomes, dict):
                was, becomes = _without(was, becomes), _without(becomes, was)
            parts.append(f"{name} was {was!s:.200} and is now {becomes!s:.200}")
    return f"{then.rule} both times, but {'; '.join(parts)}"


def _without(record: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if other.get(key, ...) != value}
