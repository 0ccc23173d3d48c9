"""What an execution knows of effects: those in the log as it began, and what it has learnt."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property
from itertools import chain
from typing import Any, NamedTuple

from .._machine import effects
from .._machine.state import Effect, OpenAction, Run, Unit
from . import top_level


class Known(NamedTuple):
    """An effect that has happened. With `is_open`, it may have."""

    data: Any = None
    inner: tuple[str, ...] = ()
    is_open: bool = False


def _must_be_reached(effect: Effect, unit: Unit) -> bool:
    """The same work should call it again. So should any, if its function may have a new name."""
    begun = effect.begun
    may_be_renamed = effect.edition >= 0 and top_level.is_gone(begun.module, begun.name)
    return (effect.edition == unit.edition or may_be_renamed) and not effect.is_left


def _is_orphan(effect: Effect) -> bool:
    """It was made within an effect that then turned out not to have happened."""
    return bool(effect.begun.within) and effect.begun.within not in effect.unit.calls.effects


def _values_in(summary: str) -> set[str]:
    """The arguments of `refund(order=7, why='late')`, whose names may have changed too."""
    values = set(re.split(r", \w+=", summary.partition("=")[2].removesuffix(")")))
    return values - {"''", "None", "True", "False"} or values


class KnownEffects:
    def __init__(
        self, run: Run, unit: Unit, action: OpenAction, version: int, reached: set[str]
    ) -> None:
        self._run, self._unit, self._reached = run, unit, reached
        self._role = action.role, action.gate
        # On Temporal, `run` does not show what this execution saves.
        self.learnt: dict[str, Known | None] = {}
        self.skips_until = 0.0  # the handler goes on from a state of its own, as of this event
        earlier = [e for e in list(unit.calls.effects.values()) if e.event <= version]
        self._open = [e for e in earlier if e.result is None and not e.is_left]
        self._own = [e for e in earlier if e.maker == self._role]
        self._to_reach = [e for e in self._own if _must_be_reached(e, unit)]
        # A person has said that one call does not repeat these. Another still may.
        self._passed_over = [e for e in self._own if e.edition < 0 and not e.is_left]
        self._names_called: set[str] = set()

    def entry(self, call: str) -> Effect | None:
        return self._unit.calls.effects.get(call)

    def get(self, call: str) -> Known | None:
        if call in self.learnt:
            return self.learnt[call]
        if (effect := self.entry(call)) is None:
            return None
        return Known(self._run.value(effect.result), effect.inner, not effect.result)

    def doubts(self) -> list[Effect]:
        """Those that earlier executions left open, and this one has not come to."""
        return [e for e in self._open if e.result is None and e.begun.call not in self.learnt]

    def elsewhere(self, call: str) -> list[Effect]:
        """The same call in other work: by its key in any, and otherwise in a predecessor."""
        if effects.is_keyed(call):
            found = list(self._run.keyed.get(call, ()))
        else:
            found = [e for e in self._inherited if e.begun.call == call]
        return [e for e in found if e.unit is not self._unit and (e.result or not e.source)]

    def left_behind(
        self, call: str, name: str, within: str, summary: Callable[[], str] | None
    ) -> Effect | None:
        """An effect that this execution has not reached, and that a new call may repeat.

        With the call's `summary`, it is the one that has most arguments in common with that.
        """
        keyless, keyed = self._by_name[name, False], self._by_name[name, True]
        # So that the next call skips them.
        for group in keyless, keyed, self._to_reach, self._passed_over:
            while group and self._is_reached(group[-1]):
                group.pop()
        # Two keys tell two calls apart, unless each is known only within the effect round it.
        if effects.is_keyed(call):
            keyed = list(filter(_is_orphan, keyed)) if within or self._unit.calls.parts else []
        same_name = (e for e in chain(keyless, keyed) if e.begun.within == within or _is_orphan(e))
        # An orphan may come again within any effect, and under another name.
        due = (e for e in self._to_reach if e.begun.within == within or (within and _is_orphan(e)))
        ours = cache(lambda: _values_in(summary()) if summary else set())
        self._names_called.add(name)

        def may_be_renamed(effect: Effect) -> bool:
            is_gone = effect.begun.name not in self._names_called
            return is_gone or not summary or bool(ours() & _values_in(effect.begun.summary))

        alike = (e for e in self._passed_over if e.begun.name != name and may_be_renamed(e))
        candidates = chain(same_name, due, alike)
        # A call that failed in this same work is in the record too, up to where it was tried.
        tried = self._unit.calls.cleared.get(call)
        since = tried.event if tried and tried.edition == self._unit.edition else 0
        if since and tried and tried.begun.unmarked:
            return None  # its failure ended that execution, so later effects lie within it
        standing = (e for e in candidates if e.event > since and self._stands(e))
        found = (effect for effect in standing if not self._is_reached(effect))
        if summary is None:
            return next(found, None)
        return max(found, key=lambda e: len(ours() & _values_in(e.begun.summary)), default=None)

    def _stands(self, effect: Effect) -> bool:
        is_cleared = effect.unit is self._unit and self.learnt.get(effect.begun.call, 0) is None
        return effect.event in self._run.effects and not is_cleared

    def _is_reached(self, effect: Effect) -> bool:
        is_own = effect.unit is self._unit and effect.edition == self._unit.edition
        if is_own and effect.event < self.skips_until:
            return True
        first = effect.source or effect
        ours = (e for e in (first, *first.sharers) if e is effect or e.unit is self._unit)
        return any(e.begun.call in self._reached for e in ours)

    @cached_property
    def _inherited(self) -> list[Effect]:
        others = (
            u for u in effects.predecessors(self._unit) if u.has_calls and u is not self._unit
        )
        return [e for u in others for e in list(u.calls.effects.values()) if e.maker == self._role]

    @cached_property
    def _by_name(self) -> defaultdict[tuple[str, bool], list[Effect]]:
        """By the function's name, and whether it has a key."""
        named: defaultdict[tuple[str, bool], list[Effect]] = defaultdict(list)
        for effect in *self._own, *self._inherited:
            named[effect.begun.name, effects.is_keyed(effect.begun.call)].append(effect)
        return named
