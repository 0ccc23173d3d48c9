"""The steps and effects that one handler makes while it runs.

The `Ledger` has a `Frame` for each call under way, and remembers what must end the work even if the
handler catches the error: an effect in doubt, a request for approval, a limit, a wait. The calls
are made in `step_call.py`, `effect_call.py` and `waits.py`.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property, partial
from math import inf
from typing import TYPE_CHECKING, Any

from attrs import Factory, define

from .._errors import DefinitionError
from .._limits import MAX_STEPS
from .._log.repository import Repository
from .._machine.inputs import Report, Spent, Wait
from .._machine.state import Run, Unit
from .._machine.vocabulary import Kind, Role
from .._procedures import Block, Nap, Procedure, calling, current_call, is_on_a_loop, tool_calls
from .._results import ApprovalNeeded, AtLimit, Denied, Halt, OuterLimit, Pause, is_pause
from .._values import copy
from .asked import Asking
from .branches import Branches
from .calls import hashed
from .emitting import Stream
from .failures import Failures, described
from .ids import CallIds
from .known_effects import KnownEffects
from .meter import Meter, Paying
from .notes import Notes
from .parking import Parking
from .recording import Recording

if TYPE_CHECKING:
    from .._services.permits import Permits


POLL = 0.05  # seconds between checks of what other calls are doing
_PLACE = "fsm.wait_place"  # the topic of notes


@define(eq=False)
class Frame:
    """A call under way."""

    ledger: "Ledger"
    call: str = ""  # its id
    approval: str = ""  # the id under which it asks for approval
    is_effect: bool = False  # and so the effects within it belong to it
    records: bool = True  # false in a lookup or an undo, whose inner calls are ordinary ones
    parent: "Frame | None" = Factory(lambda: current_call.get())

    undone_with: str = ""  # its idempotency key, if it has an undo
    may_act: bool = False  # it may be changing the world, so no retry begins until it ends
    is_waiting: bool = False  # for other threads or tasks, and so is not making progress itself
    has_inner: bool = False  # a call within it has begun
    has_returned: bool = False
    has_spent: bool = False  # by itself
    has_read: bool = False  # a model's reply was charged and judged within it
    is_saved_later: bool = False  # by its caller, in one commit with what follows from it
    request: Any = None  # the `ModelCall`, if it is one
    inner: list[str] = Factory(list)  # the calls that finished within it
    freed: list[str] = Factory(list)  # those that finished within an inner call that then raised
    stop: BaseException | None = None  # that was raised within it, and perhaps caught
    ended: Future[Any] = Factory(Future)

    def outwards(self) -> Iterator["Frame"]:
        """This call, and then each that it lies within."""
        frame: Frame | None = self
        while frame and frame.ledger is self.ledger:
            yield frame
            frame = frame.parent

    def described(self, error: Exception) -> dict[str, Any]:
        """For the log: the error that ended it."""
        return {"stopped": True} if self.stop or suspends(error) else described(error)


def suspends(error: BaseException) -> bool:
    """A pause, a wait or a request for approval, which is no failure of the call."""
    return is_pause(error) or isinstance(error, ApprovalNeeded)


@contextmanager
def within(frame: Frame) -> Iterator[None]:
    outer = current_call.get()
    current_call.set(frame)
    try:
        yield
    finally:
        current_call.set(outer)  # with no token, since a stream may end in another thread or task


class Ledger:
    def __init__(self, run: Run, unit: Unit, key: str, notes: Notes) -> None:
        assert unit.action
        self.run, self.unit, self.key, self.notes = run, unit, key, notes
        self.lock, self.ids, self.asking = threading.Lock(), CallIds(), Asking()
        self.began = time.time()

        # From the session.
        self.store: Repository | None = None
        self.permits: Permits | None = None
        self.outer: Ledger | None = None  # of the handler that drives this run, if one does
        self.paying = Paying()
        self.recording: Recording | None = None  # in a rerun, where no call is made

        self.recorder: Any = None  # made when an adapter asks for it

        self.closed = False  # the handler has ended or been given up, so no new call begins
        self.branches = Branches()
        self.under_way: dict[Frame, None] = {}
        self.raised: list[BaseException] = []  # the latest errors of its calls
        self.callers: dict[str, Any] = {}  # by digest, the function that was called with it
        self.reached: set[str] = set()  # the calls that it has made or reused
        self.denied: set[str] = set()  # those that a person has refused
        self.finished = 0  # how many of those have ended
        self.shown: list[Any] = []  # each `ShownCall` that the handler may be making

        # What ends the execution, whatever the handler does about it. So does `notes.halt`.
        self.doubts: dict[str, BaseException] = {}  # effects that failed, and may have happened
        self.asked: ApprovalNeeded | None = None
        self.paused: Pause | None = None

        self.waits: dict[Wait, set[Frame]] = {}  # with the calls round each
        self.passed_over: set[str] = set()  # the calls of turns that the handler is not shown
        self.heard: dict[str, list[str]] = {}  # by topic, the waits of earlier attempts
        self.place: Callable[[], str] | None = None  # in an agent that goes on from a saved state
        self.refused: set[str] = set()  # the topics of waits that have raised
        self.parking: Parking | None = None  # if its driver can keep it through a wait

        self._action, self._version, self._inputs = unit.action, run.version, run.inputs
        is_work = unit.action.role is Role.WORK
        same_work = is_work and unit.has_calls and unit.calls.edition == unit.edition
        self.stream = Stream(notes, unit.calls.emitted if is_work and unit.has_calls else [])
        self.failures = Failures(notes, key)
        self._recorded = unit.calls.recorded if same_work else 0

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process there is no log, and steps are ordinary calls."""
        return type(None), ()

    @cached_property
    def meter(self) -> Meter:
        return Meter(self.run, self.paying)

    @cached_property
    def effects(self) -> KnownEffects:
        return KnownEffects(self.run, self.unit, self._action, self._version, self.reached)

    @cached_property
    def queueing(self) -> "Permits":
        """A host that calls a handler itself has no permits, but its requests still wait."""
        from .._services.permits import permits_alone

        return self.permits or permits_alone(self.store, self.unit, self.key)

    @cached_property
    def _places(self) -> dict[str, str]:
        """By id, where each wait was made. The handler's own code has the empty place."""
        noted = dict(data for topic, data in self.notes.earlier if topic == _PLACE)
        return dict.fromkeys(list(self.unit.calls.deadlines), "") | noted

    @cached_property
    def _earlier(self) -> dict[str, tuple[int, int]]:
        """By id, the place and the event of each call that had a result when this work began."""
        calls = self.unit.calls
        if calls.resumes:  # a replay after a wait is not reported as reuse
            return {}
        ended = [(event, call, float(event)) for call, (event, _) in list(calls.steps.items())]
        ended += ((e.event, call, e.result or inf) for call, e in list(calls.effects.items()))
        places = enumerate(sorted(ended))
        return {call: (n, event) for n, (event, call, end) in places if end <= self._version}

    @property
    def frame(self) -> Frame | None:
        """The call that this code is within."""
        frame: Frame | None = current_call.get()
        return frame if frame and frame.ledger is self else None

    @property
    def is_recording(self) -> bool:
        """False within a lookup or an undo."""
        return (frame := self.frame) is None or frame.records

    # --- Steps

    def digest(self, name: str, identity: Any) -> str:
        return hashed([self.key, name, identity])[:24]

    def recorded(self, name: str, identity: Any, restore: Callable[[Any], Any]) -> Any:
        """A step's recorded result, or `None` where a `StepCall` would make the call."""
        call, steps = self.ids.new(self.digest(name, identity)), self.unit.calls.steps
        if call in steps or (self.recording and self.recording.look_for(call, name, identity)):
            return restore(self.reuse(call))
        self.ids.free(call)
        return None

    def reuse(self, call: str) -> Any:
        event, inner = self.unit.calls.steps[call]
        self.finish(call, inner)
        self.emit_again(event)
        return copy(self.run.value(event))

    # --- What steps and effects share

    def match_shown(self, call: str, name: str, arguments: dict[str, Any]) -> None:
        """A step or an effect may be the tool that a model's reply has asked for."""
        with self.lock:
            waiting = [] if self.frame else list(self.shown)
            best = max(waiting, key=lambda shown: shown.fit(name, arguments), default=None)
            if best and best.fit(name, arguments):
                best.turns_out_to_be(call)

    def pass_over_answers(self) -> bool:
        return sum(shown.is_passed_over() for shown in list(self.shown)) > 0

    def finish(self, call: str, inner: tuple[str, ...], *, is_shown: bool = False) -> int:
        """Counts a call and its inner ones as made. Gives how many have been made so far."""
        if parent := self.frame:
            parent.inner += (call, *inner)
        else:
            for shown in list(self.shown):
                is_own = shown.id in tool_calls.get()
                shown.own += (call, *inner) if is_own else ()
                # Another reply's tool is a sub-agent's only if it is run in this one's branch.
                shown.during += (call, *inner) if is_own or not is_shown else ()
        with self.lock:
            self.reach([call, *inner])
            self.finished += 1 + self.ids.skip(inner)
            return self.finished

    def reach(self, calls: Iterable[str]) -> None:
        """The handler has their results. The log says which of those were there already."""
        new = set(calls) - self.reached
        self.reached |= new
        self.notes.reuse(self._earlier[call] for call in new if call in self._earlier)

    @contextmanager
    def tracking(self, frame: Frame) -> Iterator[None]:
        """Counts a new call as under way, until its outcome is saved."""
        self.under_way[frame] = None  # before the check, or closing could miss it
        if parent := self.frame:
            parent.has_inner = True
        try:
            self.check_may_go_on(frame.call)
            self._count_call()
            yield
        except BaseException as error:
            self.raised = [*self.raised[-99:], error]
            self.ids.free(frame.call, *frame.inner)  # its next try must get what this one made
            if not suspends(error):
                self.stream.take_back(frame)
                self._keep_failure(frame, error)
            if parent:
                parent.freed += (*frame.inner, *frame.freed)
            raise
        finally:
            self.release(frame)
            self.stream.forget(frame)
            del self.under_way[frame]
            frame.ended.set_result(None)

    def make(self, frame: Frame, run: Callable[[], Any]) -> Procedure:
        """Runs the call's own code. A stop that this code has swallowed is raised again."""
        with within(frame):
            result = yield from calling(run)
        frame.has_returned = True
        if frame.stop and self.is_stopped:
            raise frame.stop
        return result

    @contextmanager
    def acting(self) -> Iterator[None]:
        """For code that is not a call, but may change the world: no retry begins until it ends."""
        self.under_way[frame := Frame(self, may_act=True)] = None
        try:
            yield
        finally:
            del self.under_way[frame]
            frame.ended.set_result(None)

    def save(self, *reports: Report) -> Block:
        return Block(partial(self.notes.record, list(reports)))

    def outlast(self, acting: float, others: float) -> Procedure:
        """Waits so many seconds for the calls under way. Gives whether one may still act."""
        began = time.monotonic()
        for frame in list(self.under_way):
            left = began + (acting if frame.may_act else others) - time.monotonic()
            if left > 0 and not frame.ended.done():
                yield Nap(left, frame.ended)
        return any(frame.may_act and not frame.ended.done() for frame in list(self.under_way))

    # --- Live output

    def emit(self, data: Iterable[Any]) -> None:
        if self.closed:
            self.unpark()
        elif self.frame or not (self.paused or self.asked):  # else it has caught a stop
            self.stream.add(data, self.frames)

    def emit_again(self, event: int | None) -> None:
        """For a call whose recorded result is reused."""
        if event and (data := getattr(self.run.events[event - 1].input, "emitted", ())):
            self.emit(data)

    # --- Waits

    @property
    def frames(self) -> list[Frame]:
        """The calls that this code is within, innermost first."""
        return list(self.frame.outwards()) if self.frame else []

    @property
    def is_in_an_effect(self) -> bool:
        """Whether this code is in an effect, a lookup, an undo or an unmarked tool."""
        return any(frame.may_act or not frame.records for frame in self.frames)

    def claim(self, wait: str) -> bool:
        """Whether a wait with this id can be the one that is made here."""
        if self.place is None:
            return True
        if (place := self.place()) and wait not in self._places:
            self.notes.add(_PLACE, [wait, place])
        return self._places.setdefault(wait, place) == place

    def may_be_in_a_tool(self) -> bool:
        """Whether the handler's own loop may be running an unmarked tool."""
        self.pass_over_answers()
        return any(self.effects.learnt.get(shown.id) for shown in self.shown)

    def _keep_failure(self, frame: Frame, error: BaseException) -> None:
        """Keeps the error of an outermost effect that was tried, and did not happen."""
        was_tried = frame.is_effect and frame.may_act and not self.is_in_an_effect
        is_stop = self.is_stopped or isinstance(error, Halt)
        is_a_tool = bool(self.shown)  # whose error is in the conversation: no replay comes to it
        if was_tried and isinstance(error, Exception) and not (is_stop or is_a_tool):
            self.failures.add(self._place(frame.call), error)

    def fail_again(self, call: str) -> None:
        """Raises what this effect raised when the work last came here, if a wait has followed."""
        if error := self.failures.next_at(self._place(call)):
            with self.raising_again(call):
                raise error

    @contextmanager
    def raising_again(self, call: str) -> Iterator[None]:
        """Round what raises a call's recorded error, in place of making it."""
        try:
            yield
        except Exception as error:
            self.ids.free(call)
            self.raised = [*self.raised[-99:], error]
            raise

    def _place(self, call: str) -> str:
        return f"{self.frame.call if self.frame else ''} {call}"

    def go_on_as(self, other: "Ledger") -> Parking | None:
        """If its handler is still parked, lets it go on under the other's action."""
        parked = self.parking
        is_same = self.run is other.run and self.unit.calls.resumes == self.notes.action
        is_same = is_same and self.key == other.key and self._inputs is other._inputs
        if not (parked and parked.is_alive and is_same):
            self.unpark()
            return None
        self.notes.action, self.notes.save = other.notes.action, other.notes.save
        self.permits, self.closed, self.parking = other.permits, False, Parking(parked.task)
        vars(self).pop("queueing", None)
        if parked.end(True):
            return self.parking
        self.closed = True  # it has just given up
        return None

    def unpark(self) -> None:
        if self.parking:
            self.parking.end(False)

    # --- Stops

    @property
    def is_stopped(self) -> bool:
        return bool(self.doubts or self.asked or self.paused or self.notes.halt)

    def stop(self, error: BaseException) -> BaseException:
        """Marks the enclosing calls, so that one which catches the error is not recorded."""
        for frame in self.frames:
            frame.stop = error
        for shown in list(self.shown):
            shown.saw_stop(error)
        return error

    def ask(self, request: ApprovalNeeded) -> None:
        """The first request counts, unless the same call or the handler raises another."""
        frame = self.frame
        request.call = frame.approval if frame else ""
        if self.asked is None or self.asked.call == request.call:
            self.asked = request
        self.stop(request)

    def approval_of(self, frame: Frame) -> Any:
        return copy(self.run.value(self.unit.approved_calls.get(frame.approval)))

    def check_not_denied(self, frame: Frame) -> None:
        work = self.recording and self.recording.work  # which may not come to the request again
        if (
            note := (work.denied if work else self.unit.denied_calls).get(frame.approval)
        ) is not None:
            self.ids.free(frame.call)  # so that an equal call is denied too
            self.denied.add(frame.call)
            raise Denied(note)

    def check_may_go_on(self, call: str, *, limits: bool = True) -> None:
        """Raises if the work has been stopped. A call in doubt may go on, to settle itself."""
        frame = self.frame
        if self.closed and not (frame and frame in self.under_way):  # which may still finish
            self.unpark()
            raise DefinitionError("the attempt that this call belongs to has ended")
        if stop := self.notes.trouble or self.notes.halt or self.paused or self.asked:
            raise self.stop(stop)
        if others := [why for other, why in list(self.doubts.items()) if other != call]:
            halt = Halt(Kind.TRANSIENT, "an effect may or may not have happened")
            raise self.stop(halt) from others[0]
        if limits:
            self.check_limits()

    def _count_call(self) -> None:
        self._recorded += 1
        if self._recorded > MAX_STEPS:
            reason = f"the work makes more steps and effects than the limit of {MAX_STEPS:,}"
            self.notes.halt = Halt(Kind.RESOURCE, f"{reason}: split it into stages")
            raise self.stop(self.notes.halt)

    # --- Spending

    def spend(self, cost: float, tokens: int, unpriced: str | None = None) -> None:
        """Inside a step or an effect it is committed with that, and otherwise at once."""
        if frame := self.frame:
            frame.has_spent = True
        for ledger in self._and_outer():
            ledger.meter.add(cost, tokens, unpriced)
            spent = Spent(ledger.notes.action, cost, tokens, unpriced, ledger._paying_call())
            ledger.notes.unsaved.append(spent)
            if ledger is not self or self.closed or self.frame is None:
                ledger.notes.record([])

    def _paying_call(self) -> str:
        """Our innermost call round this code, which may be in a nested run."""
        frame: Frame | None = current_call.get()
        while frame and not (frame.ledger is self and frame.call):
            frame = frame.parent
        return frame.call if frame else ""

    def check_limits(self) -> None:
        if reason := self.meter.limit_reached():
            self.notes.halt = AtLimit(Kind.RESOURCE, reason)
            raise self.stop(self.notes.halt)
        self.check_outer_limits()

    def check_outer_limits(self) -> None:
        """The outer run escalates. This one only pauses, so that one answer resumes both."""
        if self.outer and not self.outer.closed:
            try:
                self.outer.check_limits()
            except (AtLimit, OuterLimit) as stop:
                self.paused = OuterLimit(str(stop))
                raise self.stop(self.paused) from None

    def admit(self, frame: Frame) -> Procedure:
        """Near a limit, waits until the calls under way leave room for one more."""
        meters = [ledger.meter for ledger in self._and_outer() if ledger.meter.has_limit]
        for meter in meters:
            # A plain call on an event loop does not wait: the others may need that loop.
            while not meter.admit(frame, frame.parent) and not (yield Block(is_on_a_loop)):
                yield Nap(POLL)
                self.check_may_go_on(frame.call)
        if meters:
            self.check_limits()

    def release(self, frame: Frame) -> None:
        for ledger in self._and_outer():
            ledger.meter.release(frame)

    def _and_outer(self) -> Iterator["Ledger"]:
        ledger: Ledger | None = self
        while ledger:
            yield ledger
            ledger = ledger.outer
