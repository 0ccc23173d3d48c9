"""Breadth-first search of every state that the real machine can reach."""

import json
from collections import deque
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple
from unittest.mock import patch

import attrs

from fsm import RefusedError
from fsm._log import codec
from fsm._machine import inputs, queries
from fsm._machine.apply import apply, begin
from fsm._machine.decide import decide
from fsm._machine.meaning import Meaning
from fsm._machine.state import Calls, Effect, Run, Unit
from fsm._machine.table import meaning_of
from support import world
from support.likeness import likeness
from support.outside import require
from support.promises import Witness, units

LINKS = (
    "tasks",
    "dependents",
    "follower",
    "replaces",
    "run",
    "roster",
    "merges",
    "child",
    "_calls",
    "has_calls",
    "moved",
)
_fields = attrgetter(*(field.name for field in attrs.fields(Unit) if field.name not in LINKS))
RECORDS = {sort: [*attrs.fields_dict(sort)] for sort in (Run, Unit, Calls, Effect)}
CHANGING = {*RECORDS, dict, list, set, deque, tuple}  # or holding what does
OUTSIDE = inputs.Answered, inputs.RolledBack, inputs.Changed, inputs.Mismatched
OUTSIDE += inputs.Interrupted, inputs.Progress, inputs.Sent
TWINS_EVERY = 10  # states, one is compared with another that was merged into it


class CounterExample(AssertionError):
    def __init__(self, promise, trace):
        lines = (f"  {number}. {received}" for number, received in enumerate(trace, 1))
        super().__init__("\n".join([f"promise {promise}; the shortest way to break it:", *lines]))
        self.promise, self.trace = promise, trace


class Explored(NamedTuple):
    states: int
    decisions: int
    longest: int  # the most inputs that a run takes to come to rest by itself
    rules: set


def _is_patient(event):
    """A wait for a service is ended by time, which does not pass here, and a call's by a sender."""
    return any((Meaning.HELD_UP | Meaning.WAITS) & meaning_of(step.rule) for step in event.steps)


def exact(run):
    return (
        run.paused,
        run.version,
        run.issued,
        list(run.open),
        run.cost,
        [*map(_fields, units(run))],
        [(e.event, e.result, e.unwanted, e.is_stuck, e.is_left) for e in run.effects.values()],
        (list(run.doubts), list(run.owed)),
        {topic: list(unread) for topic, unread in run.inbox.items()},
    )


def clone(run):
    """A copy without the run's past events. `copy.deepcopy` takes several times as long."""
    return _copied(run, {id(run.events): []})


def _copied(value, twins):
    sort = type(value)
    if sort not in CHANGING:
        return value
    if id(value) in twins:
        return twins[id(value)]
    if sort is dict:
        return {_copied(key, twins): _copied(each, twins) for key, each in value.items()}
    if sort not in RECORDS:
        return sort([_copied(each, twins) for each in value])
    twin = twins[id(value)] = object.__new__(sort)
    for name in RECORDS[sort]:
        each = getattr(value, name)
        if type(each) in CHANGING:
            each = _copied(each, twins) if each else type(each)()
        setattr(twin, name, each)
    return twin


