"""What happened to one stage, task or item, in order and in a user's words.

A run's page and its Markdown report tell all of it, and its diagram tells the turning points.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from attrs import Factory, evolve, frozen

from .._machine.inputs import Noted, Produced, Rated, Reviewed
from .._machine.meaning import Meaning
from .._machine.state import Cause
from .._machine.table import SECTIONS, STOPPED
from .._machine.vocabulary import Outcome, Settled, State
from .._replies import is_reply
from . import conversation
from .calls import Call
from .records import AttemptRecord, Entry, Result
from .text import counted, masked, shortened, spending
from .view import Part, View

_ENDS = 250  # moments at each end of a story, between which steps are only counted
_LONGEST_CALL = 160
_BEYOND_ATTEMPTS = Meaning.HELD_UP | Meaning.OUT_OF_PATIENCE | Meaning.SETTLING
_TROUBLE = "failure", "wait", "answer", "stop"
_ANSWERS = {rule.name for rule in SECTIONS["Answers"]}
_FAILED_IN = {
    State.RUNNING: "failed",
    State.VERIFYING: "failed a check",
    State.PACS: "rated too low",
    State.CALIBRATING: "failed review",
    State.DONE: "sent back",
}
_HOW = {
    Settled.LOOKUP: "settled by its lookup",
    Settled.REPEAT: "sent again to learn its result",
    Settled.FOUND: "made already",
    Settled.PERSON: "settled by a person",
}
_ASIDES = {
    Meaning.INTERRUPTED: "interrupted, which spends no attempt",
    Meaning.NOT_TAKEN: "not taken, since its `when` said no",
    Meaning.DEFERRED: "deferred: the run goes on without it",
    Meaning.REPLACED: "its alternative path runs instead",
    Meaning.WITHDRAWN: "withdrawn, since earlier work is done again",
}


@frozen
class Moment:
    """One line of a story, and the values that belong to it, by their captions.

    Attributes:
        kind: `attempt`, `model`, `step`, `effect`, `reuse`, `failure`, `wait`, `answer`, `undo`,
            `stop`, `passed` or `aside`.
        attempt: The one whose verdict it is. `what` then begins with "attempt" and this number.
    """

    kind: str
    what: str
    values: dict[str, Any] = Factory(dict)
    marks: tuple[str, ...] = ()
    spent: str = ""
    attempt: int | None = None

    @property
    def texts(self) -> list[tuple[str, str]]:
        """The values that say something, masked and cut."""
        return [(key, masked(v)) for key, v in self.values.items() if v not in (None, "")]


_GOES_ON = Moment("aside", "went on from its recorded calls, which spends no attempt")


class Story(NamedTuple):
    """A part `is_gone` if a later list or workflow has removed it."""

    part: Part
    moments: list[Moment]
    is_gone: bool

    @property
    def has_calls(self) -> bool:
        return any(moment.kind in ("model", "step", "effect") for moment in self.moments)

    @property
    def has_trouble(self) -> bool:
        return bool(self.part.shortfall) or any(moment.kind in _TROUBLE for moment in self.moments)


def stories_of(run: View) -> list[Story]:
    """Of the parts that are worth listing, and then of removed ones that had calls or trouble."""
    reader = StoryReader(run, run.calls)
    listed = [Story(part, reader.story(part), False) for part in run.walk(listed=True)]
    gone = (Story(part, reader.story(part), True) for part in run.gone)
    return listed + [story for story in gone if story.has_trouble or story.has_calls]


def effects_of(run: View) -> list[Moment]:
    """All of them, since most items of a large batch have no story. A lone part's story has all."""
    parts = run.ever
    made = [(t.event, part) for part in parts for t in part.history.entries if t.is_first]
    where = dict(made if parts[1:] else [])
    effects = (call for call in run.calls if call.is_effect and call.event in where)
    return [_of_call(call, {"In": where[call.event].title}) for call in effects]


