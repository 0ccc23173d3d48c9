"""`fsm serve`."""

import click

from .._advice import DEFAULT_STORE
from .._extras import needs_extra
from .._stores import open_store
from .options import store_option
from .output import say


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1. The default is any free one.",
)
@store_option
def serve(port: int, location: str) -> None:
    """Serve a web console on this machine: answer escalations, and look at runs.

    It prints its address, which holds a random token. Whoever has that can answer every run.
    """
    with needs_extra("console", "`fsm serve`"):
        from .._console.server import listening

    # A mistyped location must not leave an empty store.
    with (
        open_store(location, create=location == DEFAULT_STORE) as store,
        listening(store, location, port) as (address, server, listener),
    ):
        say(address)
        say("Open that address in a browser. Ctrl-C stops the console.", err=True)
        server.run([listener])
