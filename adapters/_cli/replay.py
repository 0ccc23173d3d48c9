"""`fsm replay`. It imports none of users' code."""

import os
import sys
from pathlib import Path
from typing import Any

import click

import fsm
from fsm import Replay
from fsm.ports.read import View, as_json as as_data

from .._stores import open_store
from .exits import Exit
from .exports import import_run, read_export
from .filters import filter_options, passing
from .options import existing_store, json_option, store_option
from .output import print_json, say, say_table
from .status import show_stages
from .survey import survey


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
    result = _replay_one(source, location, policy)
    (_print_replay_json if as_json else _show_replay)(result, at, steps)
    sys.exit(Exit.FINDING if result.diverged else Exit.FINE)


def _replay_one(source: str, location: str, policy: dict[str, Any] | None) -> Replay:
    # Not `Path.exists`, which raises if an id is too long to be a file's name.
    is_file = os.path.exists(source) and not Path(source).is_dir()  # noqa: PTH110
    if is_file or source == "-" or source.endswith(".jsonl"):
        with open_store("memory:") as store:
            import_run(store, recording := read_export(source))
            return fsm.replay(store, recording.summary.run_id, policy=policy)
    with existing_store(location) as store:
        return fsm.replay(store, source, policy=policy)


def _replay_store(
    location: str, filters: dict[str, Any], policy: dict[str, Any] | None, as_json: bool
) -> Exit:
    with existing_store(location) as store:
        found = survey(store, policy, passing(store, filters))
    if as_json:
        print_json(found)
    else:
        say(str(found))
    return Exit.ERROR if found.damaged else Exit.FINDING if found.changed else Exit.FINE


def _print_replay_json(result: Replay, at: int | None, steps: bool) -> None:
    document = as_data(result) | {"diverged": result.diverged, "ending": result.ending}
    if at is not None:
        document["state"] = result.state_at(at)
    if steps:
        document["steps"] = list(result.steps())
    print_json(document)


def _show_replay(result: Replay, at: int | None, steps: bool) -> None:
    if at is not None:
        run = View.of(result.state_at(at))
        say(f"After event {at} of {result.events}, run {run.run_id} was {run.status}.")
        show_stages(run)
        say(f"\n{run.escalation}\n" if run.escalation else "")
    if steps:
        say_table([row for moment in result.steps() for row in _step_rows(moment)])
        say()
    say(str(result), colour="yellow" if result.diverged else "green")


def _step_rows(moment: Any) -> list[list[str]]:
    fired = [[str(t.address), f"{t.source} -> {t.target}", t.rule] for t in moment.transitions]
    first, *more = fired or [["", "", ""]]
    by = next((f" by {t.by}" for t in moment.transitions if t.by), "")
    return [[str(moment.event), moment.input + by, *first], *(["", "", *row] for row in more)]
