"""`sleep`, `receive` and `emit`: what a handler needs to take part in a conversation.

A call that has no result yet ends its handler, which is called again once the machine has one. A
driver may instead keep it *parked* for a while, and let it go on where it is. That is only a cache:
the log is the same either way.
"""

from collections import defaultdict
from datetime import timedelta
from time import monotonic
from typing import Any

from .. import _arguments as check, _clock as clock
from .._errors import DefinitionError
from .._limits import MAX_MESSAGE
from .._machine.inputs import Wait
from .._machine.state import Calls
from .._machine.vocabulary import Role
from .._machine.waiting import is_over
from .._procedures import (
    Block,
    Nap,
    Procedure,
    arun_calls,
    blocks_a_loop,
    ring,
    run_calls,
)
from .._results import Waiting
from .._services import permits
from .._values import copy, to_data
from . import threads
from .guidance import as_text
from .ledger import POLL, Ledger

Duration = float | str | timedelta

PARKED = 120.0  # seconds for which a handler may be kept
BETWEEN_CALLS = 10.0  # seconds that a branch which is at work has to begin its next call
# A task that is being woken looks idle for a few turns of its loop, so one look is not enough.
_IDLE_LOOKS, _QUIET = 4, 0.005  # and the seconds between them


class Unwinding(BaseException):
    """Ends a loop that catches every `Exception` and waits again. Its cause is what was caught."""


def sleep(duration: Duration) -> None:
    """Waits, in the log: the run holds nothing meanwhile, and a restart does not begin it anew.

    Outside a stage it is an ordinary sleep. In an `async` handler, call it with no `await`,
    or through `asyncio.to_thread` if other branches are to go on meanwhile.

    Args:
        duration: Seconds, a `timedelta`, or text such as "90s", "5m", "1h" or "2d".
    """
    seconds = _seconds(duration, "the duration")
    if ledger := _ledger_for("fsm.sleep"):
        run_calls(_wait(ledger, "", seconds))
    else:
        Nap(clock.current.time_to(clock.now() + seconds, clock.now())).blocking()


def receive(topic: str, *, timeout: Duration | None = None) -> Any:
    """The data of the run's next message on this topic, or `None` at the timeout.

    The run waits as in `sleep`. The stage's later attempts get the same messages again, and the
    timeouts before them. In an `async` handler, call it with no `await`. A step that failed runs
    again with the messages that it had received, so to ask again after a bad message, receive
    outside the step.

    In a thread, or as `areceive`, it lets the handler's other branches go on until they end, wait
    too, or have made no call for 10 seconds. With no `await` on an event loop it cannot: the calls
    that they have not begun are put off until the result comes. The winner of a race between calls
    is not recorded, so use `timeout`. In a nested `@fsm.stage` only the inner run waits, and the
    outer handler keeps its slot and its `timeout`.

    Args:
        topic: As given to `send`.
        timeout: As for `sleep`. By default it waits for ever.
    """
    return run_calls(_receive(topic, timeout))


async def areceive(topic: str, *, timeout: Duration | None = None) -> Any:
    """`receive`, awaited, so that an `async` handler can stay in place through a live chat."""
    return await arun_calls(_receive(topic, timeout))


def emit(data: Any) -> None:
    """Shows JSON data, such as a piece of a reply, to whoever follows the run with `fsm.watch`.

    It never blocks, and outside a stage it does nothing.
    """
    data = small_data(data, "what is emitted")
    if (attempt := threads.attempt_for("fsm.emit")) and attempt._ledger:
        attempt._ledger.emit([data])


def small_data(value: Any, what: str) -> Any:
    data = to_data(value, what, untyped=True)
    if (size := len(as_text(data).encode(errors="replace"))) > MAX_MESSAGE:
        raise DefinitionError(f"{what} has {size:,} bytes; the limit is {MAX_MESSAGE:,}")
    return data


def _receive(topic: str, timeout: Duration | None) -> Procedure:
    topic = check.name(topic, "a topic")
    seconds = None if timeout is None else _seconds(timeout, "the timeout")
    if (ledger := _ledger_for("fsm.receive")) is None:
        raise DefinitionError("fsm.receive was called outside a stage, where no message can come")
    return _wait(ledger, topic, seconds)


def _seconds(duration: Any, what: str) -> float:
    if isinstance(duration, str):
        return check.duration(duration, what)
    # A time that is computed from the clock may have passed when the handler comes to it again.
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    return check.seconds(0 if type(seconds) in (int, float) and seconds < 0 else seconds, what)


def _ledger_for(name: str) -> Ledger | None:
    attempt = threads.attempt_for(name)
    if not (attempt and (ledger := attempt._ledger)):
        return None
    refusals = {
        f"only work can wait, and not a {attempt.role}": attempt.role is not Role.WORK,
        "work with idempotent=False cannot be called again after a wait": not attempt.idempotent,
        "an effect, or a tool that is not marked, would be made again after the wait. Wait outside "
        "it, or make the tool an @fsm.step": ledger.may_be_in_a_tool() or ledger.is_in_an_effect,
    }
    for why in (why for why, holds in refusals.items() if holds):
        raise DefinitionError(f"{name} cannot be used here: {why}")
    return ledger


