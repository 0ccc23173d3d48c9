"""Prints text for people and JSON for programs."""

import json
import os
import sys
from collections.abc import Iterator, Sequence

import click

from fsm.ports.read import as_json, visible


def for_terminal(text: str, *, err: bool = False) -> str:
    """The visible text, with escapes too for what the stream cannot encode."""
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    return visible(text).encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "", *, err: bool = False, colour: str | None = None) -> None:
    """Prints text for a person. It may hold anything that a user or a model wrote."""
    text = for_terminal(text, err=err)
    coloured = colour and not os.environ.get("NO_COLOR")
    click.echo(click.style(text, fg=colour) if coloured else text, err=err)


def print_json(document: object) -> None:
    """It may hold the library's records. The text is ASCII, which is safe in any terminal."""
    reserved = click.get_current_context().meta.get("stdout")
    click.echo(json.dumps(document, indent=2, default=as_json), reserved)


def reserve_stdout() -> None:
    """From here on only `print_json` reaches stdout; what users' code prints goes to stderr.

    It is never undone, since an abandoned handler or an `atexit` function may print at any time.
    """
    reserved, context = sys.stdout, click.get_current_context().find_root()
    if reserved and reserved is sys.__stdout__:  # child processes and C code use the descriptor
        # Closed in time, or a reader that has left would be reported as Python exits.
        reserved = context.with_resource(os.fdopen(os.dup(1), "w"))
        os.dup2(2, 1)
    context.meta["stdout"] = reserved
    sys.stdout = sys.stderr


def shortened(text: str, width: int) -> str:
    line = visible(" ".join(text.split()))
    return line if len(line) <= width else line[: width - 3] + "..."


def say_table(rows: Sequence[Sequence[str]], *, err: bool = False) -> None:
    for line in aligned(rows):
        say(line, err=err)


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Aligns columns. Not with `rich.table`, which is slow to import and slow on a long list."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell + " " * (to - _width(cell)) for cell, to in zip(row, widths, strict=True))
        yield "  ".join(cells).rstrip()


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # late, so that `fsm status` starts without rich

    return cell_len(text)
