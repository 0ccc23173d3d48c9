"""What happened to one stage or task, in a few lines and in a user's words."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from ..._classify import summary_line
from ..._machine.meaning import Meaning
from ..._machine.table import SECTIONS
from ..._machine.vocabulary import State
from ..answers import Given
from ..records import Entry
from ..text import gist, shortened
from ..view import Part

_FIRST, _LAST = 3, 5  # lines that are kept of a longer story
_LONGEST_REASON = 44
_ANSWERS = {rule.name for rule in SECTIONS["Answers"]}
_FAILED_IN = {
    State.RUNNING: "failed",
    State.VERIFYING: "failed a check",
    State.PACS: "rated too low",
    State.CALIBRATING: "failed review",
    State.DONE: "sent back",
}


class _Line(NamedTuple):
    what: str
    reason: str = ""
    attempt: int | None = None  # if it is about one; alike ones in a row share a line


def story_of(part: Part, answers: Mapping[int, Given]) -> list[str]:
    """`answers` are the run's, by event."""
    lines: list[_Line] = []
    for line in _lines(part, answers):
        has_waited = lines and lines[-1].what.startswith("waited for")
        if has_waited and line.what == lines[-1].what:  # it queued, before or after it failed
            line = max(lines.pop(), line, key=lambda either: bool(either.reason))
        elif has_waited and line.what == "passed":
            line = _Line("passed")
        lines.append(line)
    alike = groupby(lines, lambda line: (line.what, gist(line.reason)))
    story = [_in_words(list(group)) for _, group in alike]
    if len(story) > _FIRST + _LAST + 1:
        story[_FIRST:-_LAST] = [f"… and {len(story) - _FIRST - _LAST:,} more"]
    return story


def _lines(part: Part, answers: Mapping[int, Given]) -> Iterator[_Line]:
    """The failures that began an outage are no longer in `past.failures`: the wait covers them."""
    past, has_tasks = part.history, part.parts and not part.child
    failures = {failed.entry.number for failed in past.failures}
    fallbacks = {a.start.attempt: a.start.approach for a in past.attempts if a.start.impact}

    def of_work(t: Entry, what: str, reason: str = "") -> _Line:
        if t.attempt in fallbacks:
            return _Line(f"fallback {fallbacks[t.attempt]} {what}", reason)
        return _Line(what, reason, t.attempt)

    for t in past.entries:
        reason, answer = summary_line(t.failure.reason) if t.failure else "", answers.get(t.event)
        person = answer and (answer.by or "a person")
        if Meaning.HELD_UP in t.means:
            yield _Line(f"waited for {t.service}", reason)
        elif Meaning.WAITS in t.means:
            yield _Line(f"waited for {t.call}")
        elif Meaning.OUT_OF_PATIENCE in t.means:
            yield _Line("gave up waiting")
        elif t.failure and Meaning.SETTLING in t.means:
            yield _Line("an undo or a lookup failed", reason)
        elif t.failure and t.number not in failures:
            continue
        elif t.failure and (Meaning.GATE_BROKE in t.means or t.source not in _FAILED_IN):
            yield _Line("a gate broke", reason)
        elif t.failure:
            yield of_work(t, _FAILED_IN[t.source], reason)
        elif Meaning.UNDONE in t.means:
            yield _Line("an effect was undone")
        elif answer and t.rule in _ANSWERS:
            yield _Line(f"{person} {answer.words}")
        elif Meaning.REOPENED in t.means and t.attempt:
            yield _Line(f"reopened by {person}" if person else "reopened")
        elif (t.source, t.target) == (State.CALIBRATING, State.DONE) and not (person or has_tasks):
            yield of_work(t, "passed")


def _in_words(alike: list[_Line]) -> str:
    first, last = alike[0], alike[-1]
    if first.attempt != last.attempt:
        words = f"attempts {first.attempt} to {last.attempt} {last.what}"
    else:
        words = last.what if last.attempt is None else f"attempt {last.attempt} {last.what}"
        words += f" ({len(alike):,} times)" if alike[1:] else ""
    return f"{words}: {shortened(last.reason, _LONGEST_REASON)}" if last.reason else words
