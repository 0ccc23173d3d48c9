"""Making one call of an effect, so that it happens once.

A call with a result in the log gives that. Any other goes through these, under the effect's lock:

1. Whatever is in doubt is settled: an earlier try of this call, and the stage's other effects.
2. If other work has made it, its result is shared. If it has a key and a lookup, it is looked up.
3. If the log has an earlier effect that the work has not come to again, this call may be the same
   one with other arguments. Its lookup decides, or else a person.
4. It is recorded as begun, bound, and recorded as ended. An error leaves it in doubt, unless it
   proves that nothing was done.
"""

import sys
from collections.abc import Callable
from operator import attrgetter
from time import monotonic
from typing import Any

from attrs import evolve

from .. import _classify
from .._errors import DefinitionError, StoreError
from .._machine import effects
from .._machine.inputs import EffectBegun, EffectEnded
from .._machine.state import Effect
from .._machine.vocabulary import Kind, Settled
from .._procedures import Nap, Procedure
from .._results import ApprovalNeeded, Halt, StageError, Stuck
from .._values import copy
from . import bound_effects, top_level
from .asked import shown
from .attempt import Attempt
from .bound_effects import BoundEffect
from .calls import is_plain
from .known_effects import Known
from .ledger import POLL, Frame, suspends, within
from .recording import Recording
from .settling import as_data, look_up, settle, under_lock, unrecorded, with_key

QUIET = 1.0  # seconds that a new effect waits for other threads to reach the recorded ones


