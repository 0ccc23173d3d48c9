"""The steps, effects and spending of one execution, checked against what the log already has."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from attrs import Factory, define

from .. import _clock as clock
from .._classify import ErrorRule
from .._errors import DefinitionError
from .._limits import MAX_STEPS
from .._machine import spending
from .._machine.inputs import Report, Spent, Stepped
from .._machine.service import Service
from .._machine.state import Run, Unit
from .._machine.vocabulary import Kind, Role
from .._procedures import Block, Do, Procedure, arun_calls, run_calls
from .._results import AtLimit, Halt
from .._values import NotData, copy, to_data
from .calls import hashed
from .notes import Notes

if TYPE_CHECKING:
    from .._services.turns import Turns

logger = logging.getLogger("fsm")


@define
class Frame:
    """A step or an effect under way. `inner` has the calls that finished within it."""

    ledger: "Ledger"
    inner: list[str] = Factory(list)


current_call: ContextVar[Frame | None] = ContextVar("fsm_call", default=None)


class Ledger:
    def __init__(self, run: Run, unit: Unit, key: str, notes: Notes) -> None:
        self.run, self.unit, self.key, self.notes = run, unit, key, notes
        self.ended = self.abandoned = False  # abandoned: it failed, and parts of it may linger
        self.lock = threading.Lock()
        self.unsettled: dict[str, BaseException] = {}  # effects that failed, and may have happened
        self.known: dict[str, Any] = {}  # what this execution has learnt of effects, by call
        self.under_way: dict[str, Future[Any]] = {}
        self._in_turn: dict[str, Future[Any]] = {}  # steps that a service has let begin
        self._step_errors: list[Exception] = []
        self.callers: dict[str, Any] = {}  # by digest, the code that was called with it
        self.rules: Sequence[ErrorRule] = ()
        self.turns: Turns | None = None
        self._used: set[str] = set()
        self._next: dict[str, int] = {}  # by digest: no lower count is free
        self._finished = 0
        self._is_work = unit.action is not None and unit.action.role is Role.WORK
        same_work = self._is_work and unit.has_calls and unit.calls.edition == unit.edition
        self._recorded = unit.calls.recorded if same_work else 0
        self._spent = run.cost, run.tokens, run.unpriced

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process there is no log, and steps are ordinary calls."""
        return type(None), ()

    def step(self, name: str, identity: Any, run: Callable[[], Any], **codec: Any) -> Any:
        """Gives the recorded result of this call, or makes the call and records its result.

        Args:
            name: What the log calls it.
            identity: JSON data that tells it from other calls. Only its hash is stored.
            run: Makes the call.
            codec: `keep` gives a result's data, and `restore` the result again. If `keep` raises
                `NotData`, the result goes back unrecorded, with a warning.
        """
        return run_calls(self.stepping(name, identity, run, **codec))

    async def astep(self, name: str, identity: Any, run: Callable[[], Any], **codec: Any) -> Any:
        return await arun_calls(self.stepping(name, identity, run, **codec))

    def stepping(
        self,
        name: str,
        identity: Any,
        run: Callable[[], Any],
        keep: Callable[[Any], Any] = lambda result: result,
        restore: Callable[[Any], Any] = lambda data: data,
        strict: bool = False,
        uses: Service | None = None,
    ) -> Procedure:
        """With `strict`, a result must be recorded, and is given back as it would be later."""
        digest = hashed([self.key, name, identity])[:24]
        call = self.take_turn(digest)
        if self.unit.has_calls and (recorded := self.unit.calls.steps.get(call)):
            self.finish(call, recorded[1])
            return restore(copy(self.run.value(recorded[0])))
        making = self.within(run)
        if not (uses and self.turns):
            if self.turns and self.turns.spare:
                making = self.turns.in_handlers_turn(name, making)
            return (yield from self._recording(name, call, making, keep, restore, strict))
        ended = Future[None]()

        def begun() -> Procedure:
            self._in_turn[call] = ended
            return (yield from making)

        in_turn = self.turns.for_step(uses, digest, begun(), partial(self._check_wanted, call))
        try:
            return (yield from self._recording(name, call, in_turn, keep, restore, strict))
        except Exception as error:
            self._step_errors.append(error)
            raise
        finally:
            self._in_turn.pop(call, None)
            ended.set_result(None)

    def outlasting(self, result: Any) -> list[Future[Any]]:
        """The ends of the calls that must be seen through, now that the handler has given `result`.

        Steps count only if a sibling's error ended it: otherwise it gave them up on purpose.
        """
        by_a_step = any(result is error for error in self._step_errors)
        return [*self.under_way.values(), *(self._in_turn.values() if by_a_step else ())]

    def _recording(
        self,
        name: str,
        call: str,
        making: Procedure,
        keep: Callable[[Any], Any],
        restore: Callable[[Any], Any],
        strict: bool,
    ) -> Procedure:
        try:
            self.check_may_begin(call)
            result, inner = yield from making
        except BaseException:
            self.give_back(call)
            raise
        try:
            data = to_data(keep(result), f"the result of {name}")
        except NotData as error:
            if strict:
                self.give_back(call)
                raise
            logger.warning("%s is not recorded, and may run again: %s", name, error)
            yield Block(partial(self.notes.record, []))
            return result
        position = self.finish(call, inner)
        yield self.saving(Stepped(self.notes.action, call, name, data, position, inner))
        return restore(copy(data)) if strict else result

    def spend(self, cost: float, tokens: int, unpriced: str | None = None) -> None:
        """Inside a step or an effect it is committed with that, and otherwise at once."""
        with self.lock:
            before = self._spent
            self._spent = round(before[0] + cost, 10), before[1] + tokens, unpriced or before[2]
        self.notes.unsaved.append(Spent(self.notes.action, cost, tokens, unpriced))
        if self._parent() is None:
            self.notes.record([])

    # --- What steps and effects share

    def take_turn(self, digest: str) -> str:
        """The id of a call: its digest, and how many equal calls came before it."""
        with self.lock:
            count = self._next.get(digest, 0)
            while (call := f"{digest}.{count}") in self._used:
                count += 1
            self._used.add(call)
            self._next[digest] = count + 1
            return call

    def give_back(self, call: str) -> None:
        """A call that raised does not count, so that trying it again is the same call."""
        digest, _, count = call.partition(".")
        with self.lock:
            self._used.discard(call)
            self._next[digest] = min(self._next.get(digest, 0), int(count or 0))

    def finish(self, call: str, inner: tuple[str, ...]) -> int:
        """Counts a call, and those within it, which a recorded result skips. Gives its position."""
        if parent := self._parent():
            parent.inner += (call, *inner)
        with self.lock:
            skipped = set(inner) - self._used
            self._used.update(skipped)
            self._finished += 1 + len(skipped)
            return self._finished

    def within(self, run: Callable[[], Any]) -> Procedure:
        token = current_call.set(frame := Frame(self))
        try:
            return (yield Do(run)), tuple(frame.inner)
        finally:
            current_call.reset(token)

    def saving(self, report: Report) -> Block:
        return Block(partial(self.notes.record, [report]))

    def check_may_begin(self, call: str) -> None:
        self._check_wanted(call)
        self._recorded += 1
        if self._recorded > MAX_STEPS:
            reason = f"the work makes more steps and effects than the limit of {MAX_STEPS:,}"
            self.notes.halt = Halt(Kind.RESOURCE, f"{reason}: split it into stages")
            raise self.notes.halt

    def _check_wanted(self, call: str) -> None:
        if self.abandoned and (
            self.ended or self._parent() is None
        ):  # a call that is under way may finish
            raise DefinitionError("the attempt that this call belongs to has ended")
        if trouble := self.notes.trouble or self.notes.halt:
            raise trouble
        if others := [why for other, why in list(self.unsettled.items()) if other != call]:
            raise Halt(Kind.TRANSIENT, "an effect may or may not have happened") from others[0]
        self.check_limits()

    def check_limits(self) -> None:
        if reason := self._limit_reached():
            self.notes.halt = AtLimit(Kind.RESOURCE, reason)
            raise self.notes.halt

    def _limit_reached(self) -> str | None:
        """The run's figures have what other tasks spent, and ours what has not reached it yet."""
        run, (cost, tokens, unpriced) = self.run, self._spent
        seconds = run.active + max(clock.now() - run.updated, 0)
        totals = max(cost, run.cost), max(tokens, run.tokens), seconds, unpriced or run.unpriced
        return spending.reached(run.plan.policy, *totals)

    def _parent(self) -> Frame | None:
        frame = current_call.get()
        return frame if frame and frame.ledger is self else None


def key_of(unit: Unit, call: str) -> str:
    """An effect's idempotency key. Once it has been undone, making it again is another request."""
    times_undone = unit.calls.times_undone.get(call, 0) if unit.has_calls else 0
    return hashed([unit.run.identity, unit.stage, unit.serial or unit.task, call, times_undone])[
        :32
    ]
