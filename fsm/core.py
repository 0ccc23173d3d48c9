"""The pure core: `(snapshot, input) -> decision`, with no store, clock or handlers."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from attrs import field, frozen

from . import _arguments as check
from ._classify import ErrorRule
from ._define.workflow import Workflow, check_workflow
from ._errors import DefinitionError
from ._log.chain import Chain
from ._machine.inputs import Changed, Input
from ._machine.state import Owner
from ._machine.vocabulary import Status
from ._session.actions import Action, open_actions
from ._session.answers import Answer
from ._session.session import Session
from ._views.state import RunState, state_of
from ._views.transitions import Transition

__all__ = ["Answer", "Decision", "Lost", "Reopen", "Result", "Snapshot", "decide", "start"]

_Lines = tuple[Any, str] | None  # a linked list, newest first, which later snapshots share


class Snapshot:
    """A run at one moment, which never changes. It is its log, so `dump()` is an export."""

    def __init__(self, events: Iterable[str]) -> None:
        """Takes what `dump()` gave."""
        events = list(events)
        self._lines: _Lines = None
        for line in events:
            self._lines = self._lines, line
        # The log, already applied. Deciding hands it on to the next snapshot, so going forward
        # costs nothing; only going on from an old snapshot reads the log again.
        self._spare = [Chain.of(events, "the snapshot")]

    def dump(self) -> list[str]:
        events, lines = [], self._lines
        while lines:
            lines, line = lines
            events.append(line)
        return events[::-1]

    def state(self) -> RunState:
        with self._borrow() as chain:
            return state_of(chain.run)

    def actions(self) -> list[Action]:
        with self._borrow() as chain:
            return open_actions(chain.run)

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.dump(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self.dump() == other.dump()

    def __hash__(self) -> int:
        return hash(self._lines and self._lines[1])

    def _take(self) -> Chain:
        try:
            return self._spare.pop()
        except IndexError:
            return Chain.of(self.dump(), "the snapshot")

    @contextmanager
    def _borrow(self) -> Iterator[Chain]:
        chain = self._take()
        yield chain
        self._spare.append(chain)


@frozen
class Result:
    """What an action's handler returned or raised, or a `Failure` that you classified.

    `action` is the action's id, or the action itself, which brings its steps and effects along.
    """

    action: Action | str
    value: Any = None


@frozen
class Lost:
    """Whoever had the action is gone, or ran past its timeout."""

    action: str
    timed_out: bool = field(default=False, kw_only=True)


@frozen
class Reopen:
    """A rollback, with the arguments of `fsm.rollback`."""

    stage: str
    note: str = field(default="", kw_only=True)
    item: int | None = field(default=None, kw_only=True)


@frozen
class Decision:
    """The next snapshot, the rules that fired, and every action that is now open."""

    snapshot: Snapshot
    status: Status
    transitions: tuple[Transition, ...]
    actions: tuple[Action, ...]


def start(
    workflow: Workflow, *, run_id: str, now: float, inputs: Mapping[str, Any] | None = None
) -> Decision:
    """The first decision of a run. `now` is a Unix time; the rest is as for `fsm.run`."""
    session = Session(check.name(run_id, "a run id"), check_workflow(workflow), owner=Owner.HOST)
    return _decide(session, None, session.opening(inputs), _time(now))


def decide(
    snapshot: Snapshot,
    news: Result | Lost | Answer | Reopen | Workflow,
    *,
    now: float,
    rules: Sequence[ErrorRule] = (),
) -> Decision:
    """What follows from a piece of news.

    Args:
        snapshot: The run so far, which stays as it is.
        news: What has happened. A workflow takes the place of the run's.
        now: The Unix time.
        rules: Your own, which come first in classifying an error.

    Raises:
        RefusedError: The news does not fit the snapshot.
    """
    if not isinstance(snapshot, Snapshot):
        raise DefinitionError(f"expected a Snapshot, not {snapshot!r:.60}")
    now, log = _time(now), snapshot._take()
    session = Session(log.run.run_id, owner=Owner.HOST)
    session.log = log
    return _decide(session, snapshot._lines, _inputs(session, news, now, rules), now)


def _time(now: float) -> float:
    if isinstance(now, bool) or not isinstance(now, int | float) or not math.isfinite(now):
        raise DefinitionError(f"now must be a Unix time in seconds, not {now!r:.60}")
    return float(now)


def _decide(session: Session, lines: _Lines, inputs: Iterable[Input], now: float) -> Decision:
    transitions: list[Transition] = []
    for line in session.decide(inputs, now, transitions):
        lines = lines, line
    snapshot = Snapshot.__new__(Snapshot)
    snapshot._lines, snapshot._spare = lines, [session.log]
    return Decision(snapshot, session.run.status, tuple(transitions), tuple(session.actions()))


def _inputs(
    session: Session, news: object, now: float, rules: Sequence[ErrorRule]
) -> Iterable[Input]:
    match news:
        case Result(Action() as action, value):
            return session.reporting(action, value, now, rules)
        case Result(action) | Lost(action) if not isinstance(action, str):
            raise DefinitionError(f"an action is named by its id, not by {action!r:.60}")
        case Workflow():
            return [Changed(news._plan)]
        case Result(action, value):
            return session.reporting(action, value, now, rules)
        case Lost(action, timed_out=timed_out):
            return [session.timing_out(action) if timed_out else session.losing(action)]
        case Reopen(stage, note=note, item=item):
            return [session.rolling_back(stage, note, item=item)]
        case Answer():
            return session.together(session.answering(news))
    raise DefinitionError(f"expected a Result, Lost, Answer, Reopen or Workflow, not {news!r:.60}")
