"""How an answer to an escalation is addressed, for the commands that `status` and reports offer."""

from .._machine import queries
from .._machine.state import Run, Unit
from .._machine.vocabulary import Choice
from .state import Escalation


def answer_options(escalation: Escalation, choice: Choice) -> list[str]:
    """Without a task or an item, `accept` and `skip` would be for the whole stage."""
    options = ["--escalation", escalation.id]
    if choice in (Choice.ACCEPT, Choice.SKIP):
        if escalation.task:
            options += ["--task", escalation.task]
        if escalation.item is not None:
            options += ["--item", str(escalation.item)]
    return options


def addressee(run: Run, escalation: Escalation) -> Unit:
    """What such an `accept` or `skip` reaches. Only the outermost item or task can be named."""
    speaker = queries.speaker(run.stages[escalation.stage])
    parts = [unit for unit in queries.lineage(speaker) if unit.task is not None]
    unit = parts[-1] if parts else speaker
    while unit.stop and unit.stop.of_child and unit.child and unit.child.current:
        unit = unit.child.current
    return unit
