"""Applying decisions, fresh or recorded. No guard is evaluated here, and no rule looked up."""

import json
from hashlib import sha256
from heapq import heappush

from . import calls, layout, slots, waiting
from .failure import Failure
from .inputs import (
    Answered,
    Asked,
    Changed,
    Checked,
    Failed,
    Input,
    Interrupted,
    Mismatched,
    Noted,
    Produced,
    Progress,
    Queued,
    Rated,
    Resumed,
    Reviewed,
    RolledBack,
    Sent,
    Started,
    Suspended,
    Told,
    Waited,
)
from .queries import is_hosts_review, is_own_work, is_timed_by_limit, is_undo_or_lookup, lineage
from .spending import time_left
from .state import Cause, Event, Notification, OpenAction, Owner, Run, Setback, Step, Unit
from .vocabulary import Choice, Role, State, Status

_STOPPED = State.BLOCKED, State.ESCALATED


def begin(start: Started, at: float) -> Run:
    """A run that is ready for its first event."""
    origin = json.dumps([start.plan.name, start.run_id, start.inputs], sort_keys=True)
    identity = sha256(origin.encode()).hexdigest()[:32]
    return Run(start.run_id, start.plan, identity, start.inputs, start.inputs, at)


def apply(run: Run, event: Event) -> None:
    run.owner = event.owner
    receive(run, event.input, event.at)
    for step in event.steps:
        take(run, run.unit_of(step), step)
    run.events.append(event)


def receive(run: Run, received: Input, at: float) -> None:
    """Keeps the facts that an input brings, whatever is decided about them."""
    if run.version and not run.paused and run.status is Status.RUNNING:
        run.active += max(_alive_until(run, received, at) - run.updated, 0)
    run.version += 1
    run.updated = at
    if run.effects and isinstance(received, Produced | Checked | Rated | Reviewed | Failed):
        _hear_end(run, run.open[received.action], received)
    match received:
        case Produced() | Asked():
            run.values[run.version] = received.value
        case Started():
            run.paused = received.paused
            layout.adopt(run, received.plan)
        case Changed():
            layout.adopt(run, received.plan)
        case Mismatched():
            run.paused = True
        case Answered():
            run.paused = True
            if run.current and run.current.stop and run.current.stop.cause is Cause.LIMIT:
                run.unpriced = None  # the person has been told
            run.inputs = run.inputs | (received.inputs or {})
            if received.has_value:
                run.values[run.version] = received.value
            if received.choice is Choice.RETRY and received.note and run.current:
                _keep_request(run, run.current.stage, received.task, received.note)
        case RolledBack():
            run.paused = True
            if received.note:
                item = None if received.item is None else str(received.item)
                _keep_request(run, received.stage, item, received.note)
        case Interrupted():
            run.paused = True
            run.unwritten += received.unwritten
        case Resumed():
            run.paused, run.unwritten = False, 0
        case Told(escalation, failed, retried):
            last = run.notification if retried else None
            tries, all_at = (last.tries, last.all_at) if last else (0, at)
            run.notification = Notification(escalation, at, failed, tries + 1, all_at)
        case Sent():
            waiting.post(run, received)
        case Suspended():
            waiting.keep_waits(unit := run.open[received.action], received)
            calls.got_to(unit, received.position)
        case Noted():
            run.open[received.action].notes += ((received.topic, received.data),)
        case Progress():
            calls.hear(run, received)
        case Failed(holdup=holdup) | Queued(holdup=holdup) if holdup:
            run.open[received.action].service_fails = holdup.since is not None
        case Failed(timed_out=True) if is_timed_by_limit(run.open[received.action]):
            run.active = max(run.active, run.plan.policy.max_time or 0)  # whatever the clocks say


def _alive_until(run: Run, received: Input, at: float) -> float:
    """Time for which no process had the run does not count against `max_time`."""
    match received:
        case _ if run.awaiting and len(run.awaiting) == len(run.open):
            return run.updated  # nor does a wait for a call
        case Sent() if run.owner is Owner.HOST and not run.hosted:  # its sender found no driver
            return run.updated
        case Changed() | Mismatched() | Answered() | RolledBack():
            return run.updated
        case Failed(failure=Failure(rule="crash")):
            return run.updated
        case Waited(action) if not run.at_work:
            wait, held = run.open[action].action, run.open[action].held
            return min(at, max((wait and wait.until) or at, held.latest if held else 0))
    return at