class StoryReader:
    """Reads the story of any part of one run. It is quicker without the `calls`."""

    def __init__(self, run: View, calls: Iterable[Call] = ()) -> None:
        self._run, self._answers = run, {answer.event: answer for answer in run.answers}
        self._calls = {call.event: call for call in calls}
        self._reused: defaultdict[int, list[Call]] = defaultdict(list)
        for call in self._calls.values():
            for event in call.reused_at:
                self._reused[event].append(call)

    def story(self, part: Part) -> list[Moment]:
        moments: list[Moment] = []
        for moment in _with_reuse_joined(self._moments(part)):
            last = moments[-1] if moments else _GOES_ON
            if moment.kind == "wait" and moment.what == last.what:
                # An outage is one wait, also if the work only queued before or after it failed.
                moments[-1] = max(last, moment, key=lambda either: bool(either.values))
            elif moment is not _GOES_ON or (last.attempt and not part.parts):
                moments.append(moment)
        return list(_folded(moments))

    def _moments(self, part: Part) -> Iterator[Moment | Call]:
        """A `Call` among them is one that was reused at that point."""
        past, has_tasks = part.history, bool(part.parts and not part.child)
        starts = {attempt.start.number: attempt for attempt in past.attempts}
        # Its parts' stories have its first attempt. A team that had only stopped just goes on.
        later = pairwise(past.attempts)
        redone = {b.start.number for a, b in later if part.child or a.result is not Result.STOPPED}
        # The failures that began an outage are left out, since its wait is shown in their place.
        failures = {failed.entry.number for failed in past.failures}
        for t, after in zip(past.entries, [*past.entries[1:], None], strict=False):
            if t.number in starts:
                if not part.parts or t.number in redone:
                    yield _of_attempt(starts[t.number])
            elif Meaning.WORK_STARTED in t.means:
                yield Moment("attempt", t.effort, {"Told": t.feedback})
            elif (t.source, t.target) == (State.PENDING, State.RUNNING):
                yield _GOES_ON
            if t.is_first:
                yield from self._of_input(t)
            is_told = not t.failure or t.number in failures or t.means & _BEYOND_ATTEMPTS
            if is_told and (turn := self._turn(t, has_tasks)):
                yield turn
            goes_on = after and after.event == t.event  # to a fallback, for instance
            is_own = t.stop and not (t.stop.task or t.stop.of_child)
            if is_own and t.target in STOPPED and t.source not in STOPPED and not goes_on:
                yield _of_stop(t)

    def _of_input(self, t: Entry) -> Iterator[Moment | Call]:
        if (call := self._calls.get(t.event)) and not (t.in_wait and t.service and call.error):
            yield _of_call(call, {})
        yield from self._reused.get(t.event, ())
        match self._run.events[t.event - 1].input:
            case Produced(value=value) if Meaning.OUTPUT in t.means:
                yield Moment("aside", "gave its output", {"": value})
            case Produced(value=value) if t.source is State.CALIBRATING and not t.of_merge:
                is_fork = Meaning.ROUTINE in t.means  # or else it is a merge
                yield Moment("aside", t.reason, {"": value if is_fork else None})
            case Rated(rating=rating) if not t.failure:
                yield Moment("aside", f"rated itself {rating.score}")
            case Reviewed(verdict=verdict):
                score = "" if verdict.score is None else f", with a score of {verdict.score}"
                what = f"the review {verdict.gate} {'passed' if verdict.passed else 'rejected'} it"
                yield Moment("aside", what + score, {"Said": None if t.failure else verdict.reason})
            case Noted(topic="watchdog", data=finding):
                yield Moment("aside", "the watchdog stepped in", {"Finding": finding})

    def _turn(self, t: Entry, has_tasks: bool) -> Moment | None:
        means, failure, answer = t.means, t.failure, self._answers.get(t.event)
        person = answer and (answer.by or "a person")
        why = {"Reason": failure.reason, "Traceback": failure.traceback} if failure else {}
        if Meaning.HELD_UP in means:
            return Moment("wait", f"waited for {t.service}", why)
        if Meaning.WAITS in means:
            return Moment("wait", f"waited for {t.call}")
        if (woken := t.changes.get("woken")) and woken.message:
            return Moment("aside", t.call or "", {"Message": self._run.value(woken.message)})
        if Meaning.OUT_OF_PATIENCE in means:
            return Moment("failure", "gave up waiting")
        if failure and Meaning.SETTLING in means:
            return Moment("failure", "an undo or a lookup failed", why)
        if failure and (Meaning.GATE_BROKE in means or t.source not in _FAILED_IN):
            return Moment("failure", "a gate broke", why)
        if failure:
            what = "could not be merged" if t.of_merge else _FAILED_IN[t.source]
            what = "crashed" if failure.rule == "crash" else what
            return _verdict(t, Moment("failure", what, why, (failure.kind,)))
        if Meaning.UNDONE in means:
            return Moment("undo", "an effect was undone", {"Call": t.call})
        if answer and t.rule in _ANSWERS:
            given = getattr(self._run.events[t.event - 1].input, "value", None)
            return Moment("answer", f"{person} {answer.words}", {"Note": answer.note, "": given})
        if Meaning.REOPENED in means and t.attempt:
            return Moment("answer", f"reopened by {person}" if person else "reopened")
        if (t.source, t.target) == (State.CALIBRATING, State.DONE) and not (person or has_tasks):
            marks = ("degraded",) * (t.outcome is Outcome.DEGRADED)
            return _verdict(t, Moment("passed", "passed", marks=marks))
        return next((Moment("aside", what) for key, what in _ASIDES.items() if key in means), None)


