"""`fsm export` and `fsm import`."""

import json
import sys

import click

from fsm import RefusedError, Repository, RunNotFoundError
from fsm.ports.read import Recording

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
        lines = Recording.stored(store, run_id).lines
    reply(map(json.loads, lines))
    for line in () if wants_json() else lines:
        click.echo(line.encode())  # bytes, so that every system writes the same line ends


@click.command("import")
@click.argument("path", metavar="FILE")
@store_option
@json_option
def import_(path: str, location: str) -> None:
    """Put an exported run into a store, once its whole log is checked. - reads stdin.

    Another run with the same id is never overwritten.
    """
    recording = read_export(path)
    with open_store(location) as store:
        added = import_run(store, recording)
    run_id = recording.summary.run_id
    text = f"Imported {counted(added, 'event')} of" if added else "The store already has"
    reply(
        {"run_id": run_id, "events": len(recording.lines), "added": added}, f"{text} run {run_id}."
    )


def read_export(path: str) -> Recording:
    if path == "-":
        return Recording.exported(sys.stdin.buffer.read(), "standard input")
    return Recording.exported(read_bytes(path, limit=MAX_EXPORT), path)


def import_run(store: Repository, recording: Recording) -> int:
    """Adds the events that the store lacks, and counts them. No stored event ever changes."""
    run_id = recording.summary.run_id
    with store.hold(run_id):
        try:
            stored = store.read(run_id)
        except RunNotFoundError:
            stored = []
        for position, (ours, theirs) in enumerate(zip(stored, recording.lines, strict=False), 1):
            if ours != theirs:
                raise RefusedError(
                    f"the store has another run {run_id!r}, which differs from {recording.name} "
                    f"at event {position}: import it into another store"
                )
        if new := recording.lines[len(stored) :]:
            store.append(recording.summary, new, expected=len(stored))
    return len(new)
