"""The end of a run, approvals and `prune`."""

import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
from support.command_line import invoke, invoke_json
from support.console import client_for, fields_of, form_of, serving
from support.repositories import checkout_state, files_on, git

TREE = Path(".fsm/worktrees/r")
PRUNE = "prune", "--older-than", "0s"


@pytest.fixture
def start(write):
    def start(*stages, code=0, **policy):
        return invoke("run", write(*stages, **policy), "--id", "r", code=code)

    return start


def paste_git(text, verb):
    (line,) = (line for line in text.splitlines() if line.strip().startswith(f"git {verb}"))
    return git(*shlex.split(line)[1:])


def our_refs():
    return [ref for ref in git("for-each-ref", "--format=%(refname)").split() if "/fsm/" in ref]


@contextmanager
def console():
    with open_store(".fsm/runs.db") as store, serving(store) as at, client_for(at) as client:
        yield client


def diff():
    with console() as client:
        return client.get("diff?id=r").text


def answer(client, choice):
    asked = client.post("resolve", data=form_of(client, answer=choice))
    client.post("resolve", data=fields_of(asked))


def test_an_approval_shows_the_changes_and_the_end_says_how_to_take_them(start):
    asked = start({"run": "echo 1 >> a", "approval": "after"}, code=3).stdout
    assert f"Branch: fsm/r\nWorktree: {TREE.absolute()}\n a | 1 +\n" in asked
    assert "+1" in paste_git(asked, "diff")
    assert "git merge" not in asked

    (TREE / "mine").write_text("by hand\n")
    assert "+1\n" in diff() and "+by hand\n" in diff()
    assert git("status", "--porcelain", folder=TREE) == "?? mine"

    paste_git(invoke("resolve", "r", "approve").stdout, "merge")
    assert files_on("main") == {"a": "0\n1", "mine": "by hand"}


@pytest.mark.parametrize(
    ("file", "words"), [("b", "with no conflict."), ("a", "and would conflict in a.")]
)
def test_an_approval_says_if_the_target_has_moved(start, file, words):
    assert "has moved" not in start({"run": "echo 1 >> a", "approval": "after"}, code=3).stdout
    Path(file).write_text("theirs")
    git("add", file)
    git("commit", "-m", "Meanwhile")

    assert f"main has moved on by 1 commit, {words}" in invoke("status", "r").stdout


def test_a_story_that_waits_is_shown_in_its_own_tree_and_outlives_prune(start):
    story = {"name": "story", "stages": [{"name": "do", "run": "touch p", "approval": "after"}]}
    tasks = [{"name": "p", "run": story}, {"name": "q", "run": "touch q"}]
    asked = start({"tasks": tasks}, code=3, max_parallel=2).stdout
    assert "Branch: fsm/r.s1.p\n" in asked and "fsm/r has moved on by 1 commit" in asked

    (TREE.with_name("r.s1.p") / "mine").touch()
    invoke("resolve", "r", "abort")

    assert "fsm/r.s1.p is not merged" in invoke(*PRUNE, "--yes").stdout
    assert set(files_on("fsm/r.s1.p")) == {"a", "mine", "p"}
    assert len(git("worktree", "list").splitlines()) == 1


def test_a_run_that_is_over_is_left_alone(start):
    start({"run": "touch b"})
    (TREE / "later").touch()
    invoke("resume", "r")

    assert set(files_on("fsm/r")) == {"a", "b"}


def test_a_skipped_last_stage_leaves_the_branch_even_if_the_worktree_is_gone(start):
    start({"run": "touch b", "approval": "after"}, code=3)
    shutil.rmtree(TREE)

    assert "It has no changes." in invoke("resolve", "r", "skip").stdout


def test_status_does_not_offer_a_branch_that_has_skipped_work(start):
    start({"run": "touch b", "approval": "after"}, code=3)
    with console() as client:  # which makes no branch final
        answer(client, "skip")
    status = invoke("status", "r").stdout

    assert "does not show the last answer yet" in status and "git merge" not in status
    assert "It has no changes." in invoke("resume", "r").stdout


def test_the_console_finds_edits_and_runs_no_filter(start):
    start({"run": "touch b", "verify": "true", "approval": "after"}, code=3)
    (TREE / "b").write_text("edited")
    Path(".git/info/attributes").write_text("* filter=f\n")
    git("config", "filter.f.clean", "touch $OUTSIDE/ran; cat")
    for choice, status in ("approve", "running"), ("abort", "aborted"):
        with console() as client:
            answer(client, choice)
        with open_store(".fsm/runs.db") as store:
            assert fsm.load(store, "r").status == status

    assert not Path("../ran").exists()


def test_a_branch_that_cannot_be_made_final_is_told(start):
    start({"run": "touch b", "approval": "after"}, code=3)
    Path(".git/info/attributes").write_text("new filter=broken\n")
    git("config", "filter.broken.required", "true")
    (TREE / "new").write_text("1")

    assert invoke("resolve", "r", "approve").stderr.count("is not final: git add failed") == 1


def test_the_diff_is_bounded_and_needs_only_the_branch(start):
    start({"run": "seq 100000 > b", "approval": "after"}, code=3)
    git("worktree", "remove", TREE)
    invoke("resolve", "r", "approve")

    assert not TREE.exists()
    assert "+1\n" in (page := diff()) and "+99999\n" not in page
    git("branch", "-D", "fsm/r")
    assert "+1\n" not in diff()


def test_a_run_outlives_its_repository(start):
    start({"run": "touch b", "approval": "after"}, code=3)
    shutil.rmtree(".git")

    assert "Branch: fsm/r" in invoke("resolve", "r", "approve").stdout
    assert "Deleted 1 run" in invoke(*PRUNE, "--yes").stdout


def test_prune_removes_the_worktree_and_keeps_an_unmerged_branch_with_edits_by_hand(start):
    start({"run": "touch b"})
    (TREE / "mine").touch()
    assert "fsm/r is not merged, so it stays" in invoke(*PRUNE).stdout
    assert (TREE / "mine").exists()

    assert "fsm/r is not merged, so it stays" in invoke(*PRUNE, "--yes").stdout
    assert set(files_on("fsm/r")) == {"a", "b", "mine"}
    assert not TREE.exists() and len(git("worktree", "list").splitlines()) == 1
    assert invoke_json("list") == []


@pytest.mark.parametrize("how", ["merged", "told", "deleted by hand"])
def test_prune_leaves_nothing_of_work_that_is(start, how):
    start({"run": "touch b$FSM_ATTEMPT", "verify": "test -f b2"})
    if how == "merged":
        git("merge", "fsm/r")
    if how == "deleted by hand":
        git("worktree", "remove", TREE)
        git("branch", "-D", "fsm/r")
    before = checkout_state()
    invoke(*PRUNE, "--yes", *["--unmerged"] * (how == "told"))

    assert (our_refs(), TREE.exists(), checkout_state()) == ([], False, before)
    assert [path.name for path in Path(".git/fsm").iterdir()] == ["lock"]


def test_prune_keeps_the_attempts_of_a_run_that_has_nothing_else(start):
    start({"run": "touch b", "approval": "after"}, code=3)
    invoke("resolve", "r", "abort")

    assert "refs/fsm/r/ is not merged" in invoke(*PRUNE, "--yes").stdout
    assert our_refs() == ["refs/fsm/r/1-s1-attempt-1"]


def test_prune_keeps_a_run_whose_worktree_a_person_has_locked(start):
    start({"run": "touch b"})
    git("worktree", "lock", TREE)

    assert "locked" in invoke_json(*PRUNE, "--yes")["kept"]["r"]
    assert (TREE / "b").exists()
