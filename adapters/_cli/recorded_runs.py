"""`fsm replay`, `export`, `import` and `prune`. They import none of users' code."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import click

from fsm import Replay, host
from fsm.host import (
    Recording,
    counted,
    import_run,
    prune as expired_runs,
    read_run,
    replay_recording,
    survey,
)

from .._stores import open_store
from .._text import read_bytes
from .exits import Exit
from .filters import filter_options, passing
from .options import existing_store, json_option, run_argument, store_option
from .output import place, print_json, say, say_table
from .run_summary import show_stages
from .workspace import remove_workspace

MAX_EXPORT = 2**30  # bytes


def read_export(path: str) -> Recording:
    if path == "-":
        return Recording.exported(sys.stdin.buffer.read(), "standard input")
    return Recording.exported(read_bytes(path, limit=MAX_EXPORT), path)


@click.command()
@click.argument("source", metavar="[ID|FILE]", required=False)
@click.option("--all", "every_run", is_flag=True, help="Every run in the store, added up.")
@click.option(
    "--policy",
    "policy_file",
    metavar="FILE",
    help="What if: a file with keys of a workflow's policy, or rules. The rest is as recorded.",
)
@click.option("--at", type=int, metavar="EVENT", help="Show the run as of this event, from 1.")
@click.option("--steps", is_flag=True, help="Show each recorded event and the rules that fired.")
@filter_options
@store_option
@json_option
def replay(
    source: str | None,
    every_run: bool,
    policy_file: str | None,
    at: int | None,
    steps: bool,
    filters: dict[str, Any],
    location: str,
    as_json: bool,
) -> None:
    """Decide a recorded run again, and compare. Nothing is executed.

    FILE is what `fsm export` wrote, or - for stdin. Exits 7 if a decision differs, and 1 if a
    log is damaged. A filter is like --all, for the runs that pass it.
    """
    every_run = every_run or bool(filters)
    if every_run == (source is not None):
        raise click.UsageError("give a run's id, an exported file, or --all or filters")
    if every_run and (steps or at is not None):
        raise click.UsageError("--at and --steps need one run, not --all")
    from .._files import load_policy

    policy = None if policy_file is None else load_policy(policy_file)
    if source is None:
        sys.exit(_replay_store(location, filters, policy, as_json))
    result = replay_recording(_find_recording(source, location), policy)
    (_print_replay_json if as_json else _show_replay)(result, at, steps)
    sys.exit(Exit.FINDING if result.diverged else Exit.FINE)


def _find_recording(source: str, location: str) -> Recording:
    # Not `Path.exists`, which raises if an id is too long to be a file's name.
    is_file = os.path.exists(source) and not Path(source).is_dir()  # noqa: PTH110
    if is_file or source == "-" or source.endswith(".jsonl"):
        return read_export(source)
    with existing_store(location) as store:
        return Recording.stored(store, source)


def _replay_store(
    location: str, filters: dict[str, Any], policy: dict[str, Any] | None, as_json: bool
) -> Exit:
    with existing_store(location) as store:
        found = survey(store, policy, passing(store, filters))
    if as_json:
        print_json(host.as_json(found))
    else:
        say(str(found))
    return Exit.ERROR if found.damaged else Exit.FINDING if found.changed else Exit.FINE


def _print_replay_json(result: Replay, at: int | None, steps: bool) -> None:
    document = host.as_json(result) | {"diverged": result.diverged, "ending": result.ending}
    if at is not None:
        document["state"] = host.as_json(result.state_at(at))
    if steps:
        document["steps"] = [host.as_json(moment) for moment in result.steps()]
    print_json(document)


def _show_replay(result: Replay, at: int | None, steps: bool) -> None:
    if at is not None:
        state = result.state_at(at)
        say(f"After event {at} of {result.events}, run {state.run_id} was {state.status}.")
        show_stages(state)
        say(f"\n{state.escalation}\n" if state.escalation else "")
    if steps:
        say_table([row for moment in result.steps() for row in _step_rows(moment)])
        say()
    say(str(result), colour="yellow" if result.diverged else "green")


def _step_rows(moment: Any) -> list[list[str]]:
    fired = [
        [place(step.stage, step.task), f"{step.source} -> {step.target}", step.rule]
        for step in moment.transitions
    ]
    first, *more = fired or [["", "", ""]]
    by = next((f" by {step.by}" for step in moment.transitions if step.by), "")
    return [[str(moment.event), moment.input + by, *first], *(["", "", *row] for row in more)]


@click.command()
@run_argument
@store_option
@json_option
def export(run_id: str, location: str, as_json: bool) -> None:
    """Print a run's log as JSON Lines, or with --json as one array. `fsm import` takes either."""
    with existing_store(location) as store:
        lines = Recording.stored(store, run_id).lines
    if as_json:
        print_json([json.loads(line) for line in lines])
        return
    for line in lines:
        click.echo(line.encode())  # bytes, so that every system writes the same line ends


@click.command("import")
@click.argument("path", metavar="FILE")
@store_option
@json_option
def import_(path: str, location: str, as_json: bool) -> None:
    """Put an exported run into a store, once its whole log is checked. - reads stdin.

    Another run with the same id is never overwritten.
    """
    recording = read_export(path)
    with open_store(location) as store:
        added = import_run(store, recording)
    run_id = recording.summary.run_id
    if as_json:
        print_json({"run_id": run_id, "events": len(recording.lines), "added": added})
    elif added:
        say(f"Imported {counted(added, 'event')} of run {run_id}.")
    else:
        say(f"The store already has run {run_id}.")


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
def prune(age: str, yes: bool, unmerged: bool, location: str, as_json: bool) -> None:
    """Delete done and aborted runs that are older than an age, and never any other.

    A run's worktree goes with it. Its branch stays unless it is merged.
    """
    from .._files import parse_duration

    seconds, runs, kept = parse_duration(age), [], {}
    staying: dict[str, str] = {}

    def clear(run_id: str) -> None:
        if work := remove_workspace(read_run(store, run_id), delete=yes, unmerged=unmerged):
            staying[run_id] = work

    with existing_store(location) as store:
        for expired in expired_runs(store, seconds, delete=yes, clear=clear):
            run = expired.summary
            if expired.kept:
                kept[run.run_id] = expired.kept
                say(f"Kept {run.run_id}: {expired.kept}", err=True)
                continue
            runs.append(host.as_json(run))
            if not as_json:
                say(f"{run.run_id} ({run.workflow}, {run.status})")
            if work := staying.get(run.run_id):
                say(f"  {work} is not merged, so it stays.", err=as_json)
    if as_json:
        print_json({"deleted": yes, "runs": runs, "kept": kept})
    elif yes or not runs:
        say(f"Deleted {counted(len(runs), 'run')}." if runs else "Nothing to delete.")
    else:
        say(f"Would delete {counted(len(runs), 'run')}. Add --yes to go ahead.")
