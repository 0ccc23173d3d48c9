"""Everything that the world can do to a run, as inputs to the machine."""

from attrs import evolve

from fsm import Choice, Failure, Kind, Rating, Role
from fsm._machine import inputs
from fsm._machine.effects import asked_about, is_open
from fsm._machine.inputs import Judgement
from fsm._machine.queries import family, judged, lineage, speaker
from fsm._machine.service import Holdup
from fsm._machine.services import service_of
from fsm._session.interpret import CRASH, overdue
from support.outside import LOST, Outside

# One kind of each sort that the default recipes tell apart: waits, moves on, never retried, and
# protected.
TYPICAL_KINDS = Kind.TRANSIENT, Kind.LOGIC, Kind.RESOURCE, Kind.PERMISSION


def _verdicts(gate, kinds, tasks):
    yield Judgement(gate, True)
    for named in [(), *((task,) for task in tasks)]:
        yield Judgement(gate, False, marginal=True, tasks=named)
        for kind in kinds if not named else [Kind.LOGIC]:
            yield Judgement(gate, False, kind=kind, tasks=named)


def _merges(unit):
    """It is in; or any finished work in its tree is to mend a conflict, or be checked again.

    The target does not move again once a merge has passed its checks.
    """
    yield {}
    if unit.merge.commit:
        return
    yield {"commit": "c", "conflict": "nobody's"}
    for work in family([unit] if unit.task else list(unit.run.trail.values())[:-1]):
        counts = all(u.state == "DONE" or u is unit for u in lineage(work)) or work is unit
        if counts and work.drafts and not (work.tasks or (work.child and not work.fallback)):
            merge = {"commit": "c", "work": [*work.address.path]}
            yield merge | {"conflict": "in a file"}
            if work.checked:
                yield merge | {"checks": [[*work.address.path]]}


def _results(unit, kinds):
    id, role, gate = unit.action.id, unit.action.role, unit.action.gate
    if role is Role.WHEN:
        yield from (inputs.Produced(id, wanted) for wanted in (True, False))
    if role is Role.EACH:
        yield from (inputs.Produced(id, items) for items in ([], ["one", "two"]))
    if role in (Role.UNDO, Role.LOOKUP):
        yield inputs.Produced(id)
    if role in (Role.WORK, Role.FORK):
        yield inputs.Produced(id, "output")
        yield inputs.Produced(id, "output", "another stage")
    if role is Role.WORK:
        if unit.plan.returns:
            yield inputs.Produced(id, "junk", invalid="it is not JSON")
        yield inputs.Asked(id, "may I?")
        if unit.run.root.plan.workspace:
            yield evolve(overdue(id, 1), stuck=True)
        yield inputs.Failed(id, Failure(Kind.CONTEXT_DRIFT, "drift", "watchdog"), halted=True)
    if role is Role.MERGE:
        yield from (inputs.Produced(id, result) for result in _merges(unit))
    if role is Role.CHECK:
        own = judged(unit)
        others = tuple(Judgement(name, True) for name in own.plan.checks[1:])
        for verdict in _verdicts(own.plan.checks[0], kinds, own.tasks):
            yield inputs.Checked(id, (verdict, *others))
    if role is Role.RATE:
        for score in 70, 69, 50, 49:
            yield inputs.Rated(id, Rating(score, 100, 100))
    if role is Role.REVIEW:
        for verdict in [*_verdicts(gate, kinds, unit.tasks), Judgement(gate, True, score=49)]:
            yield inputs.Reviewed(id, verdict)


def reports(run, kinds=TYPICAL_KINDS):
    """Every way in which an open action can go on or end. The machine must take each."""
    for id, unit in run.open.items():
        yield inputs.Interrupted(id)
        if unit.action.role is Role.WAIT:
            yield inputs.Waited(id)
            continue
        if unit.stage == "land" and unit.action.role is Role.WORK:  # which does nothing
            yield inputs.Produced(id, "main")
            continue
        yield from _results(unit, kinds)
        if unit.run.root.plan.lands and unit.action.role is not Role.WORK:  # to keep it small
            yield inputs.Failed(id, Failure(Kind.RESOURCE, "in the way", "test"))
            continue
        yield from (inputs.Failed(id, Failure(kind, "failed", "test")) for kind in kinds)
        yield inputs.Failed(id, Failure(Kind.TRANSIENT, "come back tomorrow", "test", 86400))
        yield inputs.Failed(id, CRASH, cut_short=True)
        yield overdue(id, 1)
        yield inputs.Interrupted(id, cut_short=True)
        yield inputs.Noted(id, "topic", None)
        if service := service_of(unit):
            yield from _holdups(id, service)


