"""`fsm output`."""

from collections.abc import Iterable, Iterator
from typing import Any

import click

from fsm.ports.read import view

from .._text import by_command
from .options import existing_store, json_option, run_argument, store_option
from .output import Line, reply, say


@click.command()
@run_argument
@click.argument("stage", required=False)
@click.option("-f", "--follow", is_flag=True, help="Wait for more, until the run is over or rests.")
@store_option
@json_option
def output(run_id: str, stage: str | None, follow: bool, location: str) -> None:
    """Show what each attempt's commands printed, on both streams.

    STAGE keeps to one stage, or to a part of it: team/task, or story/3/review.

    A line is kept once it is complete, up to 4,000 characters. Lines are logged in batches, which
    keep the first 8,000 and last 24,000 characters of each stream. The wait for a batch is 50 ms,
    and doubles with each 64,000 characters logged. A killed driver loses its last batch.
    """
    with existing_store(location) as store:
        pieces = view(store, run_id).printed(stage, follow=follow)
        reply(pieces, _lines(pieces))


def _lines(pieces: Iterable[Any]) -> Iterator[Line]:
    shown = 0
    for shown, (heading, group) in enumerate(by_command(pieces), 1):
        yield f"\n{heading}" if shown > 1 else heading, "cyan"
        for piece in group:
            yield piece.text[:-1], "yellow" if piece.stream == "stderr" else None
    if not shown:
        say("Nothing was printed.", err=True)
