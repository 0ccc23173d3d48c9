"""Tells of a run as it goes, on stderr: a line for each transition that a person would care for."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from fsm import Outcome, State, Transition
from fsm.host import Meaning, meaning_of

from .output import say

_REASON_WIDTH = 200


def place(stage: str, task: str | None) -> str:
    return f"{stage}/{task}" if task else stage


def effort(transition: Transition) -> str:
    revision = f", revision {transition.revision}" if transition.revision else ""
    return f"attempt {transition.attempt}{revision}, approach {transition.approach}"


def news(transition: Transition) -> Iterator[tuple[str, str | None]]:
    """Lines, each with its colour."""
    means = meaning_of(transition.rule)
    if failure := transition.failure:
        reason = " ".join(failure.reason.split())
        cut = "..." if len(reason) > _REASON_WIDTH else ""
        what = f"{failure.kind} failure"
        if Meaning.GATE_BROKE in means:
            what = f"a gate broke ({failure.kind}), and the work is kept"
        elif Meaning.UNDOING in means:
            what = f"an undo failed ({failure.kind})"
        yield f"{what}: {reason[:_REASON_WIDTH]}{cut}", "red"
    if transition.outcome:
        score = "" if transition.score is None else f", score {transition.score}"
        passed = transition.outcome is Outcome.PASSED
        yield f"{transition.outcome}{score}", "green" if passed else "yellow"
    elif transition.wait_until:
        yield f"waiting {transition.wait_until - transition.at:.1f}s to try again", "yellow"
    elif Meaning.TEAM_STARTED in means:
        yield "the team starts", None
    elif (transition.source, transition.target) == (State.PENDING, State.RUNNING):
        tactic = f", tactic {transition.tactic}" if transition.tactic else ""
        yield effort(transition) + tactic, None
    elif Meaning.GREEN in means:
        yield f"rated {transition.score} (GREEN)", None
    elif Meaning.YELLOW in means:
        yield f"rated {transition.score} (YELLOW)", "yellow"
    elif Meaning.ROUTINE not in means:
        yield transition.call or transition.reason, "yellow"


class Progress:
    """Plain lines, for a pipe or a log. An instance is a run's `on_transition` hook."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __call__(self, transition: Transition) -> None:
        for text, colour in news(transition):
            self.tell(place(transition.stage, transition.task), text, colour)

    def tell(self, where: str, text: str, colour: str | None) -> None:
        say(f"[{where}] {text}", err=True, colour=colour)

    def resume_wait(self, where: str, left: float) -> None:
        """A wait that an earlier process began fires no transition until it is over."""
        self.tell(where, f"waiting the remaining {left:.1f}s", "yellow")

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
