"""A driver that is killed at any call of `git` leaves a workspace that the run can go on in."""

import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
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


@pytest.fixture
def killing_at(tmp_path):
    """The environment for a driver that is to die at this call."""
    (tmp_path / "bin").mkdir(parents=True)
    (tmp_path / "bin/git").write_text(GIT.format(git=shutil.which("git")))
    (tmp_path / "bin/git").chmod(0o755)

    def environment(call):
        (tmp_path / "calls").write_text("")
        killing = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "CALLS": f"{tmp_path}/calls"}
        return os.environ | killing | {"KILL_AT": str(call)}

    return environment


# The run has about 90 calls, and each try takes a second.
@pytest.mark.parametrize(
    "call", [12, 50, *(pytest.param(call, marks=pytest.mark.slow) for call in range(3, 85, 7))]
)
def test_a_kill_at_a_call_of_git(killing_at, call, write):
    write(*STAGES)
    before = checkout_state()
    execute("run", "flow.json", "--id", "r", env=killing_at(call), code=-signal.SIGKILL)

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


BACKLOG = """
import sys, fsm, subprocess
from fsm.adapters import Workspace, open_store

workspace = Workspace(land="main")

def sh(command):
    return lambda a: not subprocess.run(command, shell=True, cwd=workspace.folder(a)).returncode

def story(name, **more):
    work = sh(f"echo {name} >> a; grep -v '^[<=>]' a | sort -u -o a; touch {name}")
    checks = sh("! grep -q '^[<=>]' a")
    return fsm.Task(name, work, verify=checks, max_attempts=99, **more)

team = fsm.Stage("s", tasks=[story("p"), story("q"), story("r", needs="p")], approval="after")
flow = workspace.around(fsm.Workflow("w", [team], fsm.Policy(wait=0)))
with open_store(sys.argv[1]) as store:
    print(fsm.run(flow, store, run_id="r").status)
"""


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("KILL_SEEDS", 1))))
def test_kills_all_through_a_backlog_lose_nothing_and_land_it_once(killing_at, tmp_path, seed):
    """The stories conflict with each other, and then with a commit of the user's."""
    store, draw, kills = str(tmp_path / "runs.db"), random.Random(seed), 0
    Path("mine").write_text("not committed")
    for _ in range(100):
        command = [sys.executable, "-c", BACKLOG, store]
        environment = killing_at(draw.randrange(1, 150 if kills % 3 == 2 else 50))
        ended = subprocess.run(command, env=environment, capture_output=True, text=True)
        kills += ended.returncode == -signal.SIGKILL
        assert ended.returncode in (0, -signal.SIGKILL), ended.stderr
        if ended.stdout == "done\n":
            break
        if ended.stdout:
            with open_store(store) as opened:
                stop = fsm.load(opened, "r").escalation
                assert stop.signal == "APPROVAL_REQUIRED" or "process died" in stop.reason
                if stop.signal == "APPROVAL_REQUIRED" and "user" not in Path("a").read_text():
                    Path("a").write_text("0\nuser\n")
                    git("commit", "-am", "Meanwhile")
                fsm.resolve(opened, "r", "approve" if "approve" in stop.choices else "retry")

    assert kills > 2  # how many depends on how the stories interleave
    assert files_on("main") == {"a": "0\np\nq\nr\nuser", "p": "", "q": "", "r": ""}
    assert len(git("reflog", "main").splitlines()) == 3  # the start, the user's commit, and ours
    assert not any("<<<" in files_on(commit)["a"] for commit in git("rev-list", "main").split())
    assert git("status", "--porcelain") == "?? mine"
