"""The open actions of a run, each with the attempt that its handler is to be given."""

from hashlib import sha256
from typing import Any

from attrs import frozen

from .._define.attempt import Attempt, Happened
from .._define.calls import hashed
from .._define.ledger import Ledger
from .._define.notes import Notes, Save
from .._define.outputs import Published, lazy_copy
from .._machine.effects import undone_since
from .._machine.inputs import EffectBegun
from .._machine.queries import deadline, is_undo_or_lookup, item_of, judged, tasks_round, timeout_of
from .._machine.state import OpenAction, Run, Unit
from .._machine.vocabulary import Role, Status, Tactic
from .._values import bare_result, copy
from .._views.view import Part


@frozen(kw_only=True)
class Action:
    """Something for the host to do, and then report.

    Attributes:
        id: What to report it under.
        role: Which sort of thing to do: the work, a gate, a wait, or an effect's undo or lookup.
        attempt: What its handler is to be given. For an undo, its `output` is the effect's result.
        gates: The names of the checks, or of the one fork, review or effect.
        stand_in: "alternative" or "second_opinion", if that handler is due in the gate's place.
        until: The Unix time at which a wait is over, or any other action is overdue. A wait for a
            message may have none, and the message brings it forward.
    """

    id: str
    role: Role
    attempt: Attempt
    gates: tuple[str, ...] = ()
    stand_in: str | None = None
    until: float | None = None


def part_of(attempt: Attempt) -> Part | None:
    """The attempt's stage, task or item, as the run goes on. `None` outside a run."""
    return Part(attempt._ledger.unit) if attempt._ledger else None


def resumption(run: Run) -> str | None:
    """A paused run's next action is a `wait` whose time has passed. Report it to resume."""
    return f"resume{run.version}" if run.paused and run.status is Status.RUNNING else None


def open_actions(run: Run, context: Any = None, save: Save | None = None) -> list[Action]:
    actions = [action_of(run, unit, context, save) for unit in run.open.values()]
    if (resume := resumption(run)) and run.current:
        attempt = Attempt(
            run_id=run.run_id, stage=run.current.stage, role=Role.WAIT, context=context
        )
        actions.insert(0, Action(id=resume, role=Role.WAIT, attempt=attempt, until=run.updated))
    return actions


def action_of(run: Run, unit: Unit, context: Any = None, save: Save | None = None) -> Action:
    opened = unit.action
    assert opened
    notes = Notes(opened.id, unit.notes, save=save)
    if is_undo_or_lookup(unit):
        effect = unit.calls.in_hand
        assert effect
        key = hashed(["undo", effect.key])[:32] if opened.role is Role.UNDO else effect.key
        attempt = Attempt(  # with none of the stage's own data, which may be large
            run_id=run.run_id,
            stage=effect.unit.stage,
            task=effect.unit.task,
            number=unit.attempt or 1,
            timeout=timeout_of(unit),
            inputs=lazy_copy(run.inputs),
            item=copy(item_of(effect.unit)),
            outputs=Published(unit.run),
            output=copy(bare_result(run.value(effect.result))),
            context=context,
            key=key,
            role=opened.role,
            _within=effect.unit.address.within,
            _ledger=Ledger(run, unit, key, notes),
            _notes=notes,
        )
        gates: tuple[str, ...] = (effect.begun.name,)
    else:
        attempt = _attempt(run, unit, opened, context, notes)
        own = (opened.gate,) if opened.gate else ()
        gates = judged(unit).plan.checks if opened.role is Role.CHECK else own
    return Action(
        id=opened.id,
        role=opened.role,
        attempt=attempt,
        gates=gates,
        stand_in=opened.stand_in,
        until=deadline(unit),
    )


def _attempt(run: Run, actor: Unit, opened: OpenAction, context: Any, notes: Notes) -> Attempt:
    unit, is_work = judged(actor), opened.role is Role.WORK
    gate_broke = not is_work and actor.gate_errors > 0
    sees_output = not is_work or unit.revision > 0
    has_steps = is_work and unit.has_calls and unit.calls.edition == unit.edition
    key, item = _key(actor, opened), item_of(unit)
    briefed = [*tasks_round(unit), unit] if unit.run.parent else [unit]
    return Attempt(
        run_id=run.run_id,
        stage=unit.stage,
        task=unit.task,
        number=unit.attempt or 1,
        revision=unit.revision,
        instructions="\n\n".join([u.plan.instructions for u in briefed if u.plan.instructions]),
        approach=unit.approach,
        tactic=Tactic.ADJUST_CONTEXT if gate_broke else unit.tactic,
        feedback=actor.gate_feedback if gate_broke else unit.feedback,
        timeout=timeout_of(actor),
        assignee=unit.assignee,
        inputs=copy(run.inputs) if item is None else lazy_copy(run.inputs),  # it may hold the list
        item=copy(item),
        outputs=Published(unit.run),
        needs={n: copy(run.value(u.team.tasks[n].output)) for u in briefed for n in u.needs},
        output=copy(run.value(unit.output)) if sees_output else None,
        previous=copy(run.value(unit.previous)),
        forks={name: copy(run.value(fork)) for name, fork in unit.forks.items() if sees_output},
        effects=_standing(run, unit) if unit.has_calls else (),
        history=unit.history,
        approved=copy(run.value(unit.approved)) if is_work else None,
        context=context,
        key=key,
        role=opened.role,
        idempotent=unit.plan.idempotent or not is_work,
        _within=unit.address.within,
        _description=unit.description,
        _schema=unit.plan.returns if is_work else None,
        _undone=_undone(run, unit) if is_work else (),
        _brief=unit.calls.brief if has_steps else None,
        _ledger=Ledger(run, actor, key, notes),
        _notes=notes,
    )


def _standing(run: Run, unit: Unit) -> tuple[Happened, ...]:
    return tuple(
        Happened(
            e.begun.name,
            e.begun.summary,
            copy(bare_result(run.value(e.result))),
            e.edition == unit.edition,
        )
        for e in unit.calls.effects.values()
        if e.result is not None and not e.begun.unmarked
    )


def _undone(run: Run, unit: Unit) -> tuple[str, ...]:
    begun = (run.events[event - 1].input for event in sorted(undone_since(unit, unit.previous)))
    calls = {e.call: e.summary for e in begun if isinstance(e, EffectBegun) and not e.unmarked}
    again = {call: unit.calls.effects.get(call) for call in calls}
    return tuple(calls[call] for call, e in again.items() if not e or e.edition == unit.edition)


def _key(unit: Unit, opened: OpenAction) -> str:
    run = unit.run
    work: tuple[Any, ...] = run.identity, unit.stage, unit.serial or unit.task, unit.edition
    if unit.plan.needs:
        work += tuple(run.unit(unit.stage, need).output for need in unit.needs)
    if opened.role is not Role.WORK:
        adjustments = unit.gate_errors - unit.gate_waits
        work += (
            opened.role.value,
            opened.gate,
            opened.stand_in,
            unit.output,
            unit.round,
            adjustments,
        )
        if unit.merge:
            work += unit.merge.commit, len(unit.merge.checks)
    return sha256(ascii(work).encode()).hexdigest()[:32]
