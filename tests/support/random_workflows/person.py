"""Someone who reads each message, looks at the world, and gives any answer that is true."""

import re

import fsm

ADVICE = "lookup=", "key=", "top level"
BY_HAND = "written by hand"


def things_in(text):
    return re.findall(r"what='([\w@]+)'", text)


class Person:
    def __init__(self, world, run_id, *, careful):
        self.world, self.run_id, self.careful = world, run_id, careful
        self.patient = False  # they now only help the run along

    def answer(self, store, state):
        world, stop = self.world, state.escalation
        dice, named = world.dice("answer"), things_in(stop.reason)
        part = {"item": stop.item} if stop.item is not None else {"task": stop.task}
        where = stop.within or stop.stage
        world.tell(f"{stop.signal} at {where}{_words(part)}: {stop.reason:.200}")
        if world.limit is not None and state.cost >= world.limit:
            world.limit += dice.randint(1, 6) + int(state.cost) - world.limit
            world.tell(f"max_cost is raised to {world.limit}")
            world.seen["limit"] += 1
        if "max_time" in stop.reason:
            world.fault("dead time counted", stop.reason)
            world.days *= 3
        if stop.signal == "OUTCOME_UNKNOWN":
            self._check_question(stop, named)
        if named and "undo it by hand" in str(stop):
            return self._about_an_undo(store, stop, named[0], dice)
        if not self.patient and dice.random() < 0.3:
            choice, options = dice.choice(
                [
                    ("abort", {}),
                    *(("skip", whom) for whom in ({}, part)),
                    *(("accept", whom) for whom in ({}, part)),
                    ("accept", {"output": BY_HAND, **part}),
                ]
            )
            if choice in stop.choices and self._give(store, stop, choice, **options):
                return self._take_over(stop, choice)
        if stop.signal == "OUTCOME_UNKNOWN":
            return self._insist(store, stop, "retry", **self._result_of(named))
        if "approve" in stop.choices and (self.patient or dice.random() < 0.9):
            world.approved.update(named)
            return self._insist(store, stop, "approve")
        options = dice.choice([{}, {}, part, {"note": "try harder"}])
        return self._give(store, stop, "retry", **options) or self._insist(store, stop, "retry")

    def roll_back(self, store, state):
        begun = [name for name, stage in state.stages.items() if stage.attempts or stage.tasks]
        if not begun:
            return False
        stage = self.world.dice("rollback").choice(begun)
        try:
            fsm.rollback(store, self.run_id, stage)
        except fsm.RefusedError:
            return False
        self.world.tell(f"the person rolls back to {stage}")
        self.world.seen["rollback"] += 1
        return True

    def abort_unasked(self, store):
        """They have been shown nothing, so nothing is left to them."""
        self._give(store, None, "abort")

    def _result_of(self, named):
        deed = named and self.world.find(named[0])
        return {"output": deed.result} if deed else {}

    def _check_question(self, stop, named):
        world, what = self.world, named[0] if named else None
        world.seen["question"] += 1
        if self.careful:
            world.fault("needless question", stop.reason, what)
        if not named or not any(line in str(stop) for line in ADVICE):
            world.fault("unhelpful question", "it lacks the call, or how to avoid it", what)

    def _about_an_undo(self, store, stop, what, dice):
        world, luck = self.world, 1 if self.patient else dice.random()
        if luck < 0.1 and self._give(store, stop, "abort"):
            self._take_over(stop, "abort", but=what)
            if world.seen["abort"] > 1:  # a second abort leaves all the rest
                for deed in world.standing.values():
                    deed.left = True
        elif luck < 0.4:
            if deed := world.find(what):
                world.undo(what, deed.result)
            self._insist(store, stop, "skip")
        else:
            self._insist(store, stop, "retry")

    def _take_over(self, stop, choice, but=None):
        """Of the calls that the message shows, those that no lookup can settle."""
        world, shown = self.world, str(stop)
        if stop.signal == "APPROVAL_REQUIRED":
            shown = shown.replace(stop.reason, "")
        for what in set(things_in(shown)) - {but}:
            if not world.call_of(what).tool.lookup or what in world.unfindable:
                for deed in filter(None, [world.find(what), world.find(world.inner_of(what))]):
                    deed.left = True
        for deed in world.standing.values() if choice == "accept" else ():
            deed.accepted = True

    def _insist(self, store, stop, choice, **options):
        if not self._give(store, stop, choice, **options):
            self.world.fault("answer refused", self.world.story[-1][1])

    def _give(self, store, stop, choice, **options):
        try:
            fsm.resolve(store, self.run_id, choice, escalation=stop and stop.id, **options)
        except fsm.RefusedError as refusal:
            self.world.tell(f"{choice}{_words(options)} is refused: {refusal}")
            return False
        self.world.tell(f"the person answers {choice}{_words(options)}")
        self.world.seen[choice] += 1
        return True


def _words(options):
    return "".join(f" {name}={value!r}" for name, value in options.items() if value is not None)
