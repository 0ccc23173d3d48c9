"""Deciding: `transitions` picks the rows, and what they change is applied as it is recorded."""

from collections import deque
from functools import cache
from heapq import heappop

import transitions

from .admit import admit
from .apply import receive, take
from .guards import has_place
from .inputs import Input
from .state import RULEBOOK, Event, Owner, Run, Step, Unit
from .table import ALWAYS, ROWS, Row
from .turn import Trigger, Turn
from .vocabulary import State, Status


class _Transition(transitions.Transition):
    """A row with its guard. The library's callback stages are left out: we use none, and even
    empty they cost time and put INFO lines in users' logs.
    """

    def __init__(self, source: str, dest: str, *unused: object, row: Row) -> None:
        super().__init__(source, dest)
        self.row = row

    def execute(self, event_data: transitions.EventData) -> bool:
        [turn], row = event_data.args, self.row
        if row.since > turn.run.rulebook or (row.guard and not row.guard(turn)):
            return False
        turn.state, turn.rule = str(self.dest), row.name
        return True


class _Machine(transitions.Machine):
    transition_cls = _Transition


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
    if turns and turns[0].unit.task is not None:
        _advance(run, turns[0].unit, received, steps)
    if turns or not resting:  # a changed workflow alone does not wake a resting run
        _settle(run, received, steps)
    return Event(run.version, at, received, tuple(steps), rulebook, owner)


def _settle(run: Run, received: Input, steps: list[Step]) -> None:
    while stage := run.current:
        if stage.tasks and stage.state is State.RUNNING:
            room = Turn(run, stage, Trigger.ADVANCE, received)
            while run.agenda and has_place(room):
                task = stage.tasks[stage.plan.tasks[heappop(run.agenda)].name]
                _advance(run, task, received, steps)
        if stage.action or not _fire(Turn(run, stage, Trigger.ADVANCE, received), steps):
            return


def _advance(run: Run, task: Unit, received: Input, steps: list[Step]) -> None:
    while not task.action and _fire(Turn(run, task, Trigger.ADVANCE, received), steps):
        pass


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
    if turn.state not in event.transitions or not event.trigger(turn, turn):
        return None
    row, always = ROWS[turn.rule], ALWAYS.get(turn.trigger)
    changes = always(turn) | row.change(turn) if always else row.change(turn)
    if changes:  # the log need not say what stays the same
        changes = {name: new for name, new in changes.items() if getattr(unit, name) != new}
    rule = row.logged_as or row.name
    step = Step(rule, unit.stage, unit.task, row.target or unit.state, changes, turn.failure)
    take(turn.run, unit, step)
    steps.append(step)
    return row