class EffectCall:
    """`announce` makes the record of its beginning. That redacts, so it is called late."""

    def __init__(
        self,
        attempt: Attempt,
        bound: BoundEffect,
        frame: Frame,
        announce: Callable[[], EffectBegun],
    ) -> None:
        self.attempt, self.bound, self.frame, self.announce = attempt, bound, frame, announce
        self.ledger, self.id = frame.ledger, frame.call
        self.key = ""  # for idempotency

    def result(self) -> Procedure:
        ledger = self.ledger
        ledger.fail_again(self.id)
        with ledger.raising_again(self.id):  # first, since a later call may have taken its key
            ledger.check_not_denied(self.frame)
        while other := next((f for f in list(ledger.under_way) if f.call == self.id), None):
            yield other.ended  # a call with the same key
        if (known := ledger.effects.get(self.id)) and not known.is_open:
            return (yield from self._reuse(known))
        if ledger.recording:
            return (yield from self._from_the_record(ledger.recording))
        self.key = effects.key_of(ledger.unit, self.id)
        with ledger.tracking(self.frame):
            if known is None:
                yield from self._settle_others()
            return (yield from under_lock(ledger, self.id, self.key, self._with_lock()))

    def _with_lock(self) -> Procedure:
        ledger, definition = self.ledger, self.bound.definition
        known, entry = ledger.effects.get(self.id), ledger.effects.entry(self.id)
        ledger.check_may_go_on(self.id)
        if known and not known.is_open:  # its earlier try has ended meanwhile
            return (yield from self._reuse(known))
        if known is None:
            return (yield from self._begin())
        if isinstance(question := ledger.doubts.get(self.id), Halt):
            raise ledger.stop(question)
        if definition.lookup:
            if (found := (yield from self._look())) is not None:
                return (yield from self._end(found, Settled.LOOKUP))
            yield from self._clear(Settled.LOOKUP)
            return (yield from self._make())
        if definition.idempotent:
            return (yield from self._make(may_have_happened=True))
        if entry and entry.is_left:  # a person let the run go on without it, and now it is wanted
            yield ledger.save(self.announce())
        raise self._doubt(Stuck(Kind.TRANSIENT, "an earlier try of it has not ended"))

    def _reuse(self, known: Known) -> Procedure:
        ledger, entry = self.ledger, self.ledger.effects.entry(self.id)
        try:
            self._check_not_owed(entry and entry.source)
            result = self.bound.definition.marked.restore(copy(known.data))
        except Exception as error:
            ledger.ids.free(self.id)
            if isinstance(error, DefinitionError) and entry and entry.how is Settled.PERSON:
                yield from self.ask_a_person(error)  # again, since their result does not fit
            raise
        ledger.finish(self.id, known.inner)
        ledger.emit_again(entry.result if entry else None)
        return result

    def _from_the_record(self, recording: Recording) -> Procedure:
        if not recording.needs_no_approval(self.id):
            yield from self._get_approval()
        self.ledger.check_may_go_on(self.id)
        with self.ledger.raising_again(self.id):
            recording.effect(self.announce())
        known = self.ledger.effects.get(self.id)
        assert known
        return (yield from self._reuse(known))

    # --- Before a call that has no record

    def _settle_others(self) -> Procedure:
        ledger, definition = self.ledger, self.bound.definition
        if not definition.lookup:
            yield from self._let_others_catch_up(self._left_behind)

        def lacks_a_function() -> bool:
            doubts = ledger.effects.doubts()
            return not all(bound_effects.find(ledger, effect, definition) for effect in doubts)

        yield from self._let_others_catch_up(lacks_a_function)
        for effect in ledger.effects.doubts():
            if not self._is_under_way(effect):
                bound = bound_effects.find(ledger, effect, definition)
                yield from under_lock(
                    ledger, effect.begun.call, effect.key, self._settle(effect, bound)
                )

    def _settle(self, effect: Effect, bound: BoundEffect | None) -> Procedure:
        if effect.result or effect.event not in self.ledger.run.effects:
            return  # another branch has settled it meanwhile
        if bound is None or not (yield from settle(self.attempt, self.ledger, effect, bound)):
            why = bound_effects.not_found(effect) if bound is None else "it has no lookup"
            raise self._doubt(Stuck(Kind.TRANSIENT, f"{effect.begun.summary} is in doubt: {why}"))

    def _is_under_way(self, effect: Effect) -> bool:
        return any(frame.call == effect.begun.call for frame in list(self.ledger.under_way))

    def _let_others_catch_up(self, is_behind: Callable[[], object]) -> Procedure:
        """Branches that run side by side may come to their calls in another order than before."""
        ledger, frame, progress, since = self.ledger, self.frame, -1, monotonic()
        ours = set(frame.outwards())
        frame.is_waiting = True
        while ledger.branches.may_be_several and is_behind():
            others = (f for f in list(ledger.under_way) if f not in ours and not f.is_waiting)
            if progress != len(ledger.reached) or any(not f.has_inner for f in others):
                progress, since = len(ledger.reached), monotonic()
            elif monotonic() > since + QUIET:
                break
            yield Nap(POLL)
            ledger.check_may_go_on(self.id)
        frame.is_waiting = False

    def _left_behind(self) -> Effect | None:
        about = self.id, self.bound.definition.marked.name, self._enclosing
        is_for_a_person = self.bound.definition.lookup is None
        summary = (lambda: self.announce().summary) if is_for_a_person else None
        return self.ledger.effects.left_behind(*about, summary)

    @property
    def _enclosing(self) -> str:
        outer = list(self.frame.outwards())[1:]
        return next((frame.call for frame in outer if frame.is_effect), "")

    def _begin(self) -> Procedure:
        """Shares the result of other work, finds the effect, asks a person, or else makes it."""
        ledger, definition = self.ledger, self.bound.definition
        for effect in ledger.effects.elsewhere(self.id):
            self._check_not_owed(effect)
            is_in_doubt = effect.result is None and self._is_shared(effect)
            if is_in_doubt and not (yield from settle(self.attempt, ledger, effect, self.bound)):
                yield from self._ask_about(effect)
        standing = [e for e in ledger.effects.elsewhere(self.id) if e.result]
        if shared := next(filter(self._is_shared, standing), None):
            return (yield from self._share(ledger.run.value(shared.result), shared))

        earlier, tried = self._left_behind(), ledger.unit.calls.cleared.get(self.id)
        may_land_late = tried is not None and tried.how is Settled.LOOKUP
        if earlier and not definition.lookup:
            yield from self._ask_about(earlier)
        looks = definition.lookup and (definition.key or earlier or may_land_late)
        if not looks or (found := (yield from self._look())) is None:
            return (yield from self._make())
        if may_land_late and not standing:
            return (yield from self._end(found, Settled.LOOKUP, self._begun()))
        if earlier and not definition.key and earlier.begun.name == definition.marked.name:
            standing.append(earlier)
        return (yield from self._share(as_data(self.bound, found), next(iter(standing), None)))

    def _ask_about(self, earlier: Effect) -> Procedure:
        why = Halt(Kind.TRANSIENT, f"it may repeat {earlier.begun.summary}")
        return self.ask_a_person(why, self._stand_in(earlier))

    def ask_a_person(self, why: BaseException, begun: EffectBegun | None = None) -> Procedure:
        """Records the call as one that may have happened, without making it, and raises."""
        yield self.ledger.save(evolve(begun or self.announce(), safe=False))
        self.ledger.effects.learnt[self.id] = Known(is_open=True)
        raise self._doubt(why)

    def _is_shared(self, effect: Effect) -> bool:
        """Tasks and items may each have a closure of their own, so a name is not enough there."""
        unit, begun = self.ledger.unit, effect.begun
        if not effects.side_by_side(unit, effect.unit):
            return effects.in_one_stage(unit, effect.unit)
        theirs = bound_effects.find(self.ledger, effect)
        other = theirs.definition if theirs else top_level.find(begun.module, begun.name)
        return other is self.bound.definition and effects.in_one_stage(unit, effect.unit)

    def _share(self, data: Any, source: Effect | None) -> Procedure:
        ledger, run = self.ledger, self.ledger.run
        if source := source and (source.source or source):
            ledger.reached.add(source.begun.call)
        yield from self._record(data, Settled.FOUND, self._stand_in(source))
        if source and (source.event not in run.effects or source.event in run.owed):
            del ledger.effects.learnt[self.id]  # its work was set aside just now
            raise _being_undone(source)
        return self.bound.definition.marked.restore(copy(data))

    def _stand_in(self, source: Effect | None) -> EffectBegun:
        """The record of a call that is not made, and so is not this work's to undo."""
        begun = evolve(self.announce(), within=self._enclosing, undoable=False)
        if begun.arguments is not None:
            begun = evolve(begun, arguments=None, asked=shown(copy(begun.arguments)))
        return evolve(begun, repeats=source.event if source else 0)

    def _check_not_owed(self, effect: Effect | None) -> None:
        if effect and effect.event in self.ledger.run.owed:
            raise _being_undone(effect)

    # --- Making it

    def _begun(self) -> EffectBegun:
        definition = self.bound.definition
        if definition.undo or definition.lookup or definition.idempotent or definition.key:
            bound_effects.remember(self.ledger, self.key, self.bound.snapshot())
        return evolve(self.announce(), within=self._enclosing)

    def _make(self, may_have_happened: bool = False) -> Procedure:
        ledger, definition, frame = self.ledger, self.bound.definition, self.frame
        if not (may_have_happened and self._has_same_arguments()):
            yield from self._get_approval()
        yield from ledger.admit(frame)
        frame.may_act, frame.undone_with = True, self.key if definition.undo else ""
        ledger.check_may_go_on(self.id)  # again, now that closing the ledger would wait for it
        ledger.effects.learnt[self.id], outer = Known(is_open=True), sys.exception()
        try:
            yield ledger.save(self._begun())
            with with_key(self.attempt, self.key):
                function = self.bound.partial(definition.marked.function)
                result = yield from ledger.make(frame, function)
        except Exception as error:
            if not (may_have_happened or self._leaves_in_doubt(error, outer)):
                yield from self._clear(Settled.BY_ITSELF, error)
                raise
            if not definition.lookup or frame.stop or isinstance(error, StoreError):
                raise self._doubt(error) from error.__cause__
            if (result := (yield from self._look())) is None:
                yield from self._clear(Settled.LOOKUP, error)
                raise
            return (yield from self._end(result, Settled.LOOKUP))
        except BaseException:
            self._doubt(TimeoutError(f"{definition.marked.name} was cancelled"))
            raise
        return (yield from self._end(result, Settled.BY_ITSELF))

    def _has_same_arguments(self) -> bool:
        """As its earlier try, which may have had only the key in common."""
        entry, about = self.ledger.effects.entry(self.id), attrgetter("summary", "arguments")
        return entry is not None and about(entry.begun) == about(self.announce())

    def _get_approval(self) -> Procedure:
        marked, is_needed = self.bound.definition.marked, self.bound.definition.approval
        if callable(is_needed):
            is_needed = yield from unrecorded(self.ledger, self.bound.partial(is_needed))
        if is_needed:
            arguments = marked.arguments(self.bound.args, self.bound.kwargs)
            ask_approval(self.frame, marked.name, arguments)

    def _leaves_in_doubt(self, error: Exception, outer: BaseException | None) -> bool:
        frame, is_control = self.frame, suspends(error)
        is_from_inner = any(error is inner for inner in self.ledger.raised)
        if frame.is_effect:
            # An inner call's error does not show what the effect did before that call.
            if frame.has_returned or is_from_inner or isinstance(error, Halt):
                return True
            return not (is_control or _classify.did_nothing(error, outer, is_first=not frame.inner))
        # An unmarked tool's ordinary error is its result. Its inner calls see to their own errors.
        if is_control or frame.stop or is_from_inner:
            return False
        is_safe = _classify.did_nothing(error, outer) or _classify.only_read(error)
        return not is_safe and _classify.was_cut_off(error)

    def _look(self) -> Procedure:
        try:
            return (yield from look_up(self.attempt, self.ledger, self.bound, self.key))
        except BaseException as error:
            if self.ledger.effects.get(self.id):
                self._doubt(error if isinstance(error, Exception) else TimeoutError("cancelled"))
            raise

    def _end(self, result: Any, how: Settled, *first: EffectBegun) -> Procedure:
        try:
            data = as_data(self.bound, result)
        except Exception as error:
            raise self._doubt(error) from error.__cause__
        yield from self._record(data, how, *first)
        return self.bound.definition.marked.restore(copy(data))

    def _record(self, data: Any, how: Settled, *first: EffectBegun) -> Procedure:
        ledger = self.ledger
        nested = sorted(ledger.unit.calls.parts.get(self.id, ()))  # which a lookup skips
        inner = tuple(dict.fromkeys([*self.frame.inner, *nested]))
        ledger.effects.learnt[self.id] = Known(data, inner)
        ledger.doubts.pop(self.id, None)
        position = ledger.finish(self.id, inner)
        ended = EffectEnded(ledger.notes.action, self.id, data, position, inner, how=how)
        ended = evolve(ended, emitted=ledger.stream.within(self.frame))
        yield ledger.save(*first, ended)
        definition = self.bound.definition
        if not (definition.undo or (definition.key and not definition.module)):
            bound_effects.remember(ledger, self.key, None)

    def _clear(self, how: Settled, error: Exception | None = None) -> Procedure:
        ledger = self.ledger
        ledger.effects.learnt[self.id] = None
        ledger.doubts.pop(self.id, None)
        action, why = ledger.notes.action, None if error is None else self.frame.described(error)
        yield ledger.save(EffectEnded(action, self.id, happened=False, how=how, error=why))

    def _doubt(self, error: BaseException) -> BaseException:
        """The execution now ends with this error, unless the same call comes again and settles."""
        self.ledger.doubts.setdefault(self.id, error)
        return self.ledger.stop(error)


def ask_approval(frame: Frame, name: str, arguments: dict[str, Any]) -> None:
    """Returns if the call has been approved. The person is shown its arguments, less any secret."""
    frame.ledger.check_not_denied(frame)
    if frame.ledger.approval_of(frame) is None:
        seen = {key: _shown(key, value) for key, value in arguments.items()}
        listed = ", ".join(f"{key}={value!r}" for key, value in seen.items())
        with within(frame):
            request = ApprovalNeeded(f"{name}({listed}) waits for approval")
        request.evidence = {"call": name, "arguments": seen}
        raise request


def _shown(name: str, value: Any) -> Any:
    """Plain data stays as it is, unless it is long or holds a secret."""
    text = f"{name}={value if isinstance(value, str) else repr(value):.8000}"
    cleaned = _classify.clean(text)
    return value if cleaned == text and is_plain(value) else cleaned.partition("=")[2]


def _being_undone(effect: Effect) -> StageError:
    return StageError(Kind.TRANSIENT, f"{effect.begun.summary} is being undone by other work")
