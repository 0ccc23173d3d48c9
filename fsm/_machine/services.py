"""The guards and changes of the rules that wait for a service, and what a driver asks beforehand.

Whether a service is down is judged outside, from all who use it. It comes in as a `Holdup`.
"""

from datetime import UTC, datetime

from . import queries, stops
from .policy import GATE_TRIES, TRANSIENT_KINDS
from .service import MAX_GAP, Held, Service, gap_after, is_no_permit
from .spending import time_left
from .state import Cause, Changes, Due, OpenAction, Unit
from .turn import Turn
from .vocabulary import Kind, Recipient, Role, Signal, State


def service_of(unit: Unit) -> Service | None:
    """The one that the open action declares. A gate's stand-ins need none."""
    action, plan = unit.action, unit.plan
    if action and action.role is Role.WORK:
        fallbacks = (f.uses for f in plan.fallbacks if f.name == unit.fallback)
        return next(fallbacks, None) if unit.fallback else plan.uses
    if action and action.role in (Role.FORK, Role.REVIEW) and not action.stand_in:
        return next((g.uses for g in plan.forks + plan.reviews if g.name == action.gate), None)
    return None


def has_way_round(unit: Unit, service: Service) -> bool:
    """Whether a fallback, or a gate's alternative, could do without the service."""
    if unit.state is State.CALIBRATING:
        due = queries.next_gate(unit)
        return bool(due and due[1].alternative) and unit.gate_errors < GATE_TRIES - 1
    left = (f for f in unit.plan.fallbacks if f.name not in unit.fallbacks_used)
    is_work = unit.state in (State.PENDING, State.RUNNING)
    return is_work and any(f.uses is None or f.uses.name != service.name for f in left)


def may_bypass(unit: Unit, service: Service) -> bool:
    """Whether the work, if it gave up now, would go to a fallback that does without the service."""
    role = unit.action.role if unit.action else Role.WORK
    is_work = role is Role.WORK or (role is Role.WAIT and unit.due is Due.RESUME)
    at_work = unit.state in (State.PENDING, State.RUNNING)
    return is_work and at_work and has_way_round(unit, service)


def has_failed(unit: Unit) -> bool:
    """Whether its latest setback was a transient failure. Getting no turn does not count."""
    setbacks = (setback for setback in reversed(unit.history) if not is_no_permit(setback.reason))
    return next((setback.kind in TRANSIENT_KINDS for setback in setbacks), False)


def held_up(turn: Turn) -> bool:
    """Work that must not be repeated may wait its turn, but its failure goes to a person."""
    may_have_acted = turn.failure and turn.unit.state is State.RUNNING
    return turn.holdup is not None and not (may_have_acted and not turn.unit.plan.idempotent)


def out_of_patience(turn: Turn) -> bool:
    failing = turn.holdup is not None and turn.holdup.since is not None
    return failing and held_up(turn) and turn.run.updated >= _end_of_patience(turn)


def is_bypassed(turn: Turn) -> bool:
    holdup = turn.holdup
    return holdup is not None and holdup.down and may_bypass(turn.unit, holdup.service)


def _waiting_since(turn: Turn) -> float:
    return turn.unit.held.since if turn.unit.held else turn.run.updated


def _end_of_patience(turn: Turn) -> float:
    assert turn.holdup
    since = turn.run.updated if turn.holdup.since is None else turn.holdup.since
    return max(since, _waiting_since(turn)) + turn.holdup.service.patience


def wait(turn: Turn) -> Changes:
    """A host looks again at `until`. A driver stands in line, and so needs only `latest`."""
    run, holdup, since = turn.run, turn.holdup, _waiting_since(turn)
    assert holdup
    latest = max(_end_of_patience(turn), run.updated + (holdup.since is None) * MAX_GAP)
    if has_way_round(turn.unit, holdup.service):
        latest = min(latest, run.updated + MAX_GAP)
    if (left := time_left(run)) is not None:
        latest = min(latest, run.updated + left + 0.001)
    until = min(max(holdup.until, run.updated + gap_after(run.updated - since)), latest)
    line = None if holdup.alone else holdup.service.name
    return _forgive(turn.unit, holdup.forgiven) | {
        "action": OpenAction(f"a{run.issued + 1}", Role.WAIT, line, until=until),
        "held": Held(holdup.service, since, latest),
    }


def resume_after_wait(turn: Turn) -> Changes:
    return wait(turn) | {"due": Due.RESUME}


def _forgive(unit: Unit, failures: int) -> Changes:
    """Gives back what the start of an outage has spent."""
    if unit.state is not State.RUNNING:
        given = min(failures, unit.gate_waits)
        return {"gate_errors": unit.gate_errors - given, "gate_waits": unit.gate_waits - given}
    if unit.fallback:
        return {"fallback_failures": max(unit.fallback_failures - failures, 0)}
    kinds, spent = dict(unit.kinds), unit.spent
    for kind in sorted(TRANSIENT_KINDS & kinds.keys()):
        given = min(failures, kinds[kind], spent - 1)
        kinds[kind], spent, failures = kinds[kind] - given, spent - given, failures - given
    return {"kinds": {kind: n for kind, n in kinds.items() if n}, "spent": spent}


def bypass(turn: Turn) -> Changes:
    assert turn.holdup
    return _forgive(turn.unit, turn.holdup.forgiven) | give_up(turn)


def give_up(turn: Turn) -> Changes:
    assert turn.holdup and turn.holdup.since is not None
    since = datetime.fromtimestamp(turn.holdup.since, UTC)
    reason = f"the service {turn.holdup.service.name!r} has been down since {since:%F %T} UTC"
    reason += f": {turn.failure.reason}" if turn.failure else ""
    cause = Cause.FAILURE if turn.unit.state is State.RUNNING else Cause.BROKEN_GATE
    needed = Signal.RESOURCE_REQUIRED, Recipient.USER
    return stops.new_stop(turn, Kind.TRANSIENT, *needed, reason, cause=cause) | {"held": None}
