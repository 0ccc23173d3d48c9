"""`fsm classify` and `fsm audit`. Neither needs a run."""

import json
import sys
from pathlib import Path

import click

import fsm
from fsm import Recipe

from .._text import counted
from .exits import Exit
from .options import ignored_store_option, json_option
from .output import print_json, say, say_table


@click.command()
@click.argument("text")
@ignored_store_option
@json_option
def classify(text: str, as_json: bool) -> None:
    """Say what kind of failure the error message TEXT is, and which rule decided.

    If TEXT is -, the message is read from stdin.
    """
    if text == "-":
        data = sys.stdin.buffer.read()
        text = data.decode(json.detect_encoding(data), errors="replace")
    failure = fsm.classify(text)
    if as_json:
        print_json(failure)
        return
    rows = [["kind", failure.kind], ["rule", failure.rule]]
    if failure.retry_after is not None:
        rows.append(["retry after", f"{failure.retry_after:g}s"])
    default = fsm.Policy(recipes={failure.kind: {}}).recipes[failure.kind]  # with no change
    say_table([*rows, ["by default", _describe_recipe(default)]])


def _describe_recipe(recipe: Recipe) -> str:
    if recipe.retries == 0:
        return f"never retried: escalated as {recipe.signal}"
    limit = "while attempts remain" if recipe.retries is None else counted(recipe.retries, "time")
    approach = "next" if recipe.next_approach else "same"
    return f"retried {limit}, on the {approach} approach{', after a wait' if recipe.waits else ''}"


@click.command()
@click.argument("transcript", type=click.Path(path_type=Path))
@click.option("--repeats", default=3, metavar="N", help="Equal calls that make a loop (default 3).")
@click.option("--window", default=10, metavar="N", help="Calls that they fall within (default 10).")
@ignored_store_option
@json_option
def audit(transcript: Path, repeats: int, window: int, as_json: bool) -> None:
    """Show where the watchdog would have stopped the run that another framework recorded.

    Each agent's calls are counted from 1. The exit code is 7 if there is a finding.
    """
    from .._transcripts.auditing import audit as audit_file

    result = audit_file(transcript, repeats=repeats, window=window)
    if as_json:
        print_json(result)
    else:
        calls = counted(result.calls, "tool call")
        if result.sub_agents:
            calls += f", with those of {counted(result.sub_agents, 'sub-agent')}"
        say(f"{transcript} ({result.format}): {calls}, {counted(len(result.findings), 'finding')}.")
        for found in result.findings:
            agent = found.get("agent")
            whose, who = (f"sub-agent {agent}, ", "sub-agent") if agent else ("", "run")
            say(f"\n{whose}call {found['call']}, {found['tool']}: {found['kind']}", colour="red")
            say(f"  {found['reason']}")
            say(f"  The {who} made {counted(found['calls_after'], 'call')} after this.")
    sys.exit(Exit.FINDING if result.findings else Exit.FINE)
