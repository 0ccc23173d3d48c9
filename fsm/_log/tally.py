"""What a run adds to the overview: what failed, what stopped it, and what it spent, with times.

The tally grows with the log and is kept in the run's summary, so that an overview of many runs need
not read their logs. It has a total under each of these names that applies:

    spent           all that the run has spent
    lost:KIND       the part of that which went on work that a failure of this kind threw away,
                    less the calls that a later try reused
    failed:KIND     it met such a failure
    stopped:KIND    it or one of its parts stopped for a person, and not just for an approval
    unpriced:MODEL  it used a model whose price is not known
    overruled       a person rolled it back or aborted it
"""

import json
from collections import defaultdict
from typing import NamedTuple

from attrs import define

from .._machine.inputs import (
    REUSED,
    Answered,
    Delayed,
    EffectBegun,
    Noted,
    RolledBack,
    Spent,
    Stepped,
)
from .._machine.meaning import Meaning
from .._machine.queries import lineage, speaker
from .._machine.state import Cause, Run, Step, Stop, Unit
from .._machine.table import RULES, meaning_of
from .._machine.vocabulary import Choice, Kind, Outcome

_KEEPS_WORK = Meaning.GATE_BROKE | Meaning.HELD_UP | Meaning.OUT_OF_PATIENCE
_ROLLING_BACK = {r.name for r in RULES.values() if r.means & (Meaning.REOPENED | Meaning.WITHDRAWN)}
_SHORTFALLS = Outcome.DEGRADED, Outcome.DEFERRED, Outcome.SKIPPED, Outcome.ACCEPTED


def falls_short(unit: Unit) -> bool:
    """Whether it is done without having passed in full. A `when` that said no is no shortfall."""
    return unit.outcome in _SHORTFALLS and unit.wanted is not False


def _is_passed_on(unit: Unit) -> bool:
    """Whether its stop is part of the run's. A fallback round it may have taken over."""
    return all(u.team.stop and u.stop and (u is unit or u.stop.of_child) for u in lineage(unit))


class Total(NamedTuple):
    """`first` and `last` are the times of what it adds up."""

    first: float
    last: float
    cost: float = 0.0
    tokens: int = 0


@define
class _Charge:
    at: float
    cost: float
    tokens: int
    lost_to: Kind | None = None


