"""Shows a run as it goes, on stderr: a line for each transition that a person would care for."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fsm import Address, Attempt, Outcome, State, Transition
from fsm.ports.drive import now
from fsm.ports.read import Meaning, Part, View

from .._advice import waits
from .._text import briefly_when
from .output import say, shortened

Show = Callable[[object, str, str | None], None]  # takes where, the text, and its colour

_REASON_WIDTH = 200
_REMINDER = 600.0  # seconds between lines about a wait for a service
_COUNT_LINES = 20  # about this many lines show how far a batch has come


def show_plainly(where: object, text: str, colour: str | None) -> None:
    say(f"[{where}] {text}", err=True, colour=colour)


def _lines(transition: Transition) -> Iterator[tuple[str, str | None]]:
    """Each with its colour."""
    means = transition.means
    if failure := transition.failure:
        what = f"{failure.kind} failure"
        if Meaning.GATE_BROKE in means:
            what = f"a gate broke ({failure.kind}), and the work is kept"
        elif Meaning.SETTLING in means:
            what = f"an undo or a lookup failed ({failure.kind})"
        yield f"{what}: {shortened(failure.reason, _REASON_WIDTH)}", "red"
    if Meaning.NOT_TAKEN in means:
        yield "not taken", None
    elif transition.outcome:
        score = "" if transition.score is None else f", score {transition.score}"
        passed = transition.outcome is Outcome.PASSED
        yield f"{transition.outcome}{score}", "green" if passed else "yellow"
    elif Meaning.WAITS in means:
        until = transition.wait_until and f", until {briefly_when(transition.wait_until)}"
        yield f"waiting for {transition.call}{until or ''}", "yellow"
    elif transition.wait_until:
        yield f"waiting {transition.wait_until - transition.at:.1f}s to try again", "yellow"
    elif Meaning.TEAM_STARTED in means:
        if transition.items is None:  # a batch shows its counts instead
            yield "the team starts", None
    elif Meaning.CHILD_STARTED in means:
        yield f"attempt {transition.attempt}, in its child workflow", None
    elif (transition.source, transition.target) == (State.PENDING, State.RUNNING):
        tactic = f", tactic {transition.tactic}" if transition.tactic else ""
        yield transition.effort + tactic, None
    elif Meaning.GREEN in means:
        yield f"rated {transition.score} (GREEN)", None
    elif Meaning.YELLOW in means:
        yield f"rated {transition.score} (YELLOW)", "yellow"
    elif Meaning.ROUTINE not in means:
        yield transition.call or transition.reason, "yellow"


def _is_trouble(transition: Transition) -> bool:
    taken = Meaning.NOT_TAKEN not in transition.means
    return bool(transition.failure) or (taken and transition.outcome not in (None, Outcome.PASSED))


def _still_waits(part: Part) -> bool:
    wait = part.wait
    return bool(wait and (wait.service or wait.topics or (wait.until or 0) > now()))


class Progress:
    """A run's `on_transition` hook. It gives plain lines, for a pipe or a log."""

    def __init__(self, show: Show = show_plainly) -> None:
        self.show = show
        self.batches: dict[Address, Any] = {}  # the counts of each, kept up to date
        self._unlisted: set[Address] = set()  # the parts under way in a large batch
        self._waiting: set[Address] = set()  # for a service
        self._shown_at: dict[tuple[str, str | None, bool], float] = {}  # by stage and service

    def __call__(self, transition: Transition) -> None:
        address = transition.address
        if transition.in_large_batch and transition.target is not State.DONE:
            self._unlisted.add(address)
        else:
            self._unlisted.discard(address)
        if self._count(transition):
            self.show(address.of_stage, str(self.batches[address.of_stage]), None)
        if Meaning.HELD_UP in transition.means:
            self._show_service_wait(transition)
        if transition.in_wait:
            return
        is_trouble = _is_trouble(transition)
        if is_trouble or not transition.service:
            self._waiting.discard(address)
        if is_trouble or not transition.in_large_batch:
            for text, colour in _lines(transition):
                self.show(address, text, colour)

    def _show_service_wait(self, transition: Transition) -> None:
        """As it begins and now and then, but not for each try."""
        service, failure = transition.service, transition.failure
        key, is_first = (transition.address.path[0], service, bool(failure)), not self._waiting
        self._waiting.add(transition.address)
        if is_first or transition.at >= self._shown_at.get(key, 0) + _REMINDER:
            self._shown_at[key] = transition.at
            cause = f": {shortened(failure.reason, _REASON_WIDTH)}" if failure else ""
            text = f"waiting {'for' if failure else 'its turn at'} the service {service!r}"
            self.show(transition.address, f"{text}, which spends no attempt{cause}", "yellow")

    def _count(self, transition: Transition) -> bool:
        """Keeps the counts of the transition's batch, and says whether they are worth a line."""
        address = transition.address
        if transition.batch:
            self.batches[address] = None if transition.in_large_batch else transition.batch
        if not (batch := self.batches.get(address.of_stage)):
            return False
        if address.task is None:  # as the batch starts, and as it ends
            return (transition.source is State.RUNNING) != (transition.target is State.RUNNING)
        batch.move(address.task, transition.standing)
        is_due = batch.counts["done"] % max(batch.total // _COUNT_LINES, 1) == 0
        return transition.target is State.DONE and is_due and batch.counts["remaining"] > 0

    def resume(self, run: View) -> None:
        """Takes up the batches and the waits that an earlier process left."""
        self.batches = {part.address: part.batch for part in run.walk(listed=True)}
        # A wait has no transition until it is over.
        for line in waits(filter(_still_waits, run.open)):
            say(line, err=True)

    def printing(self, attempt: Attempt, text: str) -> None:
        """A line that is not complete yet is shown only on a terminal."""

    def printed(self, attempt: Attempt, text: str) -> None:
        if (address := attempt.address) not in self._unlisted:
            say("\n".join(f"[{address}] | {line}" for line in text[:-1].split("\n")), err=True)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Also shows what commands print, and the library's warnings."""
        from .._shell.printing import onlooker  # slow to import, and `fsm resolve` needs none

        token = onlooker.set(self)
        try:
            with showing_warnings(self.show):
                yield
        finally:
            onlooker.reset(token)


@contextmanager
def showing_warnings(show: Show = show_plainly) -> Iterator[None]:
    """Shows what the library warns of, such as an output file that another run has used."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            with suppress(OSError):  # a closed stderr must not stop the run
                show("warning", record.getMessage(), "yellow")

    logger, handler = logging.getLogger("fsm"), Handler(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
