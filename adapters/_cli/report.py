"""`fsm report`."""

import json
import os
from pathlib import Path
from typing import Any

import click

import fsm

from .._stores.disk import OWNER_ONLY
from .filters import filter_options
from .options import existing_store, format_for, json_option, store_option
from .output import reply, say, wants_json

_BY_SUFFIX = {".md": "markdown", ".html": "html", ".htm": "html", ".json": "json"}


@click.command()
@click.argument("run_id", metavar="[ID]", required=False)
@click.option(
    "--format",
    type=click.Choice(["markdown", "html", "json"]),
    help="The default follows the ending of PATH, else it is markdown.",
)
@click.option(
    "-o",
    "--output",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="PATH",
    help="Write to this file instead of stdout.",
)
@filter_options
@store_option
@json_option
def report(
    run_id: str | None,
    format: str | None,
    path: Path | None,
    filters: dict[str, Any],
    location: str,
) -> None:
    """Write a run's decision log, escalation and metrics.

    With no ID, write the overview of all runs in the store, or of those that pass the filters:
    which causes stopped them, what each cause cost, and what was spent.
    """
    if filters and run_id is not None:
        raise click.UsageError("give a run's id or filters, not both")
    if wants_json() and not path and format not in (None, "json"):
        raise click.UsageError(f"--json prints JSON: write the {format} to a file with -o PATH")
    if path and not format:
        format = format_for(path, _BY_SUFFIX, "markdown")
    format = format or ("json" if wants_json() else "markdown")
    with existing_store(location) as store:
        runs = fsm.find(store, **filters) if filters.keys() - {"since"} else None
        text = fsm.report(store, run_id, format=format, runs=runs, since=filters.get("since"))
    if path:
        # A report holds the run's outputs, so it is as private as the store.
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, OWNER_ONLY)
        with os.fdopen(descriptor, "wb") as file:
            file.write(text.encode())
        say(f"Wrote {path}", err=True)
        reply({"path": str(path), "format": format})
    elif wants_json():
        reply(json.loads(text))
    else:
        click.echo(text.encode(), nl=False)  # UTF-8 whatever the locale, as the page declares
