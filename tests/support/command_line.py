"""Calls the `fsm` command, in this process or as a real one, in the current folder."""

import json
import os
import select
import shlex
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

from click.testing import CliRunner

from fsm.adapters._cli import main

PATIENCE = 60  # seconds; only a failing test waits this long
FSM = [sys.executable, "-m", "fsm.adapters._cli"]


def write_workflow(*stages, file="flow.json", **policy):
    flow = {"name": "flow", "policy": {"wait": 0, **policy}, "stages": stages}
    Path(file).write_text(json.dumps(flow))
    return file


def invoke(*words, code=0, stdin=None):
    result = CliRunner().invoke(main, words, input=stdin, catch_exceptions=False, prog_name="fsm")
    assert code in (None, result.exit_code), result.output
    return result


def invoke_json(*words, code=0):
    return json.loads(invoke(*words, "--json", code=code).stdout)


def offered(text):
    """The commands in a message, by their answer, or else by their subcommand."""
    lines = [line.strip() for line in text.splitlines() if line.strip().startswith("fsm ")]
    answers = {"retry", "approve", "deny", "accept", "skip", "abort"}
    words = {line: shlex.split(line) for line in lines}
    return {next(iter(answers & set(words[line])), words[line][1]): line for line in lines}


def paste(line, code=0):
    return invoke(*shlex.split(line)[1:], code=code)


@contextmanager
def started(*words, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*FSM, *words], text=True, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(process, code):
    stdout, stderr = process.communicate(timeout=PATIENCE)
    assert process.returncode == code, f"{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, code, stdout, stderr)


def execute(*words, code=0, **options):
    with started(*words, **options) as process:
        return finished(process, code)


def lines_in(file):
    return Path(file).read_text().splitlines()


class Turnstile:
    """A FIFO at which a workflow's command stands until the test lets it go."""

    command = "cat turnstile"

    def __init__(self):
        self.path = Path("turnstile").absolute()
        os.mkfifo(self.path)

    @contextmanager
    def reached(self):
        """Entered once a command stands here. Leaving lets it go."""
        opened = Future()

        def open_it():
            opened.set_result(os.open(self.path, os.O_WRONLY))

        threading.Thread(target=open_it, daemon=True).start()
        self._writer = opened.result(PATIENCE)
        # The next command gets a FIFO of its own, even if this one outlives a killed driver.
        self.path.unlink()
        os.mkfifo(self.path)
        try:
            yield
        finally:
            os.close(self._writer)

    def deserted(self):
        """Whether the command that stood here has died: a FIFO with no reader polls as an error."""
        poll = select.poll()
        poll.register(self._writer, select.POLLERR)
        return bool(poll.poll(PATIENCE * 1000))
