"""Calls that have no result yet: a sleep, or a wait for a message. Their guards, changes and books.

The handler reports them as `Suspended`, and its unit goes back to PENDING. From there one call at a
time gets its result, a message or its timeout, and the work is handed out again at no cost. Until
then the unit has a `wait` action. A message does not move a run on, since its sender is no driver:
it only brings the end of a wait forward.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from attrs import evolve

from . import queries
from .inputs import Sent, Suspended, Wait
from .state import Changes, Due, OpenAction, Run, Unit, Woken
from .turn import Trigger, Turn
from .vocabulary import Role

# --- Guards, and what they ask


def is_waiting(turn: Turn) -> bool:
    return bool(turn.unit.waits) and turn.unit.due is Due.RESUME and not turn.run.paused


def has_message(turn: Turn) -> bool:
    return is_waiting(turn) and _with_message(turn) is not None


def has_timed_out(turn: Turn) -> bool:
    return is_waiting(turn) and is_over(_earliest(turn.unit), turn.run.updated)


def is_over(until: float | None, now: float) -> bool:
    return until is not None and until <= now


def _earliest(unit: Unit) -> float | None:
    return min((wait.until for wait in unit.waits if wait.until is not None), default=None)


def _with_message(turn: Turn) -> Woken | None:
    """The oldest message that came in time for one of the unit's calls."""
    found = []
    for wait in turn.unit.waits:
        if unread := turn.run.inbox.get(wait.topic):
            event, at = unread[0]
            found += [Woken(wait.call, event)] * (wait.until is None or at <= wait.until)
    return min(found, key=lambda woken: woken.message or 0, default=None)


def keeps_a_person_waiting(turn: Turn) -> bool:
    """A task has stopped, and all that keeps its team from saying so is waits with no near end."""
    run, stage = turn.unit.run, turn.unit
    if not (turn.run.awaiting and stage.tasks and run.busy) or len(run.parked) < len(run.busy):
        return False
    soon = turn.run.updated + turn.policy.max_wait
    return queries.first_stopped(stage) is not None and all(
        unit.waits and not is_over(unit.action.until, soon)
        for unit in queries.under_way(run)
        if unit.action
    )


# --- Changes and messages


def suspend(turn: Turn) -> Changes:
    assert isinstance(turn.input, Suspended)
    return {"action": None, "due": Due.RESUME, "held": None, "waits": turn.input.waits}


def wait(turn: Turn) -> Changes:
    return {"action": OpenAction(f"a{turn.run.issued + 1}", Role.WAIT, until=_earliest(turn.unit))}


def end_wait_now(turn: Turn) -> Changes:
    assert turn.unit.action
    return {"action": evolve(turn.unit.action, until=turn.run.updated)}


def take_message(turn: Turn) -> Changes:
    return {"waits": (), "woken": _with_message(turn)}


def time_out(turn: Turn) -> Changes:
    first = next(wait for wait in turn.unit.waits if wait.until == _earliest(turn.unit))
    return {"waits": (), "woken": Woken(first.call)}


def listener(run: Run, topic: str, now: float) -> Iterator[Unit]:
    """The unit that has waited longest for this topic, of those whose waits are not over."""
    units = run.listeners.get(topic, ())
    return islice((u for u in units if u.action and not is_over(u.action.until, now)), 1)


def wake_others(turn: Turn) -> list[Turn]:
    """This unit may have been woken for a message of another topic than the one that it took."""
    run, waits = turn.run, turn.unit.calls.latest_waits
    topics = [wait.topic for wait in waits if run.inbox.get(wait.topic)] if waits[1:] else []
    units = (unit for topic in topics for unit in listener(run, topic, run.updated))
    return [turn.tell(unit, Trigger.MESSAGE) for unit in dict.fromkeys(units)]


def set_aside(turn: Turn) -> list[Turn]:
    """Then the team has nothing under way, and so passes its task's stop on."""
    inner = [unit for unit in queries.under_way(turn.unit.run) if unit is not turn.unit]
    told = [turn.tell(unit, Trigger.SET_ASIDE) for unit in reversed(inner)]
    return [*told, turn.tell(turn.unit, Trigger.ADVANCE)]


# --- The books, which only `apply` keeps


def post(run: Run, message: Sent) -> None:
    run.values[run.version] = message.data
    run.inbox.setdefault(message.topic, deque()).append((run.version, run.updated))
    run.message_ids.add(message.id)
    run.unread += 1


def keep_waits(unit: Unit, report: Suspended) -> None:
    calls = unit.calls
    calls.latest_waits, calls.suspended = report.waits, report.action
    calls.deadlines |= {wait.call: wait.until for wait in report.waits}
    calls.latest = in_words(report.waits)


def keep_result(run: Run, unit: Unit, woken: Woken) -> None:
    calls = unit.calls
    calls.woken[woken.call], calls.has_news = woken.message, True
    [wait] = (wait for wait in calls.latest_waits if wait.call == woken.call)
    calls.latest = in_words([wait])
    if woken.message:
        run.inbox[wait.topic].popleft()
        run.unread -= 1
        calls.messages.setdefault(wait.topic, []).append((woken.message, unit.edition))


def follow(run: Run, unit: Unit) -> None:
    """Keeps the index of those that have a wait open."""
    for wait in run.awaiting.pop(unit, ()):
        run.listeners[wait.topic].pop(unit, None)
    if unit.waits and queries.has_role(unit, Role.WAIT):
        run.awaiting[unit] = unit.waits
        for wait in unit.waits:
            run.listeners.setdefault(wait.topic, {})[unit] = None


def in_words(waits: Iterable[Wait]) -> str:
    named = (f"a message on {wait.topic!r}" if wait.topic else "a timer" for wait in waits)
    return " or ".join(dict.fromkeys(named))
