"""Runs whose items took turns in one worktree.

To record them, run this file with release b23ff89, in a new folder with no personal name.
"""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import fsm
from fsm.adapters import Workspace, open_store

RECORDED = Path(__file__).parents[2] / "specs/stores/format-2/workspace.tar.gz"
RUNS = "stopped", "accepted", "conflicting", "killed", "nested"


def work(attempt):
    folder, name = Workspace().folder(attempt), f"{attempt.item}{attempt.task or ''}"
    (folder / f"{name}-try{attempt.number}").touch()
    if attempt.run_id == "conflicting":
        (folder / "a").write_text(name)
    if attempt.run_id in ("killed", "nested") and name in ("y1", "yq") and attempt.number == 1:
        os._exit(0)
    return name


def check(attempt):
    return attempt.run_id in ("killed", "nested") or (attempt.item, attempt.number) != ("x", 1)


def flow(run_id):
    policy = fsm.Policy(max_parallel=1, wait=0)
    team = fsm.Workflow("in", [fsm.Stage("t", tasks=[fsm.Task(n, work) for n in "pq"])], policy)
    attempts = 2 if run_id == "killed" else 1
    own = {"run": team} if run_id == "nested" else {"run": work, "max_attempts": attempts}
    stage = fsm.Stage("s", each=lambda a: ["x", "y"], verify=check, **own)
    return Workspace().around(fsm.Workflow("w", [stage, fsm.Stage("last", lambda a: 1)], policy))


if __name__ == "__main__" and sys.argv[1:]:
    with open_store("runs.db") as store:
        fsm.run(flow(run_id := sys.argv[1]), store, run_id=run_id)
        if run_id in ("accepted", "conflicting"):
            fsm.resolve(store, run_id, "accept", item=0)
elif __name__ == "__main__":
    start = "git init -q -b main --template= && echo 0 > a && git add a && git commit -qm Begin"
    subprocess.run(start, shell=True, check=True)
    for run_id in RUNS:
        subprocess.run([sys.executable, "-P", __file__, run_id], check=True)
    with tarfile.open(RECORDED, "w:gz") as archive:
        archive.add(".")
