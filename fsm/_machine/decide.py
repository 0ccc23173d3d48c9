"""Deciding: a `transitions.Machine` picks each rule, and its changes are applied as recorded."""

import logging
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache, partial
from heapq import heappop

import transitions
from attrs import Factory, define, evolve

from . import queries
from .admit import admit
from .apply import receive, take
from .guards import has_effects_to_settle, has_slot
from .inputs import Input, Report, Sent
from .state import Event, Owner, Run, Step, Unit
from .table import ALWAYS, RULES, Rule
from .turn import Trigger, Turn
from .vocabulary import State, Status

Choose = Callable[[Turn], Rule | None]

_NAME = "recovery-fsm"

# The library logs every change of state at INFO. Users get ours from the `fsm` logger.
logging.getLogger("transitions.core").addFilter(lambda record: _NAME not in str(record.args))


def machine_of(rules: Iterable[Rule]) -> Choose:
    """Gives the function that picks a turn's rule: the first whose guard holds.

    The machine has no models of its own. Each turn is one, so it serves every run and thread.
    """
    states = [state.value for state in State]
    machine = transitions.Machine(
        model=None, states=states, initial=None, auto_transitions=False, name=_NAME
    )
    by_name = {rule.name: rule for rule in rules}
    for rule in by_name.values():
        for source, trigger in rule.on:
            machine.add_transition(
                trigger.value,
                source.value,
                rule.target and rule.target.value,
                conditions=rule.guard,
                after=partial(_record_rule, rule.name),
            )

    def choose(turn: Turn) -> Rule | None:
        event, turn.state = machine.events[turn.trigger], turn.unit.state.value
        has_fired = turn.state in event.transitions and event.trigger(turn, turn)
        return by_name[turn.rule] if has_fired else None

    return choose


def _record_rule(name: str, turn: Turn) -> None:
    turn.rule = name


@cache
def _machine() -> Choose:
    return machine_of(RULES.values())


def decide(
    run: Run, received: Input, at: float, owner: Owner = Owner.DRIVER, choose: Choose | None = None
) -> Event:
    """Moves `run` on by one input. A refused input raises `RefusedError` and changes nothing."""
    turns, decision = admit(run, received), _Decision(run, received, choose or _machine())
    resting = run.version > 0 and run.current is not None and run.status is not Status.RUNNING
    run.owner = owner
    receive(run, received, at)
    decision.deliver(turns)
    # After these, no driver may be there to take an action.
    if not (isinstance(received, Sent) or (turns and turns[0].trigger is Trigger.LATE)):
        for unit in queries.lineage(turns[0].unit) if turns else ():
            if unit.task is not None:
                decision.advance_task(unit)
        if turns or not resting:  # a changed workflow alone does not wake a resting run
            decision.advance_workflow(run)
    run.events.append(event := Event(run.version, at, received, tuple(decision.steps), owner))
    return event


@define
class _Decision:
    """All that follows from one input."""

    run: Run
    received: Input
    choose: Choose
    steps: list[Step] = Factory(list)

    def deliver(self, turns: list[Turn]) -> None:
        """Fires each turn, and then the messages that its rule sends."""
        waiting = deque(turns)
        while waiting:
            turn = waiting.popleft()
            if (rule := self._fire(turn)) and rule.then:
                waiting += rule.then(turn)

    def advance_workflow(self, run: Run) -> None:
        """Moves the run, or a child within it, on as far as it goes."""
        may_be_held_up = not isinstance(self.received, Report)  # children, by a pause or a rest
        while stage := run.current:
            if stage.tasks and stage.state is State.RUNNING:
                if may_be_held_up:
                    for task in [task for task in run.busy if task.child]:
                        self.advance_task(task)
                while run.agenda and has_slot(self._advancing(stage)):
                    if (index := heappop(run.agenda)) < len(stage.tasks):
                        self.advance_task(stage.roster[index])
                if stage.merges:
                    self.advance_task(next(iter(stage.merges)))
            if stage.action or not self._advance(stage):
                return
            may_be_held_up = True

    def advance_task(self, task: Unit) -> None:
        while not task.action and self._advance(task):
            pass

    def _advance(self, unit: Unit) -> bool:
        if unit.child and unit.state is State.RUNNING:
            self.advance_workflow(unit.child)
        turn = self._advancing(unit)
        if has_effects_to_settle(turn) and self._fire(evolve(turn, trigger=Trigger.SETTLE)):
            return True
        if (rule := self._fire(turn)) and rule.then:
            self.deliver(rule.then(turn))
        return rule is not None

    def _advancing(self, unit: Unit) -> Turn:
        return Turn(self.run, unit, Trigger.ADVANCE, self.received)

    def _fire(self, turn: Turn) -> Rule | None:
        if (rule := self.choose(turn)) is None:
            return None
        unit, always = turn.unit, ALWAYS.get(turn.trigger)
        changes = always(turn) | rule.change(turn) if always else rule.change(turn)
        changes = {name: new for name, new in changes.items() if getattr(unit, name) != new}
        name, target = rule.logged_as or rule.name, rule.target or unit.state
        step = Step(name, unit.stage, unit.task, target, changes, turn.failure, unit.run.path)
        take(self.run, unit, step)
        self.steps.append(step)
        return rule
