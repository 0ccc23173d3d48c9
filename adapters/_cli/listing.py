"""`fsm list`."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

import fsm
from fsm import RunSummary
from fsm.ports.read import money

from .._advice import DEFAULT_STORE
from .._text import briefly_when, counted, when
from .filters import filter_options
from .options import existing_store, json_option, store_option
from .output import aligned, reply, say, shortened, wants_json

_REASON = 100  # characters, in a pipe


@click.command("list")
@filter_options
@click.option("--ids", is_flag=True, help="Print only the ids, one on a line.")
@store_option
@json_option
def list_(filters: dict[str, Any], ids: bool, location: str) -> None:
    """List the runs in a store that pass every filter, oldest first.

    In a pipe, each run is one line, with - in an empty column: ID, WORKFLOW, STATUS, STARTED,
    UPDATED, COST, ACTIVITY, WAKES, STAGE, SIGNAL and REASON. A cost such as 0.25+unpriced leaves
    out a model whose price is not known. A run shown as degraded is done for --status and --json.
    --search prints the count on stderr.
    """
    runs = []
    if location != DEFAULT_STORE or Path(location).exists():
        with existing_store(location) as store:
            runs = fsm.find(store, **filters)
    if ids and not wants_json():
        click.echo("".join(f"{run.run_id}\n" for run in runs).encode(), nl=False)  # exactly
    elif not runs:
        reply([], "No runs pass the filters." if filters else "No runs.")
    else:
        table = _for_a_screen(runs, width) if (width := _screen_width()) else _for_a_pipe(runs)
        reply([run.run_id for run in runs] if ids else runs, table)
        if "text" in filters and not wants_json():  # on stderr, since a pipe has a run a line
            say(f"Found {counted(len(runs), 'run')}.", err=True)


def _screen_width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 0


def _cost(run: RunSummary) -> str:
    """One word. What an unpriced model cost is not known."""
    words = money(run.cost).replace(",", "") if run.cost else "", "unpriced" if run.unpriced else ""
    return "+".join(filter(None, words))


def _main_columns(run: RunSummary, written: Callable[[float], str]) -> list[str]:
    status = "degraded" if run.degraded else run.status
    return [run.run_id, run.workflow, status, written(run.started), written(run.updated)]


_HEADS = "ID", "WORKFLOW", "STATUS", "STARTED", "UPDATED"


def _for_a_pipe(runs: Sequence[RunSummary]) -> Iterator[str]:
    """A line for each run, with a word in every column."""

    def row(run: RunSummary) -> list[str]:
        wakes = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(run.wakes_at or 0))
        more = [_cost(run), run.activity, run.wakes_at and wakes, run.stage, run.signal]
        more.append(shortened(run.reason, _REASON))
        return [*_main_columns(run, when), *(str(cell or "-") for cell in more)]

    heads = [*_HEADS, "COST", "ACTIVITY", "WAKES", "STAGE", "SIGNAL", "REASON"]
    yield from aligned([heads, *map(row, runs)])


def _for_a_screen(runs: Sequence[RunSummary], width: int) -> Iterator[str]:
    """A run that is not done has a second line, which says where it stands."""
    heads = [*_HEADS, "COST" if any(map(_cost, runs)) else ""]
    head, *lines = aligned([heads, *([*_main_columns(r, briefly_when), _cost(r)] for r in runs)])
    yield head
    for run, line in zip(runs, lines, strict=True):
        yield line
        if run.stage:
            yield "  " + shortened(f"at {run.stage}: {_standing(run)}", max(width - 2, 20))


def _standing(run: RunSummary) -> str:
    if run.signal:
        return f"{run.signal}: {run.reason}"
    what = f" for {run.service or run.reason}" if run.service or run.reason else ""
    wakes = f", wakes {briefly_when(run.wakes_at)}" if run.wakes_at else ""
    return f"{run.activity}{what}{wakes}"
