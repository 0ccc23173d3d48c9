"""Deciding: `transitions` picks the rows, and what they change is applied as it is recorded."""

from collections import deque
from collections.abc import Iterable
from functools import cache, partial
from heapq import heappop
from typing import Any

import transitions

from .admit import admit
from .apply import receive, take
from .guards import has_room
from .inputs import Input
from .state import Event, Run, Step, Unit
from .table import ALWAYS, ROWS, Row
from .turn import Trigger, Turn
from .vocabulary import State, Status


class _QuietState(transitions.State):
    def enter(self, event_data: transitions.EventData) -> None: ...

    def exit(self, event_data: transitions.EventData) -> None: ...


class Machine(transitions.Machine):
    """Leaves out the INFO lines that `transitions` would put in users' logs at every step."""

    state_cls = _QuietState

    def callbacks(self, funcs: Iterable[Any], event_data: transitions.EventData) -> None:
        for func in funcs:
            func(*event_data.args)


def build_machine(rows: Iterable[Row]) -> Machine:
    """One unqueued machine with no models serves every run and thread: turns carry the state."""
    machine = Machine(
        model=None, states=[state.value for state in State], initial=None, auto_transitions=False
    )
    for row in rows:
        for source, trigger in row.on:
            machine.add_transition(
                trigger.value,
                source.value,
                row.target.value if row.target else None,
                conditions=row.guard,
                after=partial(_mark, row.name),
            )
    return machine


def _mark(rule: str, turn: Turn) -> None:
    turn.rule = rule


@cache
def _machine() -> Machine:
    return build_machine(ROWS.values())


def decide(run: Run, received: Input, at: float) -> Event:
    """Moves `run` on by one input. A refused input raises `RefusedError` and changes nothing."""
    turns = admit(run, received)
    resting = run.version > 0 and run.current is not None and run.status is not Status.RUNNING
    receive(run, received, at)
    steps: list[Step] = []
    _deliver(turns, steps)
    if turns and turns[0].unit.task is not None:
        _advance(run, turns[0].unit, received, steps)
    if turns or not resting:  # a changed workflow alone does not wake a resting run
        _settle(run, received, steps)
    return Event(run.version, at, received, tuple(steps))


def _settle(run: Run, received: Input, steps: list[Step]) -> None:
    while stage := run.current:
        if stage.tasks and stage.state is State.RUNNING:
            room = Turn(run, stage, Trigger.ADVANCE, received)
            while run.agenda and has_room(room):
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
    turn.state = unit.state.value
    if turn.state not in event.transitions or not event.trigger(turn, turn):
        return None
    row, always = ROWS[turn.rule], ALWAYS.get(turn.trigger)
    wanted = always(turn) | row.effect(turn) if always else row.effect(turn)
    changes = {name: value for name, value in wanted.items() if getattr(unit, name) != value}
    step = Step(row.name, unit.stage, unit.task, row.target or unit.state, changes, turn.failure)
    take(turn.run, unit, step)
    steps.append(step)
    return row
