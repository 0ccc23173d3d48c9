"""Repositories as users have them, and what can happen to a worktree."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fsm
from fsm.adapters import Workspace, load_workflow, open_store
from support.repositories import checkout_state, files_on, git

TREE = Path(".fsm/worktrees/r")
TWO_STAGES = {"run": "touch one"}, {"run": "ls; touch two", "approval": "before"}


def test_no_repository_and_no_commit_are_told_and_the_run_goes_on_once_mended(run, memory):
    shutil.rmtree(".git")
    assert "my project is not in one: run git init" in run({"run": "touch b"}).escalation.reason

    git("init", "-q")
    fsm.resolve(memory, "r", "retry")
    assert "has none yet: commit your files" in run().escalation.reason

    git("add", "a")
    git("commit", "-m", "Begin")
    fsm.resolve(memory, "r", "retry")
    assert run().status == "done"
    assert not Path("b").exists()


def test_a_missing_git_is_told(run, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")

    assert "git, which is not on the PATH" in run({"run": "true"}).escalation.reason


def test_another_failure_of_git_is_quoted(run):
    Path(".git/config").write_text("[broken")

    assert "bad config line" in run({"run": "true"}).escalation.reason


def test_a_branch_named_fsm_is_told(run):
    git("branch", "fsm")

    assert "the branch 'fsm' leaves no room" in run({"run": "true"}).escalation.reason


def test_uncommitted_changes_are_named_but_not_the_workflow_or_other_worktrees(run, caplog):
    run({"run": "true"})
    run(run_id="second")
    assert caplog.text == ""

    for name in "abcdefg":
        Path(name).write_text("mine")
    run(run_id="third")
    assert "without your uncommitted changes to a, b, c, d, e, and 2 more" in caplog.text


def test_any_run_id_gets_a_branch_and_a_folder_of_its_own(run):
    ids = ["a", "a/b", "a b", "../up", "-x", "x.lock", "é" * 200, "@{1}", "HEAD"]
    for run_id in ids:
        assert run({"run": 'printf %s "$FSM_RUN" > id'}, run_id=run_id).status == "done"

    branches = git("for-each-ref", "--format=%(refname)", "refs/heads/fsm").split()
    assert sorted(files_on(branch)["id"] for branch in branches) == sorted(ids)
    assert len(list(TREE.parent.glob("*/id"))) == len(ids)


def test_runs_at_once_do_not_meet_even_with_one_id_in_two_stores():
    workspace, together = Workspace(), threading.Barrier(3, timeout=60)

    def work(attempt):
        (workspace.folder(attempt) / attempt.context).touch()
        together.wait()

    def drive(name):
        flow = workspace.around(fsm.Workflow("flow", [fsm.Stage("work", work)]))
        with open_store("memory:") as store:
            fsm.run(flow, store, run_id="r", inputs={"name": name}, context=name)
            return workspace.branch(store, "r")

    with ThreadPoolExecutor(3) as pool:
        branches = list(pool.map(drive, "xyz"))

    assert sorted(branches) == ["fsm/r", "fsm/r-2", "fsm/r-3"]
    assert [set(files_on(branch)) for branch in branches] == [{"a", name} for name in "xyz"]


def test_a_workflow_in_an_uncommitted_subfolder_works_in_that_folder(write, memory, checkout):
    file = write({"run": 'touch here ../above; printf %s "$FSM_CHECKOUT"'}, file="ops/flow.json")

    assert fsm.run(load_workflow(file), memory, run_id="r").outputs["s1"] == str(checkout)
    assert set(files_on("fsm/r")) == {"a", "above", "ops/here"}


def test_a_checkout_that_is_itself_a_worktree_is_started_from(run, checkout, monkeypatch):
    git("worktree", "add", "-q", "../linked")
    monkeypatch.chdir("../linked")
    git("commit", "--allow-empty", "-m", "Only here")
    run({"run": "touch b"})

    assert git("rev-parse", "fsm/r^") == git("rev-parse", "linked")


def test_commits_need_no_identity_and_take_the_users_if_there_is_one(run):
    git("config", "user.useConfigOnly", "true")
    run({"run": "touch b"})
    git("config", "user.name", "Grace")
    git("config", "user.email", "grace@example.com")
    run(run_id="named")

    assert [git("log", "-1", "--format=%an", f"fsm/{id}") for id in ("r", "named")] == [
        "fsm",
        "Grace",
    ]


def test_hooks_and_signing_are_left_out(run, tmp_path):
    for name in "pre-commit", "post-checkout", "reference-transaction", "post-index-change":
        Path(".git/hooks", name).write_text('#!/bin/sh\ntouch "$OUTSIDE/hooked"; exit 1\n')
        Path(".git/hooks", name).chmod(0o755)
    git("config", "commit.gpgSign", "true")
    git("config", "gpg.program", "false")

    assert run({"run": "touch b"}).status == "done"
    assert not (tmp_path / "hooked").exists()


def test_git_variables_of_a_hook_do_not_lead_to_the_checkout(run, write, checkout, monkeypatch):
    write({"run": "touch b; git add b"})
    before = checkout_state()
    monkeypatch.setenv("GIT_DIR", str(checkout / ".git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(checkout))
    monkeypatch.setenv("GIT_INDEX_FILE", str(checkout / ".git/index"))
    run()

    assert set(files_on("fsm/r")) == {"a", "b"}
    assert checkout_state() == before


def test_work_that_deletes_the_worktrees_git_file_does_not_reach_the_checkout(run, write):
    write({"run": "rm .git; touch b; ! git add -A .."}, {"run": "git ls-files"})
    before = checkout_state()

    assert run().outputs["s2"] == "a\nb\n"
    assert checkout_state() == before


def test_work_whose_worktree_is_deleted_under_it_is_done_again(run):
    run({"run": "touch one"}, {"run": 'touch two; test $FSM_ATTEMPT = 2 || rm -rf "$PWD"'})

    assert set(files_on("fsm/r")) == {"a", "one", "two"}


def leave_locks():
    for name in "worktrees/r/index", "worktrees/r/HEAD", "refs/heads/fsm/r":
        Path(f".git/{name}.lock").touch()


def remove_worktree_and_branch():
    git("worktree", "remove", TREE)
    git("branch", "-D", "fsm/r")


MISHAPS = {
    "stale locks": leave_locks,
    "folder deleted": lambda: shutil.rmtree(".fsm"),
    "git's folder deleted": lambda: shutil.rmtree(".git/worktrees"),
    "checkout cut short": lambda: [
        Path(p).unlink() for p in (".git/worktrees/r/index", TREE / "a")
    ],
    "branch deleted": lambda: git("update-ref", "-d", "refs/heads/fsm/r"),
    "worktree and branch deleted": remove_worktree_and_branch,
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_the_run_goes_on_after(mishap, run, memory):
    run(*TWO_STAGES)
    MISHAPS[mishap]()
    fsm.resolve(memory, "r", "approve")

    assert run().outputs["s2"] == "a\none\n"
    assert set(files_on("fsm/r")) == {"a", "one", "two"}


@pytest.mark.parametrize("how", [shutil.move, shutil.copytree])
def test_the_run_goes_on_in_a_moved_or_copied_repository(how, run, memory, checkout, monkeypatch):
    run(*TWO_STAGES)
    monkeypatch.chdir(how(checkout, checkout.with_name("elsewhere")))
    fsm.resolve(memory, "r", "approve")

    assert run().status == "done"
    assert set(files_on("fsm/r")) == {"a", "one", "two"}
    assert not (checkout / TREE / "two").exists()


def test_a_branch_that_the_user_has_checked_out_is_not_moved(run, memory):
    run(*TWO_STAGES)
    git("worktree", "remove", TREE)
    git("checkout", "-q", "fsm/r")
    fsm.resolve(memory, "r", "approve")

    assert "'fsm/r' is already" in run().escalation.reason
    assert set(files_on("fsm/r")) == {"a", "one"}


def test_a_run_does_not_go_on_where_its_earlier_work_is_unknown(run, memory):
    run(*TWO_STAGES)
    shutil.rmtree(".git/fsm")
    fsm.resolve(memory, "r", "approve")

    assert "has no record of it" in run().escalation.reason
