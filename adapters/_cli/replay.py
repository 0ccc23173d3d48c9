"""`fsm replay`. It imports none of users' code."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

import fsm
from fsm import Replay, RunState
from fsm.ports.read import View, as_json

from .._stores import open_store
from .exits import Exit
from .exports import import_run, read_export
from .filters import filter_options
from .options import existing_store, json_option, store_option
from .output import Line, aligned, reply
from .status import stage_table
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
        with existing_store(location) as store:
            found = survey(store, policy, **filters)
        reply(found, str(found))
        sys.exit(Exit.ERROR if found.damaged else Exit.FINDING if found.changed else Exit.FINE)
    result = _replay_one(source, location, policy)
    asked: dict[str, Any] = {} if at is None else {"state": result.state_at(at)}
    asked |= {"steps": list(result.steps())} if steps else {}
    verdict = {
        "diverged": result.diverged,
        "ending": result.ending,
        "cost_saved": result.cost_saved,
    }
    reply(as_json(result) | verdict | asked, _lines(result, **asked))
    sys.exit(Exit.FINDING if result.diverged else Exit.FINE)


def _replay_one(source: str, location: str, policy: dict[str, Any] | None) -> Replay:
    # Not `Path.exists`, which raises if an id is too long to be a file's name.
    is_file = os.path.exists(source) and not Path(source).is_dir()  # noqa: PTH110
    if is_file or source == "-" or source.endswith(".jsonl"):
        with open_store("memory:") as store:
            import_run(store, exported := read_export(source))
            return fsm.replay(store, exported.run_id, policy=policy)
    with existing_store(location) as store:
        return fsm.replay(store, source, policy=policy)


def _lines(
    result: Replay, state: RunState | None = None, steps: Sequence[Any] = ()
) -> Iterator[Line]:
    if state:
        run = View.of(state)
        yield f"After event {run.version} of {result.events}, run {run.run_id} was {run.status}."
        yield from stage_table(run)
        yield f"\n{run.escalation}\n" if run.escalation else ""
    if steps:
        yield from aligned([row for moment in steps for row in _step_rows(moment)])
        yield ""
    yield str(result), "yellow" if result.diverged else "green"


def _step_rows(moment: Any) -> list[list[str]]:
    fired = [[str(t.address), f"{t.source} -> {t.target}", t.rule] for t in moment.transitions]
    first, *more = fired or [["", "", ""]]
    by = next((f" by {t.by}" for t in moment.transitions if t.by), "")
    return [[str(moment.event), moment.input + by, *first], *(["", "", *row] for row in more)]
