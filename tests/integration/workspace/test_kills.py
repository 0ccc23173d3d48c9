"""A driver that is killed at any call of `git` leaves a workspace that the run can go on in."""

import os
import shutil
import signal

import pytest

from support.command_line import execute, invoke
from support.repositories import checkout_state, files_on, git

# Kills the driver at one call, and then still does that call, as a real git would.
GIT = """#!/bin/sh
echo >> "$CALLS"
test $(wc -l < "$CALLS") = "$KILL_AT" && kill -9 $PPID
exec {git} "$@"
"""
STAGES = [
    {"name": "first", "run": "echo 1 > a"},
    {
        "name": "second",
        "run": "touch $FSM_APPROACH; rm -f a",
        "verify": "touch litter; test -f B",
        "max_attempts": 4,
    },
]


# The run has about 90 calls, and each try takes a second.
@pytest.mark.parametrize(
    "call", [12, 50, *(pytest.param(call, marks=pytest.mark.slow) for call in range(3, 85, 7))]
)
def test_a_kill_at_a_call_of_git(tmp_path, call, write):
    (tmp_path / "bin").mkdir(parents=True)
    (tmp_path / "bin/git").write_text(GIT.format(git=shutil.which("git")))
    (tmp_path / "bin/git").chmod(0o755)
    write(*STAGES)
    before = checkout_state()
    killing = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "CALLS": f"{tmp_path}/calls"}
    environment = os.environ | killing | {"KILL_AT": str(call)}
    execute("run", "flow.json", "--id", "r", env=environment, code=-signal.SIGKILL)

    (branch,) = (line for line in invoke("resume", "r").stdout.splitlines() if "Branch:" in line)
    branch = branch.removeprefix("Branch: ")
    assert files_on(branch) == {"B": ""}
    assert files_on(f"{branch}^") == {"a": "1"}
    assert git("rev-parse", f"{branch}^^") == git("rev-parse", "main")
    assert checkout_state() == before


def test_work_that_was_killed_finds_its_files_again(write):
    dying = 'touch begun "$(git rev-parse --git-dir)/index.lock"; kill -9 $PPID'
    stage = {"name": "s", "run": f"test -f begun || {{ {dying}; }}; git status --porcelain"}
    write(stage)
    execute("run", "flow.json", "--id", "r", code=-signal.SIGKILL)

    assert "?? begun" in invoke("resume", "r").stdout
    assert set(files_on("fsm/r")) == {"a", "begun"}