def _verdict(t: Entry, moment: Moment) -> Moment:
    if t.impact:
        return evolve(moment, what=f"fallback {t.approach} {moment.what}")
    return evolve(moment, what=f"attempt {t.attempt} {moment.what}", attempt=t.attempt)


def _of_attempt(attempt: AttemptRecord) -> Moment:
    start = attempt.start
    what = f"attempt {start.attempt}: fallback {start.approach}" if start.impact else start.effort
    spent = spending(attempt.cost, attempt.tokens, attempt.unpriced)
    return Moment("attempt", what, {"By": start.assignee, "Told": start.feedback}, spent=spent)


def _of_stop(t: Entry) -> Moment:
    assert t.stop
    if t.stop.cause is Cause.APPROVAL:
        return Moment("stop", "asked for approval", {"Reason": t.stop.reason})
    is_new = not t.failure or t.failure.reason != t.stop.reason
    return Moment("stop", "stopped", {"Why": t.reason, "Reason": t.stop.reason if is_new else None})


def _of_call(call: Call, where: dict[str, str]) -> Moment:
    marks = {
        "effect": call.is_effect,
        call.status: call.status != "done",
        _HOW.get(call.how, ""): call.how in _HOW,
        "reused later": call.reused_at,
    }
    what, given, values = call.summary, call.arguments, dict[str, Any]()
    is_model = call.name == "model" or is_reply(call.result)
    if is_model and (isinstance(given, str) or "messages" in (given or ())):
        what, values = conversation.model_of(given) or what, conversation.request(given)
    elif given is not None:
        whole = masked(conversation.call_in_words(call.name, given))
        what = shortened(whole, _LONGEST_CALL)
        values["Call"] = whole if whole[_LONGEST_CALL:] else None
    if is_model:
        values |= conversation.reply(call.result)
    else:
        values["Gave"] = conversation.unwrapped(call.result)
    return Moment(
        "effect" if call.is_effect else "model" if is_model else "step",
        what,
        where | values | {"Raised": call.error},
        tuple(mark for mark, applies in marks.items() if applies),
        spending(call.cost, call.tokens, call.unpriced),
    )


def _folded(moments: list[Moment]) -> Iterator[Moment]:
    """Between the ends of a long story, a row of steps becomes one line that counts them."""
    middle = range(_ENDS, len(moments) - _ENDS)
    rows = groupby(enumerate(moments), lambda n: n[0] in middle and n[1].kind in ("model", "step"))
    for may_fold, row in rows:
        kept = [moment for _, moment in row]
        gap = Moment("aside", f"... and {len(kept):,} more steps")
        yield from [gap] if may_fold and kept[1:] else kept


def _with_reuse_joined(told: Iterable[Moment | Call]) -> Iterator[Moment]:
    calls: list[Call] = []
    for each in *told, None:
        if isinstance(each, Call):
            calls.append(each)
            continue
        if calls:
            names = Counter(call.summary for call in calls).items()
            listed = ", ".join(name if n == 1 else f"{name} ({n:,} times)" for name, n in names)
            saved = spending(sum(call.cost for call in calls), sum(call.tokens for call in calls))
            what, calls = f"reused {counted(len(calls), 'call')} from the log", []
            yield Moment("reuse", what, {"Not made again": listed, "Saved": saved})
        if each:
            yield each