def _wait(ledger: Ledger, topic: str, seconds: float | None) -> Procedure:
    """A sleep has no topic. Its length does not say which call it is."""
    calls, (call, first) = ledger.unit.calls, _next_call(ledger, topic, seconds)
    if ledger.recording and (woken := ledger.recording.woken(first, topic)):
        ledger.finish(call, ())
        return woken[0]
    if first not in calls.woken:
        until = None if seconds is None else round(clock.now() + seconds, 3)
        wait = Wait(first, topic, calls.deadlines.get(first, until))
        try:
            yield from _until_woken(ledger, wait)
        except Exception as stop:
            if topic in ledger.refused:
                raise Unwinding from stop
            ledger.refused.add(topic)
            raise
        ledger.refused.clear()
    ledger.finish(call, ())
    return copy(ledger.run.value(calls.woken[first]))


def _next_call(ledger: Ledger, topic: str, seconds: float | None) -> tuple[str, str]:
    """Its id, and that of the call whose result it gets, which may be an earlier attempt's."""
    work = ledger.recording and ledger.recording.work
    calls, digest = (work.unit if work else ledger.unit).calls, ledger.digest("wait", topic)
    if (earlier := ledger.heard.get(topic)) is None:
        earlier = ledger.heard[topic] = _heard(calls, topic, but=digest)
    while True:
        first = call = ledger.ids.new(digest)
        if call not in calls.deadlines and (count := int(call.partition(".")[2])) < len(earlier):
            first = earlier[count]
        fits = first == call or seconds is not None or calls.woken[first]
        # A turn or a node that is skipped keeps its own.
        if fits and ledger.passed_over.isdisjoint((call, first)) and ledger.claim(call):
            return call, first


def _heard(calls: Calls, topic: str, but: str) -> list[str]:
    """The calls that got a message, and the timeouts before each, so that each keeps its place."""
    messages = {event for event, _ in calls.messages.get(topic, ())}
    heard: list[str] = []
    timeouts = defaultdict[str, list[str]](list)
    for call, message in list(calls.woken.items()):
        digest = call.partition(".")[0]
        if message is None:
            timeouts[digest].append(call)
        elif message in messages and digest != but:
            heard += *timeouts.pop(digest, ()), call
    return heard


def _until_woken(ledger: Ledger, wait: Wait) -> Procedure:
    ledger.check_may_go_on(wait.call, limits=False)
    ledger.waits[wait] = set(ledger.frames)
    try:
        may_block = not (yield from blocks_a_loop())
        yield from _make_room(ledger)
        while wait.call not in ledger.unit.calls.woken:
            if may_block:
                yield from _let_others_finish(ledger, wait)
            if not (may_block and _is_worth_parking(ledger) and (yield from _park(ledger))):
                ledger.paused = ledger.paused or Waiting()
                raise ledger.stop(ledger.paused)
    finally:
        if not isinstance(ledger.paused, Waiting):  # it has its result, or was cancelled
            del ledger.waits[wait]
        if ledger.closed:
            ledger.unpark()


def _make_room(ledger: Ledger) -> Procedure:
    """The steps round a wait give up their permits, which the other branches may need to end."""
    for frame in ledger.frames:
        ledger.release(frame)
    for waiter in permits.held() if ledger.frame else ():
        yield Block(waiter.give_back)


def _let_others_finish(ledger: Ledger, wait: Wait) -> Procedure:
    """The handler is suspended once all its branches wait."""
    seen, since, idle_looks = None, 0.0, 0
    while ledger.branches.may_be_several and not ledger.closed:
        waiting = set().union(*list(ledger.waits.values()))
        is_busy = any(frame.call and frame not in waiting for frame in list(ledger.under_way))
        if is_busy or seen != (ledger.finished, len(ledger.waits)):
            seen, since, idle_looks = (ledger.finished, len(ledger.waits)), monotonic(), 0
        elif _expects_a_call(ledger, wait, monotonic() - since):
            idle_looks = 0
        elif (idle_looks := idle_looks + 1) == _IDLE_LOOKS:
            return
        yield Nap(POLL if is_busy or monotonic() > since + 1 else _QUIET)
        if not ledger.closed:
            ledger.check_may_go_on(wait.call, limits=False)


def _expects_a_call(ledger: Ledger, wait: Wait, quiet_for: float) -> bool:
    """From another branch. It may be a heartbeat that makes none, so this does not last."""
    is_due = ledger.run.root.inbox.get(wait.topic) or is_over(wait.until, clock.now())
    has_time = quiet_for < min(BETWEEN_CALLS, ledger.queueing.time_left)
    return has_time and not is_due and ledger.branches.is_another_at_work()


def _is_worth_parking(ledger: Ledger) -> bool:
    """A call round the wait may hold a permit, and a long sleep would outlast the parking."""
    soon = clock.now() + PARKED
    may_end_soon = any(wait.topic or (wait.until or 0) < soon for wait in list(ledger.waits))
    return bool(ledger.parking) and may_end_soon and not ledger.under_way


def _park(ledger: Ledger) -> Procedure:
    """Gives whether the handler is to go on."""
    parking = ledger.parking
    assert parking
    ring(parking.begun)
    yield Nap(PARKED, parking.goes_on)
    parking.end(False)
    return parking.goes_on.result()
