"""The exit codes, and how an error becomes a message and one of them.

A subcommand raises `fsm.Error` or `click.UsageError`, and leaves the message and the exit code
to `reporting_errors`. For any other exit code it ends with `sys.exit(Exit.FINDING)` or the like.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import click

from fsm import DefinitionError, Error, RunBusyError, Status

from .output import print_json, say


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


EXIT_BY_STATUS = {
    Status.DONE: Exit.FINE,
    Status.ESCALATED: Exit.ESCALATED,
    Status.BLOCKED: Exit.BLOCKED,
    Status.ABORTED: Exit.ABORTED,
}
_EXIT_BY_ERROR = {DefinitionError: Exit.WRONG_CALL, RunBusyError: Exit.BUSY}


@contextmanager
def reporting_errors(ctx: click.Context) -> Iterator[None]:
    """Ends with a short message and an exit code, and under `--json` an error document too."""

    def print_error_json(error: BaseException, message: str) -> None:
        if ctx.meta["json"]:
            print_json({"error": {"type": type(error).__name__, "message": message}})

    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly
    except click.ClickException as error:
        print_error_json(error, error.format_message())
        raise
    except KeyboardInterrupt as error:
        print_error_json(error, "interrupted")
        ctx.exit(Exit.INTERRUPTED)
    except (Error, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename and error.strerror:
            message = f"{error.filename}: {error.strerror}"
        print_error_json(error, message)
        say(f"Error: {message}", err=True)
        codes = (code for sort, code in _EXIT_BY_ERROR.items() if isinstance(error, sort))
        ctx.exit(next(codes, Exit.ERROR))