class Tally:
    """An event costs the same however long the run is.

    Attributes:
        unpriced: The latest model whose price was not known.
        shortfalls: The stages, tasks and items that fall short.
    """

    def __init__(self) -> None:
        self.totals: dict[str, Total] = {}
        self.unpriced: str | None = None
        self.shortfalls: set[Unit] = set()
        self._charges: list[_Charge] = []
        self._at_stake: defaultdict[Unit, list[_Charge]] = defaultdict(list)  # should it fail
        self._by_call: defaultdict[tuple[str, str], list[_Charge]] = defaultdict(list)
        self._text: str | None = "{}"
        self._stop, self._aborting = "", False
        self._unseen: dict[Unit, Stop] = {}  # that no person has been needed for yet

    def text(self) -> str:
        """The totals as JSON."""
        self._text = self._text or json.dumps(self.totals, separators=(",", ":"))
        return self._text

    def amount_since(self, name: str, since: float) -> tuple[float, int]:
        """The cost and tokens of `spent` or of a `lost`, from this time on."""
        recent = (charge for charge in self._charges if charge.at >= since)
        charges = [charge for charge in recent if name in ("spent", f"lost:{charge.lost_to}")]
        return sum(charge.cost for charge in charges), sum(charge.tokens for charge in charges)

    def add(self, run: Run) -> None:
        """Counts the run's latest event."""
        event, cause = run.events[-1], None
        is_abort = isinstance(event.input, Answered) and event.input.choice is Choice.ABORT
        self._aborting |= is_abort
        if isinstance(event.input, Spent):
            self._charge(run, event.input)
        elif isinstance(event.input, Delayed):
            self._count(f"failed:{event.input.failure.kind}", event.at)
        elif isinstance(event.input, Noted) and event.input.topic == REUSED:
            self._reuse(run, run.actors[event.input.action], event.input.data)
        elif is_abort or isinstance(event.input, RolledBack):
            self._count("overruled", event.at)
        for step in event.steps:
            if step.failure and Meaning.SETTLING not in (means := meaning_of(step.rule)):
                cause = step.failure.kind
                self._count(f"failed:{cause}", event.at)
                if not means & _KEEPS_WORK:
                    self._throw_away(run.unit_of(step), cause)
            if step.rule in _ROLLING_BACK:
                self._throw_away(run.unit_of(step), cause)
            if "outcome" in step.changes:
                self._follow_outcome(run, step)
            if "stop" in step.changes:
                self._follow_part(run, run.unit_of(step), step.changes["stop"])
        if (stage := run.current) and stage.stop and stage.stop.id != self._stop:
            self._follow_stop(stage, stage.stop, event.at)

    def _charge(self, run: Run, spent: Spent) -> None:
        if spent.unpriced:
            self.unpriced = spent.unpriced
            self._count(f"unpriced:{spent.unpriced}", run.updated)
        if spent.cost or spent.tokens:
            self._charges.append(charge := _Charge(run.updated, spent.cost, spent.tokens))
            self._count("spent", charge.at, charge.cost, charge.tokens)
            self._by_call[spent.action, spent.call].append(charge)
            unit = run.actors[spent.action]
            if spent.action not in run.open and unit.history:  # as after a timeout
                self._lose(charge, unit.history[-1].kind)
            for outer in lineage(unit):
                self._at_stake[outer].append(charge)

    def _throw_away(self, unit: Unit, cause: Kind | None) -> None:
        """A person's rollback has no cause."""
        for charge in self._at_stake.pop(unit, ()):
            if cause and not charge.lost_to:
                self._lose(charge, cause)

    def _lose(self, charge: _Charge, cause: Kind) -> None:
        charge.lost_to = cause
        self._count(f"lost:{cause}", charge.at, charge.cost, charge.tokens)

    def _reuse(self, run: Run, unit: Unit, ranges: list[list[int]]) -> None:
        """A call that is taken from the log was not lost after all."""
        inputs = (event.input for first, last in ranges for event in run.events[first - 1 : last])
        calls = (call for call in inputs if isinstance(call, Stepped | EffectBegun))
        own = ((call.action, call.call) for call in calls if run.actors[call.action] is unit)
        regained = [c for call in own for c in self._by_call.get(call, ()) if c.lost_to]
        causes = {charge.lost_to for charge in regained}
        for charge in regained:
            charge.lost_to = None
        for outer in lineage(unit):
            self._at_stake[outer] += regained
        for cause in filter(None, causes):
            del self.totals[f"lost:{cause}"]
            self._text = None
            for charge in self._charges:
                if charge.lost_to is cause:
                    self._lose(charge, cause)

    def _follow_outcome(self, run: Run, step: Step) -> None:
        if falls_short(unit := run.unit_of(step)):
            self.shortfalls.add(unit)
        else:
            self.shortfalls.discard(unit)

    def _follow_part(self, run: Run, unit: Unit, stop: Stop | None) -> None:
        """An item may be answered while others work, so that the run itself never stops."""
        if (old := self._unseen.pop(unit, None)) and isinstance(run.events[-1].input, Answered):
            self._count(f"stopped:{old.kind}", run.updated)
        if stop and not (stop.task or stop.of_child or stop.cause is Cause.APPROVAL):
            self._unseen[unit] = stop

    def _follow_stop(self, stage: Unit, stop: Stop, at: float) -> None:
        self._stop = stop.id
        is_approval = (speaker(stage).stop or stop).cause is Cause.APPROVAL
        unseen, self._unseen = self._unseen, {}
        stops = [own for unit, own in unseen.items() if _is_passed_on(unit)]
        if not (self._aborting and stage.aborted):
            for each in stops if is_approval else [stop, *stops]:
                self._count(f"stopped:{each.kind}", at)

    def _count(self, name: str, at: float, cost: float = 0.0, tokens: int = 0) -> None:
        old = self.totals.get(name) or Total(at, at)
        times = min(old.first, at), max(old.last, at)
        self.totals[name] = Total(*times, round(old.cost + cost, 10), old.tokens + tokens)
        self._text = None
