"""What the rest of a record, or a new rule, says about one recorded result."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from attrs import evolve

from ..._classify import ErrorRule
from ..._classify.rules import matches
from ..._errors import DefinitionError
from ..._machine.inputs import Answered, Failed, Queued, RolledBack
from ..._machine.policy import TRANSIENT_KINDS
from ..._machine.queries import is_last_try
from ..._machine.service import Holdup
from ..._machine.state import Event, Run, Step, Unit
from ..._machine.vocabulary import Choice

# Failures that no rule is asked about: the work named the kind, or there was no error to read.
_NOT_CLASSIFIED = {"declared", "crash", "cancelled", "nonsense", "not_json", "over_limit"}


class Hindsight:
    def __init__(self, events: Sequence[Event]) -> None:
        self._outages = _starts_of_outages(events)
        self._later: dict[Unit, str] = {}  # recorded units whose later tries are evidence, and why

    def follow(self, run: Run, event: Event) -> None:
        """Call it before the event is applied to the recorded run."""
        received = event.input
        if isinstance(received, Answered | RolledBack):
            for step in event.steps:
                unit = _existing(run, step)
                if unit and _only_tries_again(received, unit):
                    self._later[unit] = f"after a retry by {received.by or 'a person'}"
                elif unit:
                    self._later.pop(unit, None)
        elif event.seq in self._outages and isinstance(received, Failed):
            self._later.setdefault(run.open[received.action], "after an outage")

    def why_later(self, unit: Unit | None) -> str | None:
        return self._later.get(unit) if unit else None

    def is_of_outage(self, event: Event) -> bool:
        held_up = isinstance(event.input, Failed | Queued) and event.input.holdup is not None
        return held_up or event.seq in self._outages

    def with_outage(self, event: Event, failed: Failed, unit: Unit) -> Failed:
        """Blames the service for a last try's failure, if an outage turned out to begin there."""
        holdup = self._outages.get(event.seq)
        return (
            evolve(failed, holdup=holdup)
            if holdup and is_last_try(unit, failed.failure.kind)
            else failed
        )


def _existing(run: Run, step: Step) -> Unit | None:
    """An event's later steps can be of items and children that it has yet to make."""
    try:
        return run.unit_of(step)
    except KeyError:
        return None


def _only_tries_again(answer: Answered | RolledBack, unit: Unit) -> bool:
    """Whether the answer changed nothing. A note may have, unless the failure was transient."""
    if not isinstance(answer, Answered) or answer.choice is not Choice.RETRY:
        return False
    is_transient = unit.stop is not None and unit.stop.kind in TRANSIENT_KINDS
    return not (answer.assignee or answer.has_value) and (is_transient or not answer.note)


def _starts_of_outages(events: Sequence[Event]) -> dict[int, Holdup]:
    """By event, the failures that a later report put down to an outage."""
    found = {}
    failures: dict[Hashable, list[Event]] = defaultdict(list)
    for event in events:
        if isinstance(event.input, Failed) and event.steps:
            step, holdup = event.steps[0], event.input.holdup
            earlier = failures[step.path, step.stage, step.task]
            if not holdup:
                earlier.append(event)
                continue
            for forgiven, start in enumerate(earlier[max(len(earlier) - holdup.forgiven, 0) :]):
                found[start.seq] = evolve(holdup, until=start.at, forgiven=forgiven)
            earlier.clear()
    return found


def checked(rules: Any) -> tuple[ErrorRule, ...]:
    if not isinstance(rules, list | tuple) or not all(isinstance(r, ErrorRule) for r in rules):
        raise DefinitionError(f"rules must be a list of fsm.ErrorRule, not {rules!r:.60}")
    for rule in rules:
        if not isinstance(rule.match, str | re.Pattern | type):
            raise DefinitionError(
                f"the rule {rule.name!r} matches with a function, and a log has only an error's "
                "text: try it as a regular expression"
            )
    return tuple(rules)


def reclassified(failed: Failed, rules: Sequence[ErrorRule]) -> Failed:
    failure = failed.failure
    if failure.rule in _NOT_CLASSIFIED or failed.cut_short or failed.halted or failed.at_limit:
        return failed
    rule = next((rule for rule in rules if _fits(rule, failure.reason)), None)
    if rule is None or rule.kind is failure.kind:
        return failed
    failure = evolve(failure, kind=rule.kind, rule=rule.name)
    return evolve(
        failed, failure=failure, holdup=failed.holdup if rule.kind in TRANSIENT_KINDS else None
    )


def _fits(rule: ErrorRule, reason: str) -> bool:
    """A type is known by its name, which begins the text of an error and of each cause."""
    if isinstance(rule.match, type):
        return bool(re.search(rf"(^|\ncaused by ){re.escape(rule.match.__name__)}\b", reason))
    return matches(rule, reason, reason)