def _holdups(id, service):
    """Every moment is 0 here, so a service whose patience is 0 has just run out of it."""
    down = Failure(Kind.TRANSIENT, "down", "test")
    yield inputs.Queued(id, Holdup(service, 0))
    for holdup in (
        Holdup(service, 0, 0),
        Holdup(service, 0, 0, 1),
        Holdup(service, 0, 0, down=True),
        Holdup(evolve(service, patience=0), 0, 0),
    ):
        yield inputs.Queued(id, holdup)
        yield inputs.Failed(id, down, holdup=holdup)


def calls(run, effects, outside):
    """What handlers can record, as the ledger would let them. `effects` maps names to `safe`."""
    yield from _late_ends(run, outside)
    for id, unit in run.open.items():
        if unit.action.role is Role.LOOKUP and is_open(effect := unit.calls.in_hand):
            yield _end(id, effect, outside)
        if unit.action.role in (Role.WAIT, Role.UNDO, Role.LOOKUP):
            continue
        known, policy = unit.calls.effects, run.plan.policy
        for name, safe in effects.items():
            if name not in known:
                for summary in name, f"{name}, {LOST}":
                    yield inputs.EffectBegun(id, name, name, summary, safe, undoable=True)
            elif is_open(known[name]):
                yield _end(id, known[name], outside)
                yield inputs.Failed(id, CRASH, cut_short=True, stuck=True)
        if policy.max_cost and run.cost < policy.max_cost:
            yield inputs.Spent(id, policy.max_cost)
        elif policy.max_cost:
            yield inputs.Failed(id, Failure(Kind.RESOURCE, "at the limit", "test"), at_limit=True)
        if not effects and unit.action.role is Role.WORK:
            yield inputs.Stepped(id, "step", "step", position=1)
            yield inputs.Delayed(id, "model", CRASH, 0.0)
            yield inputs.Emitted(id, ("word",))


def waits(run):
    """Work waits for a message, with or without a timeout, or asks to have one call approved."""
    for id, unit in run.open.items():
        if unit.action.role is Role.WORK:
            woken = unit.calls.woken if unit.has_calls else {}
            yield inputs.Suspended(id, (inputs.Wait(f"receive {len(woken)}", "topic"),))
            if not woken and not unit.task and not unit.run.parent:
                yield inputs.Suspended(id, (inputs.Wait("timeout", "topic", until=0),))
                yield inputs.Asked(id, "may this call?", True, "call")


def messages(run, most):
    """Each input, and whether it must be taken. One that comes again must not."""
    is_over = run.current is None or run.current.aborted or run.current.aborting
    for n in range(min(len(run.message_ids) + 1, most)):
        yield inputs.Sent("topic", n, str(n)), n == len(run.message_ids) and not is_over


def _end(action, effect, outside):
    call, acted = effect.begun.call, outside.acted(effect)
    return inputs.EffectEnded(action, call, "result", happened=acted, effect=effect.event)


def _late_ends(run, outside):
    """Of effects whose handler was given up while they were under way."""
    for effect in run.effects.values():
        if effect.is_stuck and is_open(effect) and effect.begun.action not in run.open:
            yield _end(effect.begun.action, effect, outside)


def requests(run, task_answers=True, outside=Outside()):  # noqa: B008 - it never changes
    """Everything that a person or a driver can ask for. The machine may refuse."""
    yield inputs.Resumed()
    for task in [None, *(run.current.tasks if run.current and task_answers else ())]:
        asked = run.current and asked_about(speaker(run.unit(run.current.stage, task)))
        if asked and outside.acted(asked):  # a person tells the truth
            yield inputs.Answered(Choice.RETRY, has_value=True, value="result", task=task)
        else:
            yield inputs.Answered(Choice.RETRY, task=task)
            yield inputs.Answered(Choice.RETRY, note="try this", task=task)
        yield from (inputs.Answered(c, task=task) for c in Choice if c is not Choice.RETRY)
        yield inputs.Answered(Choice.ACCEPT, has_value=True, value="mine", task=task)
        for need in run.current.tasks[task].needs if task else ():
            yield inputs.Answered(Choice.RETRY, task=task, drop_need=need, assignee="another")
    if run.current and run.current.plan.approval == "after":
        yield inputs.Answered(Choice.APPROVE, has_value=True, value="edited", edited=True)
    yield from (inputs.RolledBack(stage) for stage in run.stages)
    yield from (inputs.RolledBack(name, item=0) for name, s in run.stages.items() if s.plan.each)


def misfits(run):
    """Inputs that the machine must refuse."""
    yield inputs.Produced("a0")
    yield inputs.Answered(Choice.SKIP, escalation="e0")
    for id, unit in run.open.items():
        yield inputs.Produced(id) if unit.action.role is Role.WAIT else inputs.Waited(id)
