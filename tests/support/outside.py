"""The world outside a run, for the explorer: which effects have really happened.

The machine is never told. An effect that begins either acts or is lost on the way, and lookups and
people answer from this ledger. So the promises about effects are judged by the world, not the log.
"""

from typing import NamedTuple

from fsm import Outcome, Role, Status
from fsm._machine import inputs
from fsm._machine.queries import family

LOST = "lost on the way"  # in the summary of a call that never reaches the world


class Broken(AssertionError):
    pass


def require(holds, promise):
    if not holds:
        raise Broken(promise)


def name(unit):
    return str(unit.address.of_stage), unit.task


class Call(NamedTuple):
    event: int
    owner: tuple
    call: str
    work: tuple  # the approach and the fallback that made it
    acted: bool
    safe: bool
    is_known: bool = False  # the run has been told that it acted
    is_left: bool = False  # to a person who was shown it
    outputs: frozenset = frozenset()  # the events of those that name it


class Outside(NamedTuple):
    calls: tuple = ()  # those that stand, and those of which the run cannot tell
    void: frozenset = frozenset()  # outputs that name an effect which has been undone

    def acted(self, effect):
        return any(call.event == effect.event and call.acted for call in self.calls)

    def of(self, units):
        names = set(map(name, units))
        return [call for call in self.calls if call.owner in names]

    def hearing(self, run, unit, received):
        """The world after what the handler of `unit` has done."""
        event, own = run.version + 1, self.of([unit])
        match received:
            case inputs.EffectBegun(call=call):
                earlier = [each for each in own if each.call == call]
                require(not any(e.acted for e in earlier), "9: an effect never happens twice")
                work, acts = (unit.approach_index, unit.fallback), LOST not in received.summary
                made = Call(event, name(unit), call, work, acts, received.safe)
                return self._replace(calls=(*(c for c in self.calls if c not in earlier), made))
            case inputs.EffectEnded(call=call, effect=effect):
                [ended] = [
                    c
                    for c in self.calls
                    if c.event == effect or (c in own and not effect and c.call == call)
                ]
                return self._told(ended.event)
            case inputs.Produced() if unit.action and unit.action.role is Role.WORK:
                named = (
                    c._replace(outputs=c.outputs | {event}) if c in own and c.is_known else c
                    for c in self.calls
                )
                return self._replace(calls=tuple(named))
        return self

    def after(self, run, unit, step, by_person):
        """The world after this row. Checks what the row hands out or ends."""
        world, changes = self, step.changes
        if changes.get("settled"):
            require(by_person, "9: only a person settles an unknown outcome")
            world = world._told(unit.calls.in_hand.event)
        if event := changes.get("left"):
            world = world._with(event, is_left=True)
        if event := changes.get("undone"):
            world = world._undone(event, unit)
        stand = {call.event for call in world.calls if call.acted}
        require(stand <= run.effects.keys(), "9: an effect is known until it is undone")
        if (action := changes.get("action")) and action.role not in (
            Role.WAIT,
            Role.UNDO,
            Role.LOOKUP,
        ):
            world._check_work(unit)
        if unit.outcome in (Outcome.SKIPPED, Outcome.DEFERRED) and unit.task is None:
            require(world._is_clear([unit]), "10: a skipped stage's effects are undone")
        if step.rule == "abort_finished":
            require(world._is_clear(run.stages.values()), "10: an aborted run's effects are undone")
        return world

    def check_end(self, run):
        if run.status is Status.DONE:
            require(
                all(c.is_known or c.is_left for c in self.calls), "9: no doubt outlives its run"
            )
            kept = {event for _, output in run.outputs.values() for event in _events(output)}
            require(not kept & self.void, "12: outputs name only effects that stand")

    def likeness(self, units):
        """Outputs count by where they are held, and not by their numbers."""
        held = [(name(u), n) for u in units for n in ("output", "first_output")]
        events = [set(_events(getattr(u, n))) for u in units for n in ("output", "first_output")]

        def holders(outputs):
            return tuple(place for place, own in zip(held, events, strict=True) if own & outputs)

        if not (self.calls or self.void):
            return (), ()
        calls = tuple(c._replace(event=0, work=0, outputs=holders(c.outputs)) for c in self.calls)
        return calls, holders(self.void)

    def _check_work(self, unit):
        own = [call for call in self.of([unit]) if not call.is_left]
        require(
            all(c.is_known or c.safe for c in own), "9: nothing runs while an outcome is unknown"
        )
        same = all(call.work == (unit.approach_index, unit.fallback) for call in own)
        require(same, "10: another approach starts with the last one's effects undone")

    def _is_clear(self, stages):
        return all(call.is_left for call in self.of(family(stages)))

    def _told(self, event):
        known = self._with(event, is_known=True, is_left=False)
        return known._replace(calls=tuple(c for c in known.calls if c.acted or c.event != event))

    def _with(self, event, **facts):
        calls = (call._replace(**facts) if call.event == event else call for call in self.calls)
        return self._replace(calls=tuple(calls))

    def _undone(self, event, unit):
        [undone] = [call for call in self.calls if call.event == event]
        require(undone.acted, "10: only what has happened is undone")
        later = [
            c for c in self.calls if c.owner == undone.owner and c.event > event and c.is_known
        ]
        require(not later, "10: effects are undone newest first")
        rest = tuple(call for call in self.calls if call is not undone)
        return Outside(rest, self.void | undone.outputs)


def _events(output):
    if isinstance(output, dict | list):
        parts = output.values() if isinstance(output, dict) else output
        return [event for part in parts for event in _events(part)]
    return [output] if output else []
