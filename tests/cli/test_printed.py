"""`fsm output`, and the lines that `fsm run` shows."""

import os
import pty
import signal
from contextlib import ExitStack, suppress

import pytest

from support.command_line import (
    Turnstile,
    finished,
    invoke,
    invoke_json,
    paste,
    started,
    write_workflow,
)


def test_what_each_attempt_printed():
    stage = {"name": "build", "run": "echo try $FSM_ATTEMPT", "verify": "echo no >&2; false"}
    ran = invoke("run", write_workflow(stage, max_attempts=2), "--id", "r", code=4)
    assert "[build] | try 2\n[build] | no\n" in ran.stderr
    line = ran.stdout.partition("To see what it printed: ")[2].splitlines()[0]
    assert paste(line).stdout.split("\n\n")[-2:] == [
        "[build] attempt 2: echo try $FSM_ATTEMPT\ntry 2",
        "[build] attempt 2, check: echo no >&2; false\nno\n",
    ]
    assert [piece["stream"] for piece in invoke_json("output", "r")] == ["stdout", "stderr"] * 2
    assert "its stages are build" in invoke("output", "r", "bild", code=2).stderr


def test_escapes_stay_text():
    stage = {"name": "a", "run": r"printf '\033]0;title\007\033[2J\n' >&2"}
    ran = invoke("run", write_workflow(stage), "--id", "r")
    for text in ran.stderr, invoke("output", "r").stdout:
        assert r"\x1b]0;title\x07\x1b[2J" in text and "\x1b" not in text


def test_a_silent_run_and_a_large_batch():
    stages = {"name": "a", "run": "true"}, {"name": "b", "each": "seq 21", "run": "echo item"}
    assert "| item" not in invoke("run", write_workflow(*stages), "--id", "r").stderr
    assert invoke("output", "r", "a").stderr == "Nothing was printed.\n"
    assert len(invoke_json("output", "r", "b")) == 22


@pytest.mark.slow
@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_following_shows_lines_while_the_command_runs_and_ends_with_the_driver(ending):
    turnstile = Turnstile()
    file = write_workflow({"name": "a", "run": f"echo first; {turnstile.command}; echo last"})
    with started("run", file, "--id", "r") as driver, ExitStack() as held:
        held.enter_context(turnstile.reached())
        with started("output", "r", "-f") as follower:
            assert follower.stdout.readline().startswith("[a] attempt 1")
            assert follower.stdout.readline() == "first\n"
            if ending:
                driver.send_signal(ending)
            else:
                held.close()
            assert finished(follower, 0).stdout == ("" if ending else "last\n")


@pytest.mark.slow
def test_a_terminal_shows_the_latest_lines_as_text():
    turnstile = Turnstile()
    prints = r"seq 5000; printf '\033[2J[bold]\nAPI_KEY=abc123def456\n'"
    file = write_workflow({"name": "a", "run": f"{prints}; {turnstile.command}"})
    ours, theirs = pty.openpty()
    terminal = {"stderr": theirs, "env": os.environ | {"TERM": "xterm"}}
    with started("run", file, **terminal) as driver, os.fdopen(ours, "rb", 0) as screen:
        os.close(theirs)
        seen = b""
        with turnstile.reached():
            while b"| API_KEY=[redacted]" not in seen:
                seen += screen.read(4096)
        with suppress(OSError):  # how Linux ends a terminal
            screen.readall()
        finished(driver, 0)
    assert b"| 5000" in seen and b"[bold]" in seen
    assert b"abc123" not in seen and b"\x1b[2J" not in seen
