"""Turns a drawing into an `fsm.Workflow`, whose handlers follow the manual."""

from functools import partial

import fsm

from .tools import LASTING, PASSING, SERVICE, ask, call_tool, current_life, may_fail, needs_approval

WRONG = partial(fsm.StageError, "logic", "a wrong turn (world)")
BUG = partial(KeyError, "a bug (world)")


def workflow(name, parts, policy, **limits):
    """Spending limits are the outermost workflow's."""
    stages = [_stage(part, policy) for part in parts]
    return fsm.Workflow(name, stages, fsm.Policy(**policy, **limits))


def _stage(part, policy):
    run = _work(part, part.calls) if part.calls else None
    path = [_stage(stage, policy) for stage in part.alternative]
    fallback = _work(part, part.fallback, is_fallback=True)
    return fsm.Stage(
        part.name,
        workflow(f"{part.name}_child", part.child, policy) if part.child else run,
        each=_items if part.each else None,
        tasks=[_task(task) for task in part.tasks],
        uses=SERVICE if part.service else None,
        verify=[_gate] if part.gate == "check" else [],
        reviews=[fsm.Review("review", _gate)] if part.gate == "review" else [],
        approval=part.approval if part.approval in ("before", "after") else None,
        fallbacks=[fsm.Fallback("lesser", fallback)] if part.fallback else [],
        alternative=fsm.Alternative(path) if path else None,
        rollback=fsm.Rollback(part.rollback, failures_above=1) if part.rollback else None,
    )


def _task(part):
    checks = [_gate] if part.gate else []
    work = _work(part, part.calls)
    return fsm.Task(part.name, work, needs=part.needs, critical=not part.optional, verify=checks)


def _place(attempt):
    return (attempt.task if attempt.task and attempt.task[0] == "t" else attempt.stage) + (
        f"@{attempt.item}" if attempt.item else ""
    )


def _items(attempt):
    """Another list each time, so that items move, go and come back after a rollback."""
    with attempt.context.reaching() as world:
        dice = world.dice(f"items {attempt.stage}")
        items = dice.sample("xyz", dice.randint(2, 3))
        world.tell(f"{attempt.stage} lists {items}")
        return items


def _gate(attempt):
    place = _place(attempt)
    with attempt.context.reaching() as world:
        may_fail(world, "broken gate", place, PASSING, BUG)
        if not (rejection := world.trouble("rejection", place, "firm", "firm", "marginal")):
            return True
        world.tell(f"{place} is rejected: {rejection}")
        return fsm.Verdict(False, "not good enough", marginal=rejection == "marginal")


def _work(part, calls, *, is_fallback=False):
    def work(attempt):
        place = _place(attempt)
        with attempt.context.reaching() as world:
            world.tell(f"{place} works: attempt {attempt.number} ({attempt.approach})")
            world.seen["fallback"] += is_fallback
            ordered, prompt = calls[:: -1 if "order" in world.edits else 1], world.prompt
        if part.approval == "handler" and not is_fallback and not attempt.approved:
            raise fsm.ApprovalNeeded("may I begin?")
        report = []
        for call in ordered:
            what = f"{call.name}@{attempt.item}" if attempt.item and not call.shared else call.name
            use = _use_in_step if call.within == "catching step" else _use
            report.append(use(what, prompt))
            with attempt.context.reaching() as world:
                may_fail(world, "handler error", place, PASSING, WRONG, LASTING, BUG, fsm.Pause)
        with attempt.context.reaching() as world:
            if part.weak_fallback if is_fallback else part.weak:
                may_fail(world, "weakness", place, WRONG, WRONG, PASSING, BUG)
        return report

    return work


def _use(what: str, prompt: int) -> dict:
    """What a tool loop does: an error may be shown to the model, which tries again or gives up."""
    with current_life().reaching() as world:
        call, through_service = world.call_of(what), world.steps_use_service
    if call.within == "catching step" and call.approval == "step":
        needs_approval(what)
    for turn in range(call.tries or 1):
        question = f"prompt {prompt}, turn {turn}: why {what}?"
        why = ask(question, through_service=through_service) if call.reworded else "as agreed"
        try:
            if call.within == "step":
                return {"what": what, "got": _tool_in_step(what, why, call.approval == "step")}
            return {"what": what, "got": call_tool(what, why, fsm.current_attempt().key)}
        except Exception as error:
            if not call.tries:
                raise
            failure = repr(error)
            with current_life().reaching() as world:
                world.tell(f"{what}: caught {failure:.100}", what)
    return {"what": what, "failed": failure}


_use_in_step = fsm.step(_use)


@fsm.step
def _tool_in_step(what: str, why: str, asks: bool) -> str:
    if asks:
        needs_approval(what)
    return call_tool(what, why, fsm.current_attempt().key)
