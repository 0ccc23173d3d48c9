"""`fsm export` and `fsm import`."""

import json
import sys

import click

from fsm import RefusedError, Repository, RunNotFoundError
from fsm.ports.read import View

from .._stores import open_store
from .._text import counted, read_bytes
from .options import existing_store, json_option, run_argument, store_option
from .output import reply, wants_json

MAX_EXPORT = 2**30  # bytes


@click.command()
@run_argument
@store_option
@json_option
def export(run_id: str, location: str) -> None:
    """Print a run's log as JSON Lines, or with --json as one array. `fsm import` takes either."""
    with existing_store(location) as store:
        lines = View.recorded(store, run_id).lines
    reply(map(json.loads, lines))
    for line in () if wants_json() else lines:
        click.echo(line.encode())  # bytes, so that every system writes the same line ends


@click.command("import")
@click.argument("path", metavar="FILE")
@store_option
@json_option
def import_(path: str, location: str) -> None:
    """Put an exported run into a store, once its whole log is checked. - reads stdin.

    It reads up to 1 GiB, and adds the events that the store lacks. Another run with the same id is
    never overwritten.
    """
    exported = read_export(path)
    with open_store(location) as store:
        added = import_run(store, exported)
    run_id = exported.run_id
    text = f"Imported {counted(added, 'event')} of" if added else "The store already has"
    reply({"run_id": run_id, "events": exported.version, "added": added}, f"{text} run {run_id}.")


def read_export(path: str) -> View:
    if path == "-":
        return View.of(sys.stdin.buffer.read(), "standard input")
    return View.of(read_bytes(path, limit=MAX_EXPORT), path)


def import_run(store: Repository, exported: View) -> int:
    """Adds the events that the store lacks, and counts them. No stored event ever changes."""
    run_id = exported.run_id
    with store.hold(run_id):
        try:
            stored = store.read(run_id)
        except RunNotFoundError:
            stored = []
        for position, (ours, theirs) in enumerate(zip(stored, exported.lines, strict=False), 1):
            if ours != theirs:
                raise RefusedError(
                    f"the store has another run {run_id!r}, which differs from {exported.name} "
                    f"at event {position}: import it into another store"
                )
        if new := exported.lines[len(stored) :]:
            store.append(exported.summary, new, expected=len(stored))
    return len(new)
