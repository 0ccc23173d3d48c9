"""One seed, from its drawing to its verdict."""

from itertools import groupby
from random import Random

import fsm
from fsm.testing import fake_clock

from .handlers import workflow
from .lives import Forked, InMemory, Life
from .person import Person
from .shapes import Drawing, Part, described
from .verdict import judge
from .world import World

# A seed has about half of these, so that no sort of trouble always hides another.
ODDS = {
    "error before": 0.15,
    "error after": 0.2,
    "lookup error": 0.05,
    "undo error": 0.15,
    "model error": 0.1,
    "outage": 0.1,
    "handler error": 0.12,
    "rejection": 0.45,
    "broken gate": 0.1,
    "crash": 0.6,
    "edit": 0.3,
    "misfit": 0.05,
    "change of mind": 0.15,
}
EDITS = "prompt", "rename", "parameter", "order", "policy"
TROUBLED_LIVES, MOST_LIVES = 12, 100
DAY = 86_400
FATAL = {"hang", "raised", "answer refused"}


class Trial:
    """With `careful`, every effect has a key and a lookup. With a `folder`, kills are real."""

    def __init__(self, seed, *, careful=False, folder=None):
        self.name = f"seed {seed}" + " --careful" * careful + " --forked" * bool(folder)
        self.run_id, dice = f"run-{seed}", Random(seed)
        drawing = Drawing(dice, careful)
        odds = {sort: odds for sort, odds in ODDS.items() if dice.random() < 0.55}
        if careful:
            odds.pop("lookup error", None)
        self.stages, self.awaited = drawing.stages, dice.random() < 0.15
        self.policy = {"max_attempts": dice.randint(2, 3), "max_parallel": dice.choice([1, 1, 3])}
        self.world = World(
            str(seed),
            drawing.calls,
            odds | {"weakness": 0.7},
            limit=dice.randint(2, 6) if dice.random() < 0.2 else None,
            overshoot=self.policy["max_parallel"] - 1,
            steps_use_service=dice.random() < 0.4,
        )
        self.person = Person(self.world, self.run_id, careful=careful)
        self.machine = Forked(folder) if folder else InMemory()

    def play(self):
        with fake_clock(start=1_700_000_000.0) as clock:
            with self.machine.opened() as store:
                fsm.start(self._workflow(), store, run_id=self.run_id)
            for number in range(MOST_LIVES):
                if number == TROUBLED_LIVES:
                    self.world.odds, self.person.patient = {}, True
                self._live(clock)
                with self.machine.opened() as store:
                    if self._is_over() or not self._attend(store):
                        return self
        self.world.fault("hang", f"it has not ended after {MOST_LIVES} calls of run")
        return self

    def story(self, fault, most=60):
        """What led to the fault, less what happened to other things."""
        world, things = self.world, {None, fault.what}
        if fault.what:
            things |= {what for what in world.meant if world.inner_of(what) == fault.what}
            things |= {world.inner_of(fault.what)}
        lines = [t for what, t in world.story[: fault.line] if not fault.what or what in things]
        lines = [line for line, _ in groupby(lines)]
        lines = lines if len(lines) <= most else [*lines[: most // 2], "...", *lines[-most // 2 :]]
        head = f"{self.name}: {fault.kind}; {self.policy}" + ", under arun" * self.awaited
        return "\n".join([head, *described(self.stages, "  | "), *(f"  {t}" for t in lines)])

    def _is_over(self):
        return any(fault.kind in FATAL for fault in self.world.faults)

    def _workflow(self, first=()):
        limits = {"max_cost": self.world.limit, "max_time": self.world.days * DAY}
        return workflow("trial", (*first, *self.stages), self.policy, **limits)

    def _live(self, clock):
        world, kills = self.world, self.world.seen["kill"]
        dies_at = world.trouble("crash", "", *range(1, 12), *range(1, 40))
        world.tell("-- run")
        life = Life(world, clock, dies_at)
        self.machine.live(life, self._workflow(), self.run_id, self.awaited)
        world.unsure.clear()
        clock.advance(120)  # people take their time
        if world.seen["kill"] > kills and world.trouble("crash", "lies dead"):
            clock.advance((world.days + 1) * DAY)

    def _attend(self, store):
        """What people do between two calls of `run`. Says whether there is to be another."""
        world, state = self.world, fsm.load(store, self.run_id)
        if state.status in ("done", "aborted"):
            judge(world, self.stages, store, state)
            world.seen[f"ended {state.status}"] += 1
            if world.faults or state.status == "aborted":
                return False
            return world.trouble("change of mind", "at the end") and self._change_mind(store, state)
        self._edit()
        whim = world.trouble("change of mind", "", "rollback", "rollback", "abort")
        if whim == "rollback" and self.person.roll_back(store, state):
            return True
        if state.escalation:
            self.person.answer(store, state)
        elif whim == "abort":
            self.person.abort_unasked(store)
        if not world.seen["abort"] and world.trouble("misfit", ""):
            self._deploy_a_misfit(store)
        return not self._is_over()

    def _change_mind(self, store, state):
        self._edit()
        return self.person.roll_back(store, state)

    def _edit(self):
        world = self.world
        if edit := world.trouble("edit", "", *EDITS):
            world.tell(f"the program is edited: {edit}")
            world.edits.add(edit)
            world.prompt += edit == "prompt"
            if edit == "policy":
                self.policy["max_attempts"] = world.dice("policy").randint(1, 4)

    def _deploy_a_misfit(self, store):
        """It is taken back at once."""
        state = fsm.load(store, self.run_id)
        if state.status != "running" or not any(s.attempts for s in state.stages.values()):
            return
        self.world.tell("a workflow that does not fit is tried")
        misfit = self._workflow([Part("new", tuple(self.world.calls.values()))])
        try:
            fsm.run(misfit, store, run_id=self.run_id)
        except fsm.RefusedError:
            if fsm.load(store, self.run_id).status != "running":
                return
        self.world.fault("misfit unnoticed", "the run did not escalate")
