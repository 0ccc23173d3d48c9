"""`fsm classify` and `fsm audit`. Neither needs a run."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import click

import fsm
from fsm import Recipe

from .._text import counted
from .exits import Exit
from .options import ignored_store_option, json_option
from .output import Line, aligned, reply


@click.command()
@click.argument("text")
@ignored_store_option
@json_option
def classify(text: str) -> None:
    """Say what kind of failure the error message TEXT is, and which rule decided.

    If TEXT is -, the message is read from stdin.
    """
    if text == "-":
        data = sys.stdin.buffer.read()
        text = data.decode(json.detect_encoding(data), errors="replace")
    failure = fsm.classify(text)
    rows = [["kind", failure.kind], ["rule", failure.rule]]
    if failure.retry_after is not None:
        rows.append(["retry after", f"{failure.retry_after:g}s"])
    default = fsm.Policy(recipes={failure.kind: {}}).recipes[failure.kind]  # with no change
    reply(failure, aligned([*rows, ["by default", _describe_recipe(default)]]))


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
def audit(transcript: Path, repeats: int, window: int) -> None:
    """Show where the watchdog would have stopped the run that another framework recorded.

    It reads one run as JSON or JSON Lines, of up to 256 MiB: messages of OpenAI, Anthropic, Gemini,
    OpenTelemetry GenAI, Pydantic AI or LangChain; OpenTelemetry GenAI spans with their content; or
    a log of Claude Code, Codex, Gemini CLI, OpenHands, SWE-agent or mini-swe-agent. A file with
    calls that cannot be read is refused.

    It has to guess which results are errors, and stays silent when in doubt. It never reports
    polling, drift or blocked approvals.

    Each agent's calls are counted from 1. The exit code is 7 if there is a finding.
    """
    from .._transcripts.auditing import audit as audit_file

    result = audit_file(transcript, repeats=repeats, window=window)
    calls = counted(result.calls, "tool call")
    if result.sub_agents:
        calls += f", with those of {counted(result.sub_agents, 'sub-agent')}"
    head = f"{transcript} ({result.format}): {calls}, {counted(len(result.findings), 'finding')}."
    reply(result, [head, *(line for found in result.findings for line in _finding(**found))])
    sys.exit(Exit.FINDING if result.findings else Exit.FINE)


def _finding(
    kind: str, call: int, tool: str, reason: str, calls_after: int, agent: str = ""
) -> Iterator[Line]:
    whose, who = (f"sub-agent {agent}, ", "sub-agent") if agent else ("", "run")
    yield f"\n{whose}call {call}, {tool}: {kind}", "red"
    yield f"  {reason}\n  The {who} made {counted(calls_after, 'call')} after this."
