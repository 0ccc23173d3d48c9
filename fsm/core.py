"""The pure core: `(snapshot, input) -> decision`, with no store, clock or handlers."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from attrs import field, frozen

from . import _arguments as check
from ._classify import ErrorRule
from ._define.workflow import Workflow
from ._drivers.api import check_workflow
from ._errors import DefinitionError
from ._log.chain import Chain
from ._machine import inputs as machine
from ._machine.admit import holder
from ._machine.state import Run
from ._machine.vocabulary import Choice, Status
from ._session import interpret
from ._session.actions import Action, action_of, open_actions, resumption, timeout_of
from ._views.state import RunState, state_of
from ._views.transitions import Recorder, Transition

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
    """What an action's handler returned or raised, or a `Failure` that you classified."""

    action: str
    value: Any = None


@frozen
class Lost:
    """Whoever had the action is gone, or ran past its timeout."""

    action: str
    timed_out: bool = field(default=False, kw_only=True)


@frozen(kw_only=True)
class Answer:
    """An answer to the escalation, with the arguments of `fsm.resolve`."""

    choice: Choice | str = field(kw_only=False)
    note: str = ""
    inputs: Mapping[str, Any] | None = None
    output: Any = interpret.NOT_GIVEN
    escalation: str | None = None
    task: str | None = None
    assignee: str | None = None
    drop_need: str | None = None


@frozen
class Reopen:
    """A rollback, with the arguments of `fsm.rollback`."""

    stage: str
    note: str = field(default="", kw_only=True)


@frozen
class Decision:
    """The next snapshot, the rows that fired, and every action that is now open."""

    snapshot: Snapshot
    status: Status
    transitions: tuple[Transition, ...]
    actions: tuple[Action, ...]


def start(
    workflow: Workflow, *, run_id: str, now: float, inputs: Mapping[str, Any] | None = None
) -> Decision:
    """The first decision of a run. `now` is a Unix time."""
    plan, given = check_workflow(workflow)._plan, interpret.run_inputs(inputs)
    first = machine.Started(check.name(run_id, "a run id"), plan, given or {})
    return _decide(Chain("the snapshot"), None, first, _time(now))


def decide(
    snapshot: Snapshot,
    news: Result | Lost | Answer | Reopen | Workflow,
    *,
    now: float,
    rules: Sequence[ErrorRule] = (),
) -> Decision:
    """What follows from `news`. Raises `RefusedError` if it does not fit the snapshot.

    A workflow as news takes the place of the run's. `rules` come first in classifying an error.
    """
    if not isinstance(snapshot, Snapshot):
        raise DefinitionError(f"expected a Snapshot, not {snapshot!r:.60}")
    now, chain = _time(now), snapshot._take()
    return _decide(chain, snapshot._lines, _input(chain.run, news, now, rules), now)


def _time(now: float) -> float:
    if isinstance(now, bool) or not isinstance(now, int | float) or not math.isfinite(now):
        raise DefinitionError(f"now must be a Unix time in seconds, not {now!r:.60}")
    return float(now)


def _decide(chain: Chain, lines: _Lines, received: machine.Input, now: float) -> Decision:
    chain.observe(recorder := Recorder())
    _, line = chain.write(received, now)
    run, snapshot = chain.run, Snapshot.__new__(Snapshot)
    snapshot._lines, snapshot._spare = (lines, line), [chain]
    return Decision(snapshot, run.status, tuple(recorder.drain(run)), tuple(open_actions(run)))


def _input(run: Run, news: object, now: float, rules: Sequence[ErrorRule]) -> machine.Input:
    match news:
        case Result(action) | Lost(action) if not isinstance(action, str):
            raise DefinitionError(f"an action is named by its id, not by {action!r:.60}")
        case Workflow():
            return machine.Changed(news._plan)
        case Result(action) if action == resumption(run):
            return machine.Resumed()
        case Result(action, value):
            unit = holder(run, action)
            done, tasks = action_of(run, unit), run.stages[unit.stage].tasks
            return interpret.interpret(done, value, tasks=tasks, rules=rules, now=now)
        case Lost(action, timed_out=True):
            return interpret.overdue(action, timeout_of(holder(run, action)))
        case Lost(action):
            return interpret.lost(action)
        case Reopen(stage, note=note):
            return machine.RolledBack(check.name(stage, "the stage"), interpret.note_text(note))
        case Answer(choice, note=note, inputs=given, output=output):
            names = {n: getattr(news, n) for n in ("escalation", "task", "assignee", "drop_need")}
            return interpret.answer(choice, note=note, given=given, output=output, **names)
    raise DefinitionError(f"expected a Result, Lost, Answer, Reopen or Workflow, not {news!r:.60}")
