"""What happened to one stage or task, in a few lines and in a user's words."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from ..._classify import summary_line
from ..._machine.failure import Failure
from ..._machine.meaning import Meaning
from ..._machine.service import Held
from ..._machine.state import Intervention
from ..._machine.table import SECTIONS, meaning_of
from ..._machine.vocabulary import State
from ..state import StageState
from ..text import gist
from .graph import shortened

_FIRST, _LAST = 3, 5  # lines that are kept of a longer story
_LONGEST_REASON = 44
_ANSWERS = {row.name for row in SECTIONS["Answers"]}
_FAILED_IN = {
    State.RUNNING: "failed",
    State.VERIFYING: "failed a check",
    State.PACS: "rated too low",
    State.CALIBRATING: "failed review",
    State.DONE: "sent back",
}


class Footstep(NamedTuple):
    """An entry of `Unit.path`."""

    rule: str
    to: State
    event: int
    attempt: int
    fallback: str | None
    failure: Failure | None
    held: Held | None


class _Line(NamedTuple):
    what: str
    reason: str = ""
    attempt: int | None = None  # if it is about one; alike ones in a row share a line


def footsteps(unit: StageState) -> list[Footstep]:
    return [Footstep(*entry) for entry in unit._path]


def story_of(unit: StageState, people: Mapping[int, Intervention]) -> list[str]:
    lines: list[_Line] = []
    for line in _lines(unit, people):
        if line.what.startswith("waited for"):  # it stands for the start of the outage too
            while lines and lines[-1].reason and gist(lines[-1].reason) == gist(line.reason):
                lines.pop()
            if lines and lines[-1].what == line.what:
                line = max(lines.pop(), line, key=lambda either: bool(either.reason))
        elif line.what == "passed" and lines and lines[-1].what.startswith("waited for"):
            line = _Line("passed")
        lines.append(line)
    alike = groupby(lines, lambda line: (line.what, gist(line.reason)))
    told = [_in_words(list(group)) for _, group in alike]
    if len(told) > _FIRST + _LAST + 1:
        told[_FIRST:-_LAST] = [f"… and {len(told) - _FIRST - _LAST:,} more"]
    return told


def _lines(unit: StageState, people: Mapping[int, Intervention]) -> Iterator[_Line]:
    source = State.PENDING
    for step in footsteps(unit):
        means, person = meaning_of(step.rule), people.get(step.event)
        reason = summary_line(step.failure.reason) if step.failure else ""
        if step.held and Meaning.HELD_UP in means:
            yield _Line(f"waited for {step.held.service.name}", reason)
        elif Meaning.OUT_OF_PATIENCE in means:
            yield _Line("gave up waiting")
        elif step.failure and Meaning.TIDYING in means:
            yield _Line("an undo or a lookup failed", reason)
        elif step.failure and (Meaning.GATE_BROKE in means or source not in _FAILED_IN):
            yield _Line("a gate broke", reason)
        elif step.failure:
            yield _about_work(step, _FAILED_IN[source], reason)
        elif Meaning.UNDONE in means:
            yield _Line("an effect was undone")
        elif person and step.rule in _ANSWERS:
            yield _Line(f"{person.by or 'a person'} answered {person.choice}")
        elif Meaning.REOPENED in means and unit.attempts and step.attempt:
            yield _Line("reopened" + (f" by {person.by or 'a person'}" if person else ""))
        elif source is State.CALIBRATING and step.to is State.DONE and not (person or unit.tasks):
            yield _about_work(step, "passed")
        source = step.to


def _about_work(step: Footstep, what: str, reason: str = "") -> _Line:
    if step.fallback:
        return _Line(f"fallback {step.fallback} {what}", reason)
    return _Line(what, reason, step.attempt)


def _in_words(alike: list[_Line]) -> str:
    first, last = alike[0], alike[-1]
    if first.attempt != last.attempt:
        words = f"attempts {first.attempt} to {last.attempt} {last.what}"
    else:
        words = last.what if last.attempt is None else f"attempt {last.attempt} {last.what}"
        words += f" ({len(alike):,} times)" if alike[1:] else ""
    return f"{words}: {shortened(last.reason, _LONGEST_REASON)}" if last.reason else words
