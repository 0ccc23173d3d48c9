"""`fsm hook`."""

import os
import sys
from pathlib import Path

import click

from .._hooks.guard import reply_to
from .._hooks.protocol import document, read_event
from .options import file_argument, store_option
from .output import print_json, reserve_stdout


@click.command()
@file_argument
@store_option
def hook(file: Path, location: str) -> None:
    """Answer one hook event of Claude Code or Codex, from stdin, by the workflow in FILE.

    The session does the stages that have no `run`. `fsm init --hooks` sets this up.
    """
    event = read_event(sys.stdin.buffer.read())
    if event is None or os.environ.get("FSM_RUN"):  # an agent that a run has started is its own
        return
    reserve_stdout()  # the workflow's modules may print
    if said := document(event, reply_to(event, file, location)):
        print_json(said)
