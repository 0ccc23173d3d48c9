"""The open actions of a run, each with the attempt that its handler is to be given."""

from hashlib import sha256
from typing import Any

from attrs import frozen

from .._define.attempt import Attempt, Notes
from .._define.outputs import Published
from .._machine.state import Run, Ticket, Unit
from .._machine.vocabulary import Role, Status, Tactic
from .._values import copy


@frozen(kw_only=True)
class Action:
    """Something for the host to do and then report, under its `id`.

    `gates` names the checks, or the one fork or review. A `wait` lasts `until` a Unix time; any
    other action with a timeout is overdue from then.
    """

    id: str
    role: Role
    attempt: Attempt
    gates: tuple[str, ...] = ()
    stand_in: str | None = None
    until: float | None = None


def resumption(run: Run) -> str | None:
    """A paused run offers a wait that is already over. Reporting it resumes the run."""
    return f"resume{run.version}" if run.paused and run.status is Status.RUNNING else None


def open_actions(run: Run, context: Any = None) -> list[Action]:
    actions = [action_of(run, unit, context) for unit in run.open.values()]
    if (resume := resumption(run)) and run.current:
        attempt = Attempt(run_id=run.run_id, stage=run.current.stage, context=context)
        actions.insert(0, Action(id=resume, role=Role.WAIT, attempt=attempt, until=run.updated))
    return actions


def action_of(run: Run, unit: Unit, context: Any = None) -> Action:
    ticket = unit.action
    assert ticket
    gates = unit.plan.checks if ticket.role is Role.CHECK else (ticket.gate,) if ticket.gate else ()
    return Action(
        id=ticket.id,
        role=ticket.role,
        attempt=_attempt(run, unit, ticket, context),
        gates=gates,
        stand_in=ticket.stand_in,
        until=deadline(unit),
    )


def timeout_of(unit: Unit) -> float | None:
    doubled = unit.extended and unit.action is not None and unit.action.role is Role.WORK
    return unit.plan.timeout and unit.plan.timeout * (2 if doubled else 1)


def deadline(unit: Unit) -> float | None:
    assert unit.action
    if unit.action.role is Role.WAIT:
        return unit.action.until
    calls = len(unit.plan.checks) if unit.action.role is Role.CHECK else 1
    timeout = timeout_of(unit)
    return timeout and unit.since + timeout * calls


def _attempt(run: Run, unit: Unit, ticket: Ticket, context: Any) -> Attempt:
    is_work = ticket.role is Role.WORK
    gate_broke = not is_work and unit.gate_errors > 0
    sees_output = not is_work or unit.revision > 0
    team = run.stages[unit.stage].tasks
    return Attempt(
        run_id=run.run_id,
        stage=unit.stage,
        task=unit.task,
        number=unit.attempt,
        revision=unit.revision,
        approach=unit.approach,
        tactic=Tactic.ADJUST_CONTEXT if gate_broke else unit.tactic,
        feedback=unit.gate_feedback if gate_broke else unit.feedback,
        timeout=timeout_of(unit),
        assignee=unit.assignee,
        inputs=copy(run.inputs),
        outputs=Published(run),
        needs={need: copy(run.value(team[need].output)) for need in unit.needs},
        output=copy(run.value(unit.output)) if sees_output else None,
        forks={name: copy(run.value(fork)) for name, fork in unit.forks.items() if sees_output},
        history=unit.history,
        approved=copy(run.value(unit.approved)) if is_work else None,
        context=context,
        key=_key(run, unit, ticket),
        _notes=Notes(unit.notes),
        _repeatable=unit.plan.idempotent or not is_work,
    )


def _key(run: Run, unit: Unit, ticket: Ticket) -> str:
    work: tuple[Any, ...] = run.identity, unit.stage, unit.task, unit.edition
    if unit.plan.needs:
        work += tuple(run.unit(unit.stage, need).output for need in unit.needs)
    if ticket.role is not Role.WORK:
        adjustments = unit.gate_errors - unit.gate_waits
        work += (
            ticket.role.value,
            ticket.gate,
            ticket.stand_in,
            unit.output,
            unit.round,
            adjustments,
        )
    return sha256(ascii(work).encode()).hexdigest()[:32]
