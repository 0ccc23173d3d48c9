"""`fsm worker`."""

import re
from collections import Counter
from functools import lru_cache
from pathlib import Path

import click

import fsm
from fsm import DefinitionError, Status, Transition, Workflow
from fsm.ports.drive import now
from fsm.ports.handle import check

from .._advice import command_line, store_words
from .._files import load_workflow, modules
from .._text import counted, when
from .options import lasting_store, store_option
from .output import say, shortened
from .progress import Progress, showing_warnings
from .running import hangup_terminates

_REMEMBERED = 20_000  # runs whose counts and waits the log remembers


@click.command()
@click.argument("sources", metavar="FILE|MODULE:NAME...", nargs=-1, required=True)
@click.option("--until-idle", is_flag=True, help="Exit once no run is at work or waiting.")
@click.option("--slots", type=click.IntRange(1), default=16, metavar="N", help="Runs at once (16).")
@click.option(
    "--grace",
    default="25s",
    metavar="DURATION",
    help="How long work may go on after Ctrl-C or SIGTERM (25s). A second signal ends it.",
)
@store_option
def worker(
    sources: tuple[str, ...], until_idle: bool, slots: int, grace: str, location: str
) -> None:
    """Drive the runs of these workflows that are new, answered, due or orphaned.

    MODULE:NAME is a workflow, or a list of them, in a module of this folder or an installed one.

    The workflows are read once, so restart the worker after an edit. It logs to stderr, and leaves
    what commands print to `fsm output`.
    """
    seconds = check.duration(grace, "--grace")
    workflows = [workflow for source in dict.fromkeys(sources) for workflow in _workflows(source)]
    log = _Log(location)
    warnings = showing_warnings(lambda what, text, colour: _stamped(f"{what}: {text}", colour))
    with lasting_store(location) as store, hangup_terminates(), warnings:
        driver = fsm.Worker(store, workflows, slots=slots, grace=seconds, on_transition=log)
        names = ", ".join(workflow.name for workflow in workflows)
        _stamped(f"Working on the runs of {names}, with {counted(slots, 'slot')}.")
        driver.run(until_idle)
    ends = ", ".join(f"{count:,} {status}" for status, count in log.ends.items())
    _stamped(f"Stopped. Runs that it brought to an end or a rest: {ends or 'none'}.")


def _workflows(source: str) -> list[Workflow]:
    if Path(source).is_file() or not re.match(modules.REFERENCE, source):
        if source.endswith(".py"):
            raise DefinitionError(f"name the workflow in {source}, as {Path(source).stem}:NAME")
        return [load_workflow(source)]
    found = modules.look_up(source, Path.cwd())
    workflows = list(found) if isinstance(found, list | tuple) else [found]
    for each in workflows:
        if not isinstance(each, Workflow):
            raise DefinitionError(f"{source} holds a {type(each).__name__}, not an fsm.Workflow")
    return workflows


def _stamped(text: str, colour: str | None = None) -> None:
    say(f"{when(now())} {text}", err=True, colour=colour)


def _progress_of(run_id: str) -> Progress:
    return Progress(lambda where, text, colour: _stamped(f"{run_id} [{where}] {text}", colour))


class _Log:
    """The lines of `fsm run`, each with its time and its run."""

    def __init__(self, location: str) -> None:
        self._store, self._progress = store_words(location), lru_cache(_REMEMBERED)(_progress_of)
        self.ends: Counter[Status] = Counter()

    def __call__(self, transition: Transition) -> None:
        run_id, status = transition.run_id, transition.status
        self._progress(run_id)(transition)
        if status is Status.RUNNING:
            return
        self.ends[status] += 1
        if (escalation := transition.escalation) and escalation.choices:
            why = f"{escalation.signal}: {shortened(escalation.reason, 200)}"
            _stamped(f"{run_id} is {status}, {why}", "yellow")
            _stamped(f"{run_id} needs an answer: {command_line('status', [run_id], self._store)}")
        else:
            _stamped(f"{run_id} is {status}.", "green" if status is Status.DONE else "red")
