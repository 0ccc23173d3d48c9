"""`fsm resolve` and `fsm rollback`. Both only record; `fsm resume` carries on."""

from typing import Any

import click

import fsm
from fsm import Choice
from fsm.host import read_run

from .options import (
    existing_store,
    input_option,
    json_option,
    parse_json,
    run_argument,
    store_option,
)
from .progress import Progress
from .run_summary import show
from .workspace import read_settled

note_option = click.option(
    "--note",
    default="",
    metavar="TEXT",
    help="Recorded, and given to the next attempt as feedback.",
)


@click.command()
@run_argument
@click.argument("choice", type=click.Choice([choice.value for choice in Choice]))
@note_option
@input_option
@click.option(
    "--output", metavar="TEXT", help="With accept: the output. With retry: an effect's result."
)
@click.option("--output-json", metavar="JSON", help="The same, for an output that is not text.")
@click.option("--attempt", type=int, metavar="N", help="With accept: take this attempt's output.")
@click.option("--escalation", metavar="ID", help="Refuse the answer unless this one is open.")
@click.option("--task", metavar="NAME", help="Answer for this task of a team, not for its stage.")
@click.option("--item", type=int, metavar="INDEX", help="Answer for this item of an each, from 0.")
@click.option("--assignee", metavar="NAME", help="With retry of a task: who does it now.")
@click.option("--drop-need", metavar="NAME", help="With retry of a task: do without this need.")
@store_option
@json_option
def resolve(
    run_id: str,
    choice: str,
    output: str | None,
    output_json: str | None,
    location: str,
    as_json: bool,
    **details: Any,
) -> None:
    """Answer the escalation that a run rests on. Nothing executes until the run is resumed.

    retry starts a new round of attempts. approve lets a stage that waits for approval go on.
    accept takes an output over the gates. skip goes on without one. abort ends the run for good.
    """
    value = ... if output is None else output
    if output_json is not None:
        if output is not None:
            raise click.UsageError("give either --output or --output-json")
        value = parse_json(output_json)
    progress = Progress()
    with existing_store(location) as store, progress.with_warnings():
        fsm.resolve(store, run_id, choice, output=value, on_transition=progress, **details)
        show(read_settled(store, run_id), location, as_json=as_json, stages=False)


@click.command()
@run_argument
@click.argument("stage")
@note_option
@store_option
@json_option
def rollback(run_id: str, stage: str, note: str, location: str, as_json: bool) -> None:
    """Reopen STAGE, and withdraw all later ones. Nothing executes until the run is resumed."""
    with existing_store(location) as store:
        fsm.rollback(store, run_id, stage, note=note, on_transition=Progress())
        show(read_run(store, run_id), location, as_json=as_json, stages=False)
