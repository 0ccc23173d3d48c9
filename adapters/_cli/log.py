"""`fsm log`: the transitions of a run."""

from collections.abc import Iterator
from itertools import groupby

import click

from fsm import Transition
from fsm.ports.read import Meaning, View, view

from .._text import when
from .options import existing_store, json_option, run_argument, store_option
from .output import Line, reply


@click.command()
@run_argument
@store_option
@json_option
def log(run_id: str, location: str) -> None:
    """Show each transition of a run: when, where, by which rule, and why."""
    with existing_store(location) as store:
        run = view(store, run_id)
    reply(run.transitions, _lines(run))


def _lines(run: View) -> Iterator[Line]:
    answers = {answer.event: answer for answer in run.answers}
    for event, together in groupby(run.transitions, lambda transition: transition.event):
        for transition in together:
            yield _entry(transition), "red" if transition.failure else None
        if answer := answers.get(event):
            meaning = "" if answer.words == f"answered {answer.choice}" else answer.words
            said = {"answered by": answer.by, "with the note:": answer.note, "they": meaning}
            for words, text in said.items():
                if text:
                    yield f"    {words} {text}".replace("\n", "\n    ")


def _entry(fired: Transition) -> str:
    states = fired.target if fired.source is fired.target else f"{fired.source} -> {fired.target}"
    lines = [f"{when(fired.at)}  [{fired.address}] {states} by {fired.rule}: {fired.reason}"]
    means = fired.means
    if Meaning.WORK_STARTED in means:
        lines.append(fired.effort + (f", tactic {fired.tactic}" if fired.tactic else ""))
    if fired.call:
        lines.append(fired.call)
    if failure := fired.failure:
        lines += f"{failure.kind} (by {failure.rule}): {failure.reason.strip()}".split("\n")
        lines += failure.traceback.splitlines()
    if fired.wait_until:
        lines.append(f"waits {fired.wait_until - fired.at:.1f}s")
    if fired.score is not None and means & (Meaning.GREEN | Meaning.YELLOW | Meaning.REVIEWED):
        lines.append(f"score {fired.score}")
    if fired.escalation:
        lines.append(f"{fired.escalation.signal}, escalation {fired.escalation.id}")
    return "\n    ".join(lines)
