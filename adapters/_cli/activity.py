"""What a run is doing or waiting for, and whom it has not reached, in sentences."""

from collections.abc import Iterator
from itertools import islice

from fsm import Escalation, Repository, RunState, host
from fsm.host import Activity, Run, Unit, counted, notice_due, now

from .output import briefly_when, place

_WAITS = 5  # that are shown
_DOING = {
    Activity.WORKING: "It is working: a driver has it.",
    Activity.WAITING: "It is waiting.",
    Activity.READY: "It is ready, and no driver has it yet.",
    Activity.ORPHANED: "It is orphaned: its driver died in the middle of the work.",
    Activity.HOSTED: "It is hosted: an agent or a program that steps it has the work.",
}


def doing(run: Run, state: RunState, store: Repository) -> Iterator[str]:
    if state.activity is None:
        return
    yield f"\n{_DOING[state.activity]}"
    if state.activity is Activity.READY:
        return
    together: dict[str | float, list[Unit]] = {}  # by their service, or else their time
    for unit in run.open.values():
        if unit.action and unit.action.until:
            key = unit.held.service.name if unit.held else unit.action.until
            together.setdefault(key, []).append(unit)
    for first, *others in islice(together.values(), _WAITS):
        verb = f"and {len(others):,} more wait" if others else "waits"
        yield f"  {place(first.place, first.task)} {verb} {_what_for(first, store)}."
    if len(together) > _WAITS:
        yield "  Others wait too."


def _what_for(unit: Unit, store: Repository) -> str:
    assert unit.action and unit.action.until
    if not unit.held:
        return f"to try again at {briefly_when(unit.action.until)}"
    name = unit.held.service.name
    health = host.health_of(store, name)
    opens = max(health.opens_at() if unit.action.gate else unit.action.until, now())
    if health.since is None:
        return f"for a turn at the service {name!r}"
    trouble = "down" if health.down else "failing"
    return (
        f"for the service {name!r}, which has been {trouble} since {briefly_when(health.since)}.\n"
        f"    The next try is due at {briefly_when(opens)}"
    )


def untold(run: Run, escalation: Escalation) -> Iterator[str]:
    told = run.telling
    if notice_due(run) is None:
        return
    if told is None or told.escalation != escalation.id:
        yield "\nNobody has been notified yet."
    elif told.failed:
        numbers = ", ".join(str(number + 1) for number in told.failed)
        yield (
            f"\nNot notified: channel {numbers} of notify has failed "
            f"{counted(told.tries, 'time')}, last at {briefly_when(told.at)}. "
            "A worker, or resuming the run, tries again."
        )
