"""`fsm run` and `fsm resume`."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import click

import fsm
from fsm import DefinitionError, RefusedError, Repository, RunNotFoundError, Status, Workflow
from fsm.ports.handle import check
from fsm.ports.read import View, view

from .._advice import command_line, store_words, worker_command, workers
from .._files import load_workflow
from .._stores import open_store
from .exits import EXIT_BY_STATUS, Exit
from .options import (
    existing_store,
    file_argument,
    id_option,
    input_option,
    json_option,
    lasting_store,
    run_argument,
    store_option,
)
from .output import reply, say
from .progress import Progress
from .status import show


@click.command()
@file_argument
@id_option
@input_option
@click.option("--detach", is_flag=True, help="Only record it, for a worker, and print its id.")
@store_option
@json_option
def run(
    file: Path, run_id: str | None, inputs: dict[str, Any] | None, detach: bool, location: str
) -> None:
    """Run the workflow in FILE until it is done or rests. If the id exists, resume that run.

    Ctrl-C, SIGTERM or a closed terminal ends the command at work, and spends no attempt.

    What commands print is shown too: on a terminal the latest five lines of each stage, and
    otherwise as `[stage] | line`, except for a stage of more than 20 items.
    """
    run_id = os.urandom(6).hex() if run_id is None else check.name(run_id, "--id")
    workflow = load_workflow(file)
    if detach:
        _detach(workflow, run_id, inputs, location)
        return
    with open_store(location) as store:
        _drive(workflow, store, run_id, inputs, location)


@click.command()
@run_argument
@store_option
@json_option
def resume(run_id: str, location: str) -> None:
    """Carry on with a run, from the workflow file that it began with, as that file is now."""
    with existing_store(location) as store:
        workflow = load_workflow(_workflow_file(view(store, run_id), location))
        _drive(workflow, store, run_id, None, location)


def _detach(workflow: Workflow, run_id: str, inputs: dict[str, Any] | None, location: str) -> None:
    workflow.check(runnable=True)  # or no worker could take it
    with lasting_store(location) as store:
        fsm.start(workflow, store, run_id=run_id, inputs=inputs)
        run = view(store, run_id)
        if run.status is not Status.RUNNING:
            see = command_line("status", [run_id], store_words(location))
            say(f"Run {run_id} is {run.status} already: {see}", err=True)
        if run.status not in (Status.DONE, Status.ABORTED) and workflow.name not in workers(store):
            say(f"No worker is running. Start one: {worker_command(run, location)}", err=True)
    reply(run.state, run_id)


def _workflow_file(run: View, location: str) -> Path:
    if run.definition.source is None:
        raise RefusedError(
            f"run {run.run_id!r} began in a program, not from a file: run that program again, "
            f"with fsm.run(workflow, store, run_id={run.run_id!r}). Or name the module and the "
            f"variable that hold {run.workflow!r} to a worker, which goes on with all its runs:\n"
            f"    {worker_command(run, location)} --until-idle"
        )
    if not Path(run.definition.source).exists():
        elsewhere = command_line("run", ["FILE"], ["--id", run.run_id, *store_words(location)])
        raise DefinitionError(f"{run.definition.source} is gone. If it has moved, use: {elsewhere}")
    return Path(run.definition.source)


def _drive(
    workflow: Workflow, store: Repository, run_id: str, inputs: dict[str, Any] | None, location: str
) -> NoReturn:
    """Runs it with progress, shows how it then stands, and exits with the code for that."""
    earlier, code, why = None, None, ""
    with suppress(RunNotFoundError):
        earlier = view(store, run_id)
    # `fsm.run` does this too, but progress is shown before it starts and after it ends.
    sigterm_exits = _handling("SIGTERM", lambda: sys.exit(Exit.TERMINATED.value))
    try:
        with sigterm_exits, hangup_terminates():
            verb = "Resuming" if earlier else "Starting"
            say(f"{verb} run {run_id} of {workflow.name}.", err=True)
            progress = _progress()
            if earlier:
                progress.resume(earlier)
            with progress.watching():
                fsm.run(workflow, store, run_id=run_id, inputs=inputs, on_transition=progress)
    except KeyboardInterrupt:
        code, why = Exit.INTERRUPTED, "Interrupted by Ctrl-C."
    except SystemExit as leaving:
        # Whatever code a handler gave, the run is not done.
        code, why = Exit.ERROR, f"Interrupted: a handler called sys.exit({leaving.code!r})."
        if leaving.code == Exit.TERMINATED:
            code, why = Exit.TERMINATED, "Interrupted by SIGTERM or a closed terminal."
    run = view(store, run_id)
    say(why and f"\n{why}", err=True)
    show(store, run, location, stages=not why)
    sys.exit(code or EXIT_BY_STATUS[run.status])


def hangup_terminates() -> AbstractContextManager[None]:
    """Commands have their own process group, so they would outlive a closed terminal."""
    return _handling("SIGHUP", lambda: signal.raise_signal(signal.SIGTERM))


@contextmanager
def _handling(name: str, handler: Callable[[], object]) -> Iterator[None]:
    number = getattr(signal, name, None)  # Windows has no SIGHUP
    if number is None or signal.getsignal(number) is not signal.SIG_DFL:  # as under nohup
        yield
        return
    signal.signal(number, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(number, signal.SIG_DFL)


def _on_a_terminal() -> bool:
    return bool(sys.stderr) and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _progress() -> Progress:
    if not _on_a_terminal():
        return Progress()
    from .live import LiveProgress

    return LiveProgress()
