"""`fsm status`. It is run often, so it imports little."""

import click

from fsm import host
from fsm.host import read_run

from .options import existing_store, json_option, run_argument, store_option
from .output import print_json
from .run_summary import show


@click.command()
@run_argument
@store_option
@json_option
def status(run_id: str, location: str, as_json: bool) -> None:
    """Show where a run stands and, if it rests, how to answer it."""
    with existing_store(location) as store:
        if as_json:
            print_json(host.as_json(host.observe(store, run_id)))
        else:
            show(store, read_run(store, run_id), location, as_json=False)
