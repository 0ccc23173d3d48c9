"""`fsm log`: the transitions of a run."""

import json
from itertools import groupby

import click

from fsm import Transition, host
from fsm.host import Meaning, check, meaning_of, transitions_in

from .._text import place, when
from .options import existing_store, json_option, run_argument, store_option
from .output import effort, print_json, say


@click.command()
@run_argument
@store_option
@json_option
def log(run_id: str, location: str, as_json: bool) -> None:
    """Show each transition of a run: when, where, by which rule, and why."""
    with existing_store(location) as store:
        lines = store.read(check.name(run_id, "a run id"))
    transitions = transitions_in(lines, f"run {run_id!r}")
    if as_json:
        print_json([host.as_json(transition) for transition in transitions])
        return
    for event, together in groupby(transitions, lambda transition: transition.event):
        for transition in together:
            say(_entry(transition), colour="red" if transition.failure else None)
        received = json.loads(lines[event - 1])["input"]
        for field, words in ("by", "answered by"), ("note", "with the note:"):
            if text := received.get(field):
                say(f"    {words} {text}".replace("\n", "\n    "))


def _entry(step: Transition) -> str:
    move = step.target if step.source is step.target else f"{step.source} -> {step.target}"
    where = place(step.stage, step.task)
    lines = [f"{when(step.at)}  [{where}] {move} by {step.rule}: {step.reason}"]
    means = meaning_of(step.rule)
    if Meaning.WORK_STARTED in means:
        lines.append(effort(step) + (f", tactic {step.tactic}" if step.tactic else ""))
    if step.call:
        lines.append(step.call)
    if failure := step.failure:
        lines += f"{failure.kind} (by {failure.rule}): {failure.reason.strip()}".split("\n")
        lines += failure.traceback.splitlines()
    if step.wait_until:
        lines.append(f"waits {step.wait_until - step.at:.1f}s")
    if step.score is not None and means & (Meaning.GREEN | Meaning.YELLOW | Meaning.REVIEWED):
        lines.append(f"score {step.score}")
    if step.escalation:
        lines.append(f"{step.escalation.signal}, escalation {step.escalation.id}")
    return "\n    ".join(lines)
