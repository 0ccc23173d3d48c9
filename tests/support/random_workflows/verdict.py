"""Holds a run that has ended against the world. Duplicates were noticed as they happened."""

import fsm

from .world import receipts_in


def judge(world, stages, store, state):
    reports = list(_reports_in(state.outputs)) if state.status == "done" else []
    for report in reports:
        _check_report(world, report)
    if state.status == "done":
        _check_whole(world, stages, state.stages, state.outputs)
        _check_finished(world, state.stages)
    named = {receipt for report in reports for receipt in receipts_in(report.get("got"))}
    for receipt, deed in world.standing.items():
        excused = deed.left or (deed.accepted and state.status == "done")
        if world.call_of(deed.what).tool.undo and receipt not in named and not excused:
            text = (
                f"{deed.what} stands as {receipt}, though the {state.status} run has no use for it"
            )
            world.fault("not undone", text, deed.what)
    if not world.paid - world.forgivable <= state.cost <= world.paid:
        text = f"{state.cost} counted, {world.paid} paid, and kills excuse {world.forgivable}"
        world.fault("wrong cost", text)
    if (replay := fsm.replay(store, state.run_id)).diverged:
        world.fault("replay diverges", str(replay))


def _reports_in(output):
    if isinstance(output, dict) and "what" in output:
        yield output
    elif isinstance(output, dict | list):
        for inner in output.values() if isinstance(output, dict) else output:
            yield from _reports_in(inner)


def _check_report(world, report):
    what, failure = report["what"], report.get("failed")
    if failure is None:
        receipts = receipts_in(report["got"])
        expected = [what, *filter(None, [world.inner_of(what)])]
        if [world.deeds[receipt].what for receipt in receipts] != expected:
            world.fault("wrong result", f"the output gives {report['got']!r} for {what}", what)
        elif not all(receipt in world.standing for receipt in receipts):
            world.fault("lost", f"the output has {what} as {report['got']}, which is undone", what)
    elif "(world)" not in failure:
        world.fault("stop swallowed", f"the output says that {what} met {failure}", what)
    elif world.call_of(what).shared or "lookup" in failure:
        pass  # others may have made a shared one since, and a lookup that fails says nothing of it
    elif (deed := world.find(what)) and not (deed.left or deed.accepted):
        world.fault("denied", f"the output says that {what} failed, but it stands", what)


def _check_finished(world, states):
    """A team that ended by itself has no task that did not."""
    for name, state in states.items():
        if state.outcome == "passed" or (state.outcome == "degraded" and state.tasks):
            if unfinished := [task for task, its in state.tasks.items() if its.outcome is None]:
                world.fault("lost", f"{name} has ended, and {unfinished} have not")
            _check_finished(world, state.tasks | state.stages)


def _check_whole(world, parts, states, outputs):
    """Whatever passed reports on every one of its calls."""
    for part in parts:
        state, output = states[part.name], outputs.get(part.name)
        if state.outcome != "passed":
            continue
        units = zip(state.tasks.values(), output, strict=True) if part.each else [(state, output)]
        for unit, result in units:
            if unit.outcome != "passed":
                continue
            if not part.calls:
                _check_whole(world, part.child or part.tasks, unit.stages or unit.tasks, result)
            elif {world.call_of(report["what"]) for report in result} != set(part.calls):
                world.fault("lost", f"{part.name} passed with {result}")