def _hear_end(run: Run, unit: Unit, report: Input) -> None:
    if unit.has_calls and not is_undo_or_lookup(unit):
        if not isinstance(report, Failed):
            calls.finish(run, unit)
        elif report.stuck:
            calls.give_up(run, unit)


def _keep_request(run: Run, stage: str, task: str | None, note: str) -> None:
    run.requests = (*run.requests[-19:], (stage, task, note))


def take(run: Run, unit: Unit, step: Step) -> None:
    source, action = unit.state, unit.action
    if failure := step.failure:
        place = unit.attempt, unit.revision, unit.approach, source
        cause = failure.kind, failure.reason, failure.rule, failure.traceback
        unit.history += (Setback(*place, *cause),)
    unit.state, unit.changed = step.to, run.version
    if unit.task is not None or unit.run.parent:
        for inner in lineage(unit):
            inner.changed = inner.team.changed = run.version
    unit.rollbacks += step.rule in ("reopened", "rerouted", "withdrawn")
    for name, value in step.changes.items():
        setattr(unit, name, value)
    if woken := step.changes.get("woken"):
        waiting.keep_result(run, unit, woken)
    if unit.has_calls or run.effects:
        calls.follow(run, unit, step.changes)
    if unit.has_calls and ((failure and source is State.RUNNING) or "edition" in step.changes):
        unit.calls.emitted = []

    if (unit.action and unit.action.id) != (action and action.id):
        if unit.waits or run.awaiting:
            waiting.follow(run, unit)
        if action:
            del run.open[action.id]
            _count(run, action, unit.owner, -1)
        if unit.action:
            run.open[unit.action.id] = run.actors[unit.action.id] = unit
            run.issued += 1
            unit.time_left = time_left(run)
            has_no_handler = (unit.plan.run is None and is_own_work(unit)) or is_hosts_review(unit)
            unit.since, unit.owner = run.updated, Owner.HOST if has_no_handler else run.owner
            _count(run, unit.action, unit.owner, 1)
    if step.to is State.RUNNING and source is not State.RUNNING:
        unit.previous = unit.output
    elif source is State.RUNNING and step.to is State.VERIFYING:
        unit.drafts[unit.attempt] = unit.output

    if step.changes.get("items"):
        layout.lay_items(unit, run.values[step.changes["items"]])
    _index(unit.run, unit, source)

    if run.observer:
        run.observer(run, unit, source, step)


def _count(run: Run, action: OpenAction, owner: Owner, change: int) -> None:
    """Tallies an action that has opened (1) or closed (-1)."""
    if owner is Owner.HOST:
        run.hosted += change
    if action.role is not Role.WAIT:
        run.at_work += change


def _index(run: Run, unit: Unit, source: State) -> None:
    """`run` is the unit's own."""
    runs_child = unit.state is State.RUNNING and unit.plan.child and not unit.fallback
    if runs_child and unit.child is None:
        layout.begin_child(unit)
    if unit.action or runs_child:
        run.busy[unit] = None
    else:
        run.busy.pop(unit, None)
    if unit.merge and unit.state is State.CALIBRATING:
        unit.team.merges[unit] = None
    elif source is State.CALIBRATING:
        unit.team.merges.pop(unit, None)
    if unit.held or unit.waits or run.parked or run.parent:
        slots.update(unit)

    if unit.task is not None:
        unit.team.stopped_tasks += (unit.state in _STOPPED) - (source in _STOPPED)
        if unit.state is State.DONE:
            for dependent in unit.dependents:
                heappush(run.agenda, dependent.index)
        elif unit not in run.busy:
            heappush(run.agenda, unit.index)
    elif source is State.DONE:
        if unit.stage in run.trail:
            layout.retrace(run)
    elif unit.state is State.DONE:
        layout.move_on(run, unit)
    elif unit.tasks and unit.state is State.RUNNING:
        run.agenda = [t.index for t in unit.tasks.values() if not (t.stop and t.stop.protected)]
