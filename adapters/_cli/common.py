"""What the subcommands share: two options, the exit codes, printing, and how errors are told.

A subcommand raises `fsm.Error` or `click.UsageError`, and leaves the message and the exit code
to `reporting_errors`. For any other exit code it ends with `sys.exit(Exit.FINDING)` or the like.
"""

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

import click

from fsm._errors import DefinitionError, Error, RunBusyError
from fsm._log.repository import Repository
from fsm._views.text import visible

from .._stores import open_store

DEFAULT_STORE = ".fsm/runs.db"


class Exit(IntEnum):
    FINE = 0
    ERROR = 1
    WRONG_CALL = 2
    ESCALATED = 3
    BLOCKED = 4
    ABORTED = 5
    BUSY = 6
    FINDING = 7
    INTERRUPTED = 130
    TERMINATED = 143


store_option = click.option(
    "--store",
    "location",
    envvar="FSM_STORE",
    default=DEFAULT_STORE,
    metavar="LOCATION",
    help="Where runs are kept: PATH.db, sqlite:PATH, yaml:FOLDER, memory: or postgresql://... "
    f"The default is $FSM_STORE, else {DEFAULT_STORE}.",
)
# So that a script can pass the same options to every subcommand.
ignored_store_option = click.option("--store", hidden=True, expose_value=False)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document on stdout, and nothing else."
)


def existing_store(location: str) -> Repository:
    """For subcommands that start no run: a mistyped location must not leave an empty store."""
    return open_store(location, create=False)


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
    """ASCII only, so it is safe in any terminal and any encoding."""
    reserved = click.get_current_context().meta.get("stdout")
    click.echo(json.dumps(document, indent=2), reserved)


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


def say_table(rows: Sequence[Sequence[str]], *, err: bool = False) -> None:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell + " " * (to - _width(cell)) for cell, to in zip(row, widths, strict=True))
        say("  ".join(cells).rstrip(), err=err)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # here, as it slows the start of every command

    return cell_len(text)


_NOT_TEXT = ".png", ".jpg", ".jpeg", ".gif", ".svg", ".pdf", ".docx"


def format_for(path: Path, by_suffix: Mapping[str, str], default: str) -> str:
    """The format that a file's ending asks for. Text under a picture's name would not open."""
    suffix = path.suffix.lower()
    if suffix in _NOT_TEXT and suffix not in by_suffix:
        raise click.UsageError(f"cannot write {suffix}: use {', '.join(by_suffix)}")
    return by_suffix.get(suffix, default)


_EXITS = {DefinitionError: Exit.WRONG_CALL, RunBusyError: Exit.BUSY}


@contextmanager
def reporting_errors(ctx: click.Context) -> Iterator[None]:
    """Ends with a short message and an exit code, and under `--json` an error document too."""

    def document(error: BaseException, message: str) -> None:
        if ctx.meta["json"]:
            print_json({"error": {"type": type(error).__name__, "message": message}})

    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly
    except click.ClickException as error:
        document(error, error.format_message())
        raise
    except KeyboardInterrupt as error:
        document(error, "interrupted")
        ctx.exit(Exit.INTERRUPTED)
    except (Error, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename and error.strerror:
            message = f"{error.filename}: {error.strerror}"
        document(error, message)
        say(f"Error: {message}", err=True)
        ctx.exit(next((_EXITS[sort] for sort in _EXITS if isinstance(error, sort)), Exit.ERROR))
