"""Whatever the work does with Git, the branch has the files that the gates saw."""

import os
import subprocess
from pathlib import Path

import pytest

from support.repositories import files_on, git, repository

AS_A = "git -c user.name=A -c user.email=a@example.com -c protocol.file.allow=always"


def commit_all():
    git("add", "--all")
    git("commit", "-m", "More")


def test_a_sparse_checkout_hides_nothing(run):
    for folder in "in", "out":
        Path(folder).mkdir()
        Path(folder, "f").write_text("old")
    commit_all()
    git("sparse-checkout", "set", "in")

    run({"run": "echo fixed > out/f; mkdir new; touch new/f", "verify": "test -f in/f"})

    assert files_on("fsm/r") == {"a": "0", "in/f": "old", "out/f": "fixed", "new/f": ""}
    assert not Path("out").exists()


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_a_file_that_the_work_hides_from_git_is_committed(run, flag):
    run({"run": f"git update-index {flag} a; echo fixed > a"})

    assert files_on("fsm/r") == {"a": "fixed"}


@pytest.mark.parametrize("then", ["true", f"git add .; {AS_A} commit -qm Inner"])
def test_a_repository_that_the_work_makes_is_kept_as_files(run, then):
    work = f"git init -q app; cd app; echo $FSM_ATTEMPT > f$FSM_ATTEMPT; {then}; git init -q lib"
    run({"run": f"{work}; touch lib/g", "verify": "test -f app/f2"})

    assert files_on("fsm/r") == {"a": "0", "app/f2": "2", "app/lib/g": ""}


@pytest.mark.parametrize("how", ["--hard", "--soft"])
def test_work_that_resets_past_a_finished_stage_does_not_lose_it(run, how):
    run({"run": "touch one"}, {"run": f"git reset -q {how} HEAD^; touch two"})

    assert set(files_on("fsm/r")) == {"a", "one", "two"}
    assert set(files_on("fsm/r^")) == {"a", "one"}


def test_if_it_then_writes_over_that_stage_it_fails(run):
    work = "test $FSM_ATTEMPT = 2 || git reset -q --hard HEAD^; echo two >> a"
    state = run({"run": "echo one >> a"}, {"run": work})

    assert (state.stages["s2"].attempts, files_on("fsm/r")) == (2, {"a": "0\none\ntwo"})


@pytest.fixture
def submodule(tmp_path):
    library = repository(tmp_path / "library", {"f": "old\n"})
    git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "sub")
    commit_all()
    return git("rev-parse", "HEAD:sub")


@pytest.mark.parametrize("then", [f"{AS_A} -C sub commit -qam Rejected", "true"])
def test_a_change_in_a_submodule_that_is_rejected_or_uncommitted_is_gone(run, submodule, then):
    first = f"{AS_A} submodule -q update --init; echo new > sub/f; {then}"
    work = f"test $FSM_ATTEMPT = 2 && touch done || {{ {first}; }}; cat sub/f"
    check = "test -f done" if "commit" in then else "true"

    assert run({"run": work, "verify": check}).outputs["s1"] == "old\n"
    assert git("rev-parse", "fsm/r:sub") == submodule


def test_a_reftable_repository_works(run, tmp_path, monkeypatch):
    newer = Path(__file__).parents[3] / ".venv-git/bin"
    monkeypatch.setenv("PATH", f"{newer}{os.pathsep}{os.environ['PATH']}")
    if subprocess.run(["git", "init", "-q", "--ref-format=reftable", tmp_path / "new"]).returncode:
        pytest.skip("it needs Git 2.45")
    monkeypatch.chdir(tmp_path / "new")
    git("commit", "--allow-empty", "-m", "Begin")

    assert run({"each": "inputs.items", "run": "touch $FSM_ITEM"}).status == "done"
    assert set(files_on("fsm/r")) == {"x", "y"}
