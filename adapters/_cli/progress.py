"""Tells of a run as it goes, on stderr: a line for each transition that a person would care for."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

from attrs import Factory, define

from fsm import Attempt, Outcome, State, Transition
from fsm.host import LARGE_BATCH, Batch, Level, Meaning, Run, family, meaning_of, standing

from .._text import place
from .output import effort, say, shortened

_REASON_WIDTH = 200
_STILL = 600.0  # seconds between lines about a wait for a service
_COUNT_LINES = 20  # about as many tell how far a batch has come


def place_of(attempt: Attempt) -> str:
    return place("/".join((*attempt._path, attempt.stage)), attempt.task)


def news(transition: Transition) -> Iterator[tuple[str, str | None]]:
    """Lines, each with its colour."""
    means = meaning_of(transition.rule)
    if failure := transition.failure:
        reason = " ".join(failure.reason.split())
        cut = "..." if len(reason) > _REASON_WIDTH else ""
        what = f"{failure.kind} failure"
        if Meaning.GATE_BROKE in means:
            what = f"a gate broke ({failure.kind}), and the work is kept"
        elif Meaning.TIDYING in means:
            what = f"an undo or a lookup failed ({failure.kind})"
        yield f"{what}: {reason[:_REASON_WIDTH]}{cut}", "red"
    if Meaning.NOT_TAKEN in means:
        yield "not taken", None
    elif transition.outcome:
        score = "" if transition.score is None else f", score {transition.score}"
        passed = transition.outcome is Outcome.PASSED
        yield f"{transition.outcome}{score}", "green" if passed else "yellow"
    elif transition.wait_until:
        yield f"waiting {transition.wait_until - transition.at:.1f}s to try again", "yellow"
    elif Meaning.TEAM_STARTED in means:
        if transition.items is None:  # a batch is told of by its counts
            yield "the team starts", None
    elif Meaning.CHILD_STARTED in means:
        yield f"attempt {transition.attempt}, in its child workflow", None
    elif (transition.source, transition.target) == (State.PENDING, State.RUNNING):
        tactic = f", tactic {transition.tactic}" if transition.tactic else ""
        yield effort(transition) + tactic, None
    elif Meaning.GREEN in means:
        yield f"rated {transition.score} (GREEN)", None
    elif Meaning.YELLOW in means:
        yield f"rated {transition.score} (YELLOW)", "yellow"
    elif Meaning.ROUTINE not in means:
        yield transition.call or transition.reason, "yellow"


def _in_large_batch(levels: Sequence[Level]) -> bool:
    return any(level.task and (level.items or 0) > LARGE_BATCH for level in levels)


def _is_trouble(transition: Transition) -> bool:
    taken = Meaning.NOT_TAKEN not in meaning_of(transition.rule)
    return bool(transition.failure) or (taken and transition.outcome not in (None, Outcome.PASSED))


@define
class Tally:
    """How far a batch has come, at the same cost for each transition however large it is."""

    total: int
    standings: dict[str, str] = Factory(dict)
    counts: Counter[str] = Factory(lambda self: Counter(remaining=self.total), takes_self=True)

    def note(self, item: str, now: str) -> None:
        self.counts[self.standings.get(item, "remaining")] -= 1
        self.counts[now] += 1
        self.standings[item] = now

    def __str__(self) -> str:
        done, failed, waiting = (self.counts[name] for name in ("done", "failed", "waiting"))
        return str(Batch(self.total, done, failed, waiting, ()))


class Progress:
    """Plain lines, for a pipe or a log. An instance is a run's `on_transition` hook."""

    def __init__(self) -> None:
        self.tallies: dict[str, Tally] = {}  # by the stage's place
        # The places that wait for a service, each with what its present try has printed.
        self._held: dict[str, list[str]] = {}
        self._told: dict[tuple[str, str | None, bool], float] = {}  # when, by stage and service

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __call__(self, transition: Transition) -> None:
        if self._count(transition):
            self.tell(transition.stage, str(self.tallies[transition.stage]), None)
        if self._is_about_a_service(transition):
            return
        if not _in_large_batch(transition._levels) or _is_trouble(transition):
            for text, colour in news(transition):
                self.tell(place(transition.stage, transition.task), text, colour)

    def _is_about_a_service(self, transition: Transition) -> bool:
        """Tells of a wait for one as it begins and now and then, and not of each try."""
        where, means = place(transition.stage, transition.task), meaning_of(transition.rule)
        if Meaning.HELD_UP not in means:
            is_a_try = (transition.source, transition.target) == (State.PENDING, State.RUNNING)
            if where in self._held and transition._service and not _is_trouble(transition):
                return is_a_try
            if len(printed := self._held.pop(where, [])) == 1:
                say(printed[0], err=True)
            return False
        outermost, failure = transition._levels[0].stage, transition.failure
        key, is_new = (outermost, transition._service, bool(failure)), not self._held
        self._held[where] = []
        if is_new or transition.at >= self._told.get(key, 0) + _STILL:
            self._told[key] = transition.at
            cause = f": {shortened(failure.reason, _REASON_WIDTH)}" if failure else ""
            text = (
                f"waiting {'for' if failure else 'its turn at'} the service {transition._service!r}"
            )
            self.tell(where, f"{text}, which spends no attempt{cause}", "yellow")
        return True

    def _count(self, transition: Transition) -> bool:
        """Keeps the tally of the transition's batch, and says whether it is worth a line."""
        *outer, level = transition._levels
        if level.items is None or _in_large_batch(outer):
            return False
        if Meaning.ITEMS_LISTED in meaning_of(transition.rule):
            self.tallies[transition.stage] = Tally(level.items)
        if not (tally := self.tallies.get(transition.stage)):
            return False
        if level.task is None:  # as the batch starts, and as it ends
            return (transition.source is State.RUNNING) != (transition.target is State.RUNNING)
        tally.note(level.task, level.standing)
        done, stride = tally.counts["done"], max(tally.total // _COUNT_LINES, 1)
        is_last = tally.counts["remaining"] == 0
        return transition.target is State.DONE and done % stride == 0 and not is_last

    def resume(self, run: Run, now: float) -> None:
        """Takes up what an earlier process left: its batches, and its waits."""
        for unit in family(run.stages.values()):
            if unit.items is not None:
                tally = self.tallies[unit.place] = Tally(len(unit.tasks))
                for index, item in unit.tasks.items():
                    tally.note(index, standing(item))
        waits = ((unit, unit.action.until or 0) for unit in run.open.values() if unit.action)
        for unit, until in [wait for wait in waits if wait[1] > now][:LARGE_BATCH]:
            if not unit.held:
                self.resume_wait(place(unit.place, unit.task), until - now)
        if held := next((unit for unit in run.open.values() if unit.held), None):
            assert held.held
            text = f"waiting for the service {held.held.service.name!r}"
            self.tell(place(held.place, held.task), text, "yellow")

    def tell(self, where: str, text: str, colour: str | None) -> None:
        say(f"[{where}] {text}", err=True, colour=colour)

    def printing(self, attempt: Attempt, text: str) -> None:
        """Only a terminal can show lines and take them away again."""

    def printed(self, attempt: Attempt, text: str) -> None:
        where = place_of(attempt)
        large = (name for name, tally in self.tallies.copy().items() if tally.total > LARGE_BATCH)
        if not any(where.startswith(f"{name}/") for name in large):
            self._show_printed(
                where, "\n".join(f"[{where}] | {line}" for line in text[:-1].split("\n"))
            )

    def _show_printed(self, where: str, lines: str) -> None:
        """A try of a service that is down prints once and fails, so its first lines are held."""
        earlier = self._held.get(where)
        if earlier is None or len(earlier) > 1:
            say(lines, err=True)
            return
        earlier.append(lines)
        if len(earlier) > 1:
            say("\n".join(earlier), err=True)

    def resume_wait(self, where: str, left: float) -> None:
        """A wait that an earlier process began fires no transition until it is over."""
        self.tell(where, f"waiting the remaining {left:.1f}s", "yellow")

    @contextmanager
    def with_printing(self) -> Iterator[None]:
        """Also shows what commands print."""
        from .._shell.printing import onlooker  # late, so that `fsm status` starts without it

        token = onlooker.set(self)
        try:
            yield
        finally:
            onlooker.reset(token)

    @contextmanager
    def with_warnings(self) -> Iterator[None]:
        """Also tells what the library warns of, such as an output file that another run has."""
        logger, handler = logging.getLogger("fsm"), _Warnings(self)
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)


class _Warnings(logging.Handler):
    def __init__(self, progress: Progress) -> None:
        super().__init__(logging.WARNING)
        self._progress = progress

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a closed stderr must not stop the run
            self._progress.tell("warning", record.getMessage(), "yellow")
