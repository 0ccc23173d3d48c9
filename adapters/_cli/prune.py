"""`fsm prune`."""

import math
import sys
from contextlib import nullcontext, suppress

import click

from fsm import (
    CorruptRunError,
    Error,
    RefusedError,
    Repository,
    RunBusyError,
    RunNotFoundError,
    RunSummary,
    Status,
)
from fsm.ports.drive import now
from fsm.ports.handle import check
from fsm.ports.read import View, view

from .._advice import command_line, store_words
from .._stores.common import Store
from .._text import counted
from .exits import Exit
from .options import existing_store, json_option, store_option
from .output import reply, say
from .workspace import remove_workspace


@click.command()
@click.argument("run_ids", metavar="[ID]...", nargs=-1)
@click.option(
    "--older-than",
    "age",
    metavar="AGE",
    help="The time since a run's last event, such as 12h or 30d.",
)
@click.option("--yes", "-y", is_flag=True, help="Delete them. Without this, they are only listed.")
@click.option(
    "--unmerged", is_flag=True, help="Also delete their workspaces' work that is not merged."
)
@store_option
@json_option
def prune(
    run_ids: tuple[str, ...], age: str | None, yes: bool, unmerged: bool, location: str
) -> None:
    """Delete the runs named, or those older than an age, if they are done or aborted.

    A damaged run is deleted only by name. A run's worktree goes with it. Its branch stays unless it
    is merged.

    If a named run is missing or kept, it goes on with the others, and exits 6 if those were
    all busy, and otherwise 1.
    """
    if bool(run_ids) == (age is not None):
        raise click.UsageError("give either the ids of runs or --older-than")
    cutoff = math.inf if age is None else now() - check.duration(age, "--older-than")
    runs, kept = [], dict[str, Error]()

    def is_expired(run: RunSummary | View) -> bool:
        return run.status in (Status.DONE, Status.ABORTED) and run.updated < cutoff

    def prune_one(store: Repository, run_id: str) -> str | None:
        """Gives the name of its unmerged work, if any stays."""
        staying = None
        with store.hold(run_id) if yes else nullcontext():
            with suppress(CorruptRunError) if run_ids else nullcontext():
                if not is_expired(run := view(store, run_id)):  # a rollback may have reopened it
                    raise _NotOver(_how_to_end(run, location))
                staying = remove_workspace(run, delete=yes, unmerged=unmerged)
            if yes:
                store.delete(run_id)
        return staying

    with existing_store(location) as store:
        if isinstance(store, Store):
            store.erases_on_closing = True
        if run_ids:
            named = frozenset(check.name(run_id, "a run id") for run_id in run_ids)
            listed = store.select_runs(run_ids=named)
            for run_id in sorted(named.difference(run.run_id for run in listed)):
                kept[run_id] = RunNotFoundError(f"there is no run {run_id!r}")
                say(f"Error: {kept[run_id]}", err=True)
        else:
            listed = [*filter(is_expired, store.list())]
        for run in listed:
            try:
                staying = prune_one(store, run.run_id)
            except (RunNotFoundError, RunBusyError, CorruptRunError, RefusedError) as error:
                if run_ids or not isinstance(error, RunNotFoundError | _NotOver):
                    kept[run.run_id] = error
                    say(f"Kept {run.run_id}: {error}", err=True)
                continue
            runs.append(run)
            say(f"{run.run_id} ({run.workflow}, {run.status})")
            if staying:
                say(f"  {staying} is not merged, so it stays.")
    count, reasons = counted(len(runs), "run"), {run_id: str(why) for run_id, why in kept.items()}
    text = f"Deleted {count}." if yes else f"Would delete {count}. Add --yes to go ahead."
    reply({"deleted": yes, "runs": runs, "kept": reasons}, text if runs else "Nothing to delete.")
    if run_ids and kept:
        are_busy = all(isinstance(why, RunBusyError) for why in kept.values())
        sys.exit(Exit.BUSY if are_busy else Exit.ERROR)


class _NotOver(RefusedError):
    pass


def _how_to_end(run: View, location: str) -> str:
    command = command_line("resolve", [run.run_id, "abort"], store_words(location))
    return f"it is {run.status}. End it first, which also undoes its effects: {command}"
