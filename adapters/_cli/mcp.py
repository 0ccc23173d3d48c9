"""`fsm mcp`."""

import asyncio
from pathlib import Path

import click

from fsm.ports.handle import check

from .._extras import needs_extra
from .._files import load_workflow
from .._stores import open_store
from .options import file_argument, store_option
from .output import reserve_stdout


@click.command()
@file_argument
@click.option(
    "--patience",
    default=20.0,
    show_default=True,
    metavar="SECONDS",
    help="How long a call waits for the server's own work, before the agent has to ask again.",
)
@store_option
def mcp(file: Path, patience: float, location: str) -> None:
    """Serve the workflow in FILE to an agent, over MCP on stdio.

    The agent does the stages, tasks and reviews that have no `run`. The server does the rest.
    """
    check.seconds(patience, "--patience")
    with needs_extra("mcp", "`fsm mcp`"):
        from .._mcp.server import serve

    reserve_stdout()  # first, as the workflow's modules may print when they are imported
    wire = click.get_current_context().meta["stdout"]
    wire.reconfigure(encoding="utf-8")
    workflow = load_workflow(file)
    with open_store(location) as store:
        asyncio.run(serve(workflow, store, wire, patience))
