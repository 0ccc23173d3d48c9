"""`fsm status`, `fsm list` and `fsm log`. They change nothing, and import none of users' code."""

import time
from pathlib import Path

import click

from fsm import Status, Transition, host
from fsm.host import Meaning, check, meaning_of, read_run, transitions_in

from .options import DEFAULT_STORE, existing_store, json_option, run_argument, store_option
from .output import print_json, say, say_table
from .progress import effort, place
from .run_summary import show


@click.command()
@run_argument
@store_option
@json_option
def status(run_id: str, location: str, as_json: bool) -> None:
    """Show where a run stands and, if it rests, how to answer it."""
    with existing_store(location) as store:
        run = read_run(store, run_id)
    if as_json:
        print_json(host.as_json(host.state_of(run)))
    else:
        show(run, location, as_json=False)


@click.command("list")
@click.option(
    "--status",
    "statuses",
    type=click.Choice([status.value for status in Status]),
    multiple=True,
    help="Only runs with this status. Repeat it for more.",
)
@store_option
@json_option
def list_(statuses: tuple[str, ...], location: str, as_json: bool) -> None:
    """List the runs in a store, oldest first."""
    runs = []
    if location != DEFAULT_STORE or Path(location).exists():
        with existing_store(location) as store:
            runs = [run for run in store.list() if run.status in (statuses or Status)]
    if as_json:
        print_json([host.as_json(run) for run in runs])
    elif runs:
        rows = [[r.run_id, r.workflow, r.status, _when(r.started), _when(r.updated)] for r in runs]
        say_table([["ID", "WORKFLOW", "STATUS", "STARTED", "UPDATED"], *rows])
    else:
        say("No runs.")


@click.command()
@run_argument
@store_option
@json_option
def log(run_id: str, location: str, as_json: bool) -> None:
    """Show each transition of a run: when, where, by which rule, and why."""
    with existing_store(location) as store:
        lines = store.read(check.name(run_id, "a run id"))
    transitions = transitions_in(lines, f"run {run_id!r}")
    if as_json:
        print_json([host.as_json(transition) for transition in transitions])
        return
    for transition in transitions:
        say(_entry(transition), colour="red" if transition.failure else None)


def _entry(step: Transition) -> str:
    move = step.target if step.source is step.target else f"{step.source} -> {step.target}"
    where = place(step.stage, step.task)
    lines = [f"{_when(step.at)}  [{where}] {move} by {step.rule}: {step.reason}"]
    means = meaning_of(step.rule)
    if Meaning.WORK_STARTED in means:
        lines.append(effort(step) + (f", tactic {step.tactic}" if step.tactic else ""))
    if step.call:
        lines.append(step.call)
    if failure := step.failure:
        lines += f"{failure.kind} (by {failure.rule}): {failure.reason.strip()}".split("\n")
        lines += failure.traceback.splitlines()
    if step.wait_until:
        lines.append(f"waits {step.wait_until - step.at:.1f}s")
    if step.score is not None and means & (Meaning.GREEN | Meaning.YELLOW | Meaning.REVIEWED):
        lines.append(f"score {step.score}")
    if step.escalation:
        lines.append(f"{step.escalation.signal}, escalation {step.escalation.id}")
    return "\n    ".join(lines)


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
