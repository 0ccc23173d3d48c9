"""Rebuilding a log of format 1 from its inputs.

Every store keeps the decisions too, so its old logs just load. But an early Temporal history has
only the inputs, and its past has to be decided again as it was then.
"""

import re
from functools import cache

from attrs import evolve

from .._machine import changes
from .._machine.decide import Choose, decide, machine_of
from .._machine.inputs import Input
from .._machine.state import Changes
from .._machine.table import RULES, Rule
from .._machine.turn import Trigger, Turn
from . import codec
from .chain import FIRST, Chain


def write_format_1(log: Chain, received: Input, at: float) -> str:
    log.begin(received, at)
    event = decide(log.run, received, at, choose=_choose)
    return log.append(codec.encode(event, None if log.version else FIRST, None), FIRST)


def _choose(turn: Turn) -> Rule | None:
    if turn.failure and turn.rejections:  # equal reasons were not folded
        turn.failure = evolve(turn.failure, reason="\n".join(v.reason for v in turn.rejections))
    if turn.failure and turn.failure.rule == "rated_red":  # whatever the threshold was
        turn.failure = evolve(turn.failure, reason=re.sub(r"\(.*;", "(RED);", turn.failure.reason))
    if turn.sender and turn.trigger in (Trigger.REOPEN, Trigger.REROUTE, Trigger.DETOUR):
        later = f"The later stage {turn.sender.stage!r} failed: "
        turn.feedback = turn.feedback.removeprefix(later)
    return _machine()(turn)


@cache
def _machine() -> Choose:
    """The other rules that came later need a feature that no workflow of format 1 has."""
    later = "fallback_retried", "fallback_redone", "revisions_spent"
    return machine_of([_as_it_was(rule) for rule in RULES.values() if rule.name not in later])


def _as_it_was(rule: Rule) -> Rule:
    def without_first_output(turn: Turn) -> Changes:
        return rule.change(turn) | {"first_output": None, "first_feedback": ""}

    def with_all_feedback(turn: Turn) -> Changes:
        texts = turn.feedback or turn.unit.feedback, turn.answer.note
        return rule.change(turn) | {"feedback": "\n".join(filter(None, texts))}

    if rule.change is changes.fall_back:
        return evolve(rule, change=without_first_output)
    if rule.change in (changes.ask_again, changes.retry_as_told, changes.retry_gate_as_told):
        return evolve(rule, change=with_all_feedback)
    return rule
