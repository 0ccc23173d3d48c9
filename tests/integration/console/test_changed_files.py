"""The files that a run has changed are all named, however large some are."""

import json
from pathlib import Path

import fsm
from fsm.adapters import load_workflow
from fsm.adapters._workspace import changes
from fsm.ports.read import view
from support.repositories import NO_CONFIGURATION, git, repository

WORK = """
seq 100000 > big.lock; mv moved 'new\tname'; rm kind; ln -s a kind; printf '\\0' > image
echo 'diff --git a b' >> a; echo last > z
"""


def test_every_file_is_named_and_only_the_largest_is_cut(memory, tmp_path, monkeypatch):
    for name, value in NO_CONFIGURATION.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(repository(tmp_path / "p", {"a": "0\n", "moved": "text\n", "kind": "k\n"}))
    stage = {"name": "s", "run": WORK, "approval": "after"}
    Path("f.json").write_text(json.dumps({"name": "f", "workspace": "git", "stages": [stage]}))
    fsm.run(load_workflow("f.json"), memory, run_id="r")
    monkeypatch.setattr(changes, "MAX_DIFF", 3000)

    files = changes.changed_files(view(memory, "r"))

    assert [(*file[:4], bool(file.cut)) for file in files] == [
        ("a", "", 1, 0, False),
        ("big.lock", "", 100_000, 0, True),
        ("image", "", None, None, False),
        ("kind", "", 1, 1, False),
        ("new\tname", "moved", 0, 0, False),
        ("z", "", 1, 0, False),
    ]
    assert files[-1].patch.endswith("+last\n")
    assert 2900 < sum(len(file.patch) for file in files) <= 3000
    git("worktree", "remove", ".fsm/worktrees/r")
    git("branch", "-D", "fsm/r")
    assert changes.changed_files(view(memory, "r")) is None
