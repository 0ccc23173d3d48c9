"""`fsm prune`."""

from contextlib import nullcontext

import click

from fsm import CorruptRunError, RefusedError, RunBusyError, RunNotFoundError, RunSummary, Status
from fsm.ports.drive import now
from fsm.ports.handle import check
from fsm.ports.read import View, view

from .._text import counted
from .options import existing_store, json_option, store_option
from .output import reply, say
from .workspace import remove_workspace


@click.command()
@click.option(
    "--older-than",
    "age",
    required=True,
    metavar="AGE",
    help="The time since a run's last event, such as 12h or 30d.",
)
@click.option("--yes", "-y", is_flag=True, help="Delete them. Without this, they are only listed.")
@click.option(
    "--unmerged", is_flag=True, help="Also delete their workspaces' work that is not merged."
)
@store_option
@json_option
def prune(age: str, yes: bool, unmerged: bool, location: str) -> None:
    """Delete done and aborted runs that are older than an age, and never any other.

    A run's worktree goes with it. Its branch stays unless it is merged.
    """
    cutoff, runs, kept = now() - check.duration(age, "--older-than"), [], {}

    def is_expired(run: RunSummary | View) -> bool:
        return run.status in (Status.DONE, Status.ABORTED) and run.updated < cutoff

    with existing_store(location) as store:
        for run in filter(is_expired, store.list()):
            try:
                with store.hold(run.run_id) if yes else nullcontext():
                    current = view(store, run.run_id)
                    if not is_expired(current):  # a rollback has reopened it since the listing
                        continue
                    staying = remove_workspace(current, delete=yes, unmerged=unmerged)
                    if yes:
                        store.delete(run.run_id)
            except RunNotFoundError:
                continue
            except (RunBusyError, CorruptRunError, RefusedError) as error:
                kept[run.run_id] = str(error)
                say(f"Kept {run.run_id}: {error}", err=True)
                continue
            runs.append(run)
            say(f"{run.run_id} ({run.workflow}, {run.status})")
            if staying:
                say(f"  {staying} is not merged, so it stays.")
    count = counted(len(runs), "run")
    text = f"Deleted {count}." if yes else f"Would delete {count}. Add --yes to go ahead."
    reply({"deleted": yes, "runs": runs, "kept": kept}, text if runs else "Nothing to delete.")
