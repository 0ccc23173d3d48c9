"""The files that a run has changed are all named, however large some are."""

import json
import re
from pathlib import Path

import pytest

import fsm
from fsm.adapters import load_workflow
from fsm.adapters._workspace import changes
from fsm.ports.read import view
from support.console import client_for, words
from support.repositories import NO_CONFIGURATION, git, repository

WORK = """
seq 100000 > big.lock; mv moved 'new\tname'; rm kind; ln -s a kind; printf '\\0' > image
echo 'diff --git a b' >> a; echo last > z
"""


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    for name, value in NO_CONFIGURATION.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(repository(tmp_path / "p", {"a": "0\n", "moved": "text\n", "kind": "k\n"}))


def run(store, **stage):
    stages = [{"name": "s"} | stage]
    Path("f.json").write_text(json.dumps({"name": "f", "workspace": "git", "stages": stages}))
    fsm.run(load_workflow("f.json"), store, run_id="r")


def test_every_file_is_named_and_only_the_largest_is_cut(memory, monkeypatch):
    run(memory, run=WORK, approval="after")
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


def test_a_conflict_is_told_beside_approve(memory, address):
    run(memory, run="echo theirs > a", approval="after")
    Path("a").write_text("mine\n")
    git("commit", "-qam", "Mine")

    with client_for(address) as client:
        for page in "answer?id=r", "changes?id=r":
            assert "by 1 commit, and would conflict in a" in words(client.get(page))


def test_each_stopped_task_shows_its_own_files(memory, address):
    work = {"verify": ["false"], "max_attempts": 1}
    run(memory, tasks=[{"name": name, "run": f"touch by-{name}"} | work for name in "tu"])

    with client_for(address) as client:
        pages = "answer?id=r", "answer?id=r&part=u", "diff?id=r&at=s/u"
        shown = [set(re.findall(r"by-\w", words(client.get(page)))) for page in pages]
    assert shown == [{"by-t"}, {"by-u"}, {"by-u"}]


def test_work_that_has_stopped_half_way_is_not_said_to_be_in_main(memory, address):
    run(memory, run="echo half > a; exit 1")

    with client_for(address) as client:
        page = words(client.get("answer?id=r"))
    assert "1 file changed" in page and "It is in" not in page