class Explorer:
    """`changed` is a workflow that the run may be switched to at any moment.

    With `effects`, handlers also make those (`only` in some stages), or else steps, and spend.
    With `messages`, they wait for those, of which so many can be sent at any moment.
    """

    def __init__(
        self,
        workflow,
        kinds=world.TYPICAL_KINDS,
        changed=None,
        task_answers=True,
        effects=None,
        mismatches=False,
        only=None,
        messages=0,
    ):
        self.task_answers, self.effects, self.mismatches = task_answers, effects, mismatches
        self.only, self.messages = only, messages
        self.plan, self.kinds, self.changed = workflow._plan, kinds, changed
        self.ways = [None]  # for each state: the state before it, and the input from there
        self.own_moves = [{}]  # for each state: where it can go with no word from outside

    def explore(self):
        """Raises `CounterExample`, with a shortest input sequence, if a promise can be broken."""
        with patch.object(queries, "REVISIONS", 1):
            return self._explore()

    def _explore(self):
        start = inputs.Started("run", self.plan, {})
        run, witness = begin(start, 0), Witness()
        rules = {step.rule for step in witness.watch(run, start, decide).steps}
        numbers, firsts, twins, decisions = {likeness(run, witness): 0}, {}, {}, 0
        queue = deque([(0, run, witness)])
        while queue:
            number, before, books = queue.popleft()
            for event, run, witness in self._successors(number, before, books):
                reached = numbers.setdefault(likeness(run, witness), len(self.ways))
                is_new = reached == len(self.ways)
                if is_new:
                    self.ways.append((number, event.input))
                    self.own_moves.append({})
                    queue.append((reached, run, witness))
                    self._check_reload(reached, before, event, run)
                if reached and reached % TWINS_EVERY == 0:
                    (firsts if is_new else twins)[reached] = run, witness
                if not isinstance(event.input, OUTSIDE) and not _is_patient(event):
                    self.own_moves[number].setdefault(reached, event.input)
                rules.update(step.rule for step in event.steps)
                decisions += 1
        for number, twin in twins.items():
            futures = [self._futures(number, *state) for state in (firsts[number], twin)]
            differing = {rules for rules, _ in futures[0] ^ futures[1]}
            assert not differing, (
                f"merged states differ in {differing}, after {self._way_to(number)}"
            )
        return Explored(len(self.ways), decisions, self._longest_way_to_rest(), rules)

    def _moves(self, run, outside):
        """Each input, and whether it must be taken (True) or refused (False), or may be either."""
        yield from ((received, False) for received in world.misfits(run))
        yield from (
            (received, None) for received in world.requests(run, self.task_answers, outside)
        )
        yield from ((received, True) for received in world.reports(run, self.kinds))
        if self.effects is not None:
            for received in world.calls(run, self.effects, outside):
                begins = isinstance(received, inputs.EffectBegun)
                if not (begins and self.only and run.open[received.action].stage not in self.only):
                    yield received, True
        if self.messages:
            yield from ((received, True) for received in world.waits(run))
            yield from world.messages(run, self.messages)
        if self.changed and run.plan is self.plan:
            yield inputs.Changed(self.changed._plan), None
        if self.mismatches:
            yield inputs.Mismatched("it has changed"), None

    def _successors(self, number, before, books):
        run = None
        for received, must_take in self._moves(before, books.world):
            if run is None:
                run = clone(before)
                untouched = exact(run)
            witness = Witness(books.books, books.world, books.unread)
            try:
                try:
                    event = witness.watch(run, received, decide)
                except RefusedError:
                    require(must_take is not True, "7: every possible event is taken")
                    require(exact(run) == untouched, "7: a refused event changes nothing")
                    continue
                require(must_take is not False, "7: any other event is refused")
            except AssertionError as broken:  # a promise, or one of the machine's own assertions
                raise CounterExample(str(broken), [*self._way_to(number), received]) from broken
            yield event, run, witness
            run = None

    def _futures(self, number, run, witness):
        return {
            (tuple(step.rule for step in event.steps), likeness(after, books))
            for event, after, books in self._successors(number, run, witness)
        }

    def _check_reload(self, number, before, event, after):
        recorded = codec.decode(
            json.loads(codec.dump(codec.encode(event, None, None))), event.rulebook, None
        )
        apply(loaded := clone(before), recorded)
        if exact(loaded) != exact(after) or decide(clone(before), recorded.input, 0) != event:
            raise CounterExample("8: the record gives the same decision", self._way_to(number))

    def _way_to(self, number):
        trace = []
        while self.ways[number]:
            number, received = self.ways[number]
            trace.append(received)
        return trace[::-1]

    def _longest_way_to_rest(self):
        moves, length = self.own_moves, {}
        try:
            for state in TopologicalSorter(dict(enumerate(moves))).static_order():
                length[state] = max((length[after] + 1 for after in moves[state]), default=0)
        except CycleError as error:
            cycle = error.args[1][:0:-1]
            entry = cycle.index(min(cycle))
            cycle = cycle[entry:] + cycle[: entry + 1]
            loop = [moves[here][there] for here, there in pairwise(cycle)]
            raise CounterExample(
                "6: every run comes to rest", self._way_to(cycle[0]) + loop
            ) from None
        return max(length.values())
