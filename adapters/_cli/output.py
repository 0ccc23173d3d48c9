"""Prints text for people and JSON for programs.

Under `--json`, stdout is reserved for the document that `reply` prints, and all else that is
printed goes to stderr.
"""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence

import click

from fsm.ports.read import as_json, visible

Line = str | tuple[str, str | None]  # text, or text and its colour


def for_terminal(text: str, *, err: bool = False) -> str:
    """The visible text, with escapes too for what the stream cannot encode."""
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    return visible(text).encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "", *, err: bool = False, colour: str | None = None) -> None:
    """Prints text for a person. It may hold anything that a user or a model wrote."""
    text = for_terminal(text, err=err)
    coloured = colour and not os.environ.get("NO_COLOR")
    click.echo(click.style(text, fg=colour) if coloured else text, err=err)


def reply(document: object, text: str | Iterable[Line] = ()) -> None:
    """A command's result: the document under `--json`, and otherwise the text."""
    if wants_json():
        print_json(list(document) if isinstance(document, Iterator) else document)
        return
    for line in [text] if isinstance(text, str) else text:
        words, colour = (line, None) if isinstance(line, str) else line
        say(words, colour=colour)


def wants_json() -> bool:
    return "stdout" in click.get_current_context().meta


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
