"""Deciding: `transitions` picks the rows, and what they change is applied as it is recorded."""

from collections import deque
from functools import cache
from heapq import heappop
from typing import Any

import transitions

from . import queries
from .admit import admit
from .apply import receive, take
from .guards import has_place
from .inputs import Input, Report
from .state import RULEBOOK, Event, Owner, Run, Step, Unit
from .table import ALWAYS, ROWS, Row
from .turn import Trigger, Turn
from .vocabulary import State, Status


class _Transition(transitions.Transition):
    def __init__(self, source: str, dest: str, *unused: object, row: Row) -> None:
        super().__init__(source, dest)
        self.row = row


class _Event(transitions.Event):
    """Picks the row for a trigger. The library's callback stages are left out: we use none, and
    even empty they take a quarter of a decision's time and put lines in users' logs.
    """

    def trigger(self, model: Any, *args: Any, **kwargs: Any) -> bool:
        turn: Turn = model
        for transition in self.transitions.get(turn.state, ()):
            row: Row = transition.row  # type: ignore[attr-defined]
            if (row.guard is None or row.guard(turn)) and row.since <= turn.run.rulebook:
                turn.state, turn.rule = str(transition.dest), row.name
                return True
        return False


class _Machine(transitions.Machine):
    transition_cls, event_cls = _Transition, _Event


@cache
def _machine() -> transitions.Machine:
    """One unqueued machine with no models serves every run and thread: turns carry the state."""
    states = [state.value for state in State]
    machine = _Machine(model=None, states=states, initial=None, auto_transitions=False)
    for row in ROWS.values():
        for source, trigger in row.on:
            machine.add_transition(
                trigger.value, source.value, (row.target or source).value, row=row
            )
    return machine


def decide(
    run: Run, received: Input, at: float, rulebook: int = RULEBOOK, owner: Owner = Owner.DRIVER
) -> Event:
    """Moves `run` on by one input. A refused input raises `RefusedError` and changes nothing."""
    run.rulebook, run.owner = rulebook, owner
    turns = admit(run, received)
    resting = run.version > 0 and run.current is not None and run.status is not Status.RUNNING
    receive(run, received, at)
    steps: list[Step] = []
    _deliver(turns, steps)
    if turns and turns[0].trigger is Trigger.LATE:  # no driver may be there to take an action
        return Event(run.version, at, received, tuple(steps), rulebook, owner)
    for unit in queries.lineage(turns[0].unit) if turns else ():
        if unit.task is not None:
            _advance(run, unit, received, steps)
    if turns or not resting:  # a changed workflow alone does not wake a resting run
        _settle(run, run, received, steps)
    return Event(run.version, at, received, tuple(steps), rulebook, owner)


def _settle(whole: Run, run: Run, received: Input, steps: list[Step]) -> None:
    """Moves `run`, which is `whole` or a child within it, on as far as it goes."""
    may_be_held_up = not isinstance(received, Report)  # running children, by a pause or a rest
    while stage := run.current:
        if stage.tasks and stage.state is State.RUNNING:
            if may_be_held_up:
                for task in [task for task in run.busy if task.child]:
                    _advance(whole, task, received, steps)
            room = Turn(whole, stage, Trigger.ADVANCE, received)
            while run.agenda and has_place(room):
                if (index := heappop(run.agenda)) < len(stage.tasks):
                    _advance(whole, stage.roster[index], received, steps)
        if stage.action or not _ask_to_advance(whole, stage, received, steps):
            return
        may_be_held_up = True


def _advance(whole: Run, task: Unit, received: Input, steps: list[Step]) -> None:
    while not task.action and _ask_to_advance(whole, task, received, steps):
        pass


def _ask_to_advance(whole: Run, unit: Unit, received: Input, steps: list[Step]) -> bool:
    if unit.child and unit.state is State.RUNNING:
        _settle(whole, unit.child, received, steps)
    row = _fire(turn := Turn(whole, unit, Trigger.ADVANCE, received), steps)
    if row and row.then:
        _deliver(row.then(turn), steps)
    return row is not None


def _deliver(turns: list[Turn], steps: list[Step]) -> None:
    """Fires each turn, and then the messages that its row sends."""
    waiting = deque(turns)
    while waiting:
        turn = waiting.popleft()
        row = _fire(turn, steps)
        if row and row.then:
            waiting += row.then(turn)


def _fire(turn: Turn, steps: list[Step]) -> Row | None:
    unit, event = turn.unit, _machine().events[turn.trigger]
    turn.state = str(unit.state)
    if not event.trigger(turn):
        return None
    row, always = ROWS[turn.rule], ALWAYS.get(turn.trigger)
    changes = always(turn) | row.change(turn) if always else row.change(turn)
    if changes:  # the log need not say what stays the same
        changes = {name: new for name, new in changes.items() if getattr(unit, name) != new}
    rule = row.logged_as or row.name
    step = Step(
        rule, unit.stage, unit.task, row.target or unit.state, changes, turn.failure, unit.run.path
    )
    take(turn.run, unit, step)
    steps.append(step)
    return row
