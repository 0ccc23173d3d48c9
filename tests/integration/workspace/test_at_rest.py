"""What happens while no handler is at work: edits, answers, a changed file, the run's end."""

from importlib.metadata import entry_points
from pathlib import Path

import pytest

import fsm
from fsm.adapters import load_workflow
from fsm.ports.read import view
from support.repositories import files_on, git

TREE = Path(".fsm/worktrees/r")
GATED = {"verify": "echo >> $OUTSIDE/checked; ! grep -q bad b", "approval": "after"}
WORK = "echo good > b"


@pytest.mark.parametrize("workspaces", [("git", None), (None, "git")])
def test_a_run_that_has_begun_cannot_lose_or_gain_a_workspace(run, workspaces):
    stages = {"run": "true", "approval": "before"}, {"run": "touch b"}
    run({"run": "true"}, *stages, workspace=workspaces[0])

    with pytest.raises(fsm.RefusedError, match=r"it began with(out)? a workspace"):
        run({"run": "true"}, *stages, workspace=workspaces[1])


@pytest.mark.parametrize("work", ["run", "tasks", "child"])
@pytest.mark.parametrize(("edit", "status"), [("better", "done"), ("bad", "escalated")])
def test_edits_before_an_approval_go_through_the_gates(run, write, memory, work, edit, status):
    write({"run": WORK}, file="child.json", workspace=None)
    forms = {
        "run": {"run": WORK},
        "tasks": {"tasks": [{"name": "t", "run": WORK}]},
        "child": {"run": {"workflow": "child.json"}},
    }
    run(forms[work] | GATED)
    (TREE / "b").write_text(edit)
    fsm.resolve(memory, "r", "approve")

    assert (run().status, files_on("fsm/r")["b"]) == (status, edit)
    assert Path("../checked").read_text() == "\n\n"


def test_a_commit_by_hand_is_an_edit_and_can_be_accepted_over_the_gates(run, memory):
    run({"run": WORK} | GATED)
    (TREE / "b").write_text("bad")
    git("commit", "-qam", "Mine", folder=TREE)
    fsm.resolve(memory, "r", "approve")
    assert run().status == "escalated"

    assert fsm.resolve(memory, "r", "accept").status == "done"
    assert files_on("fsm/r")["b"] == "bad"


def test_what_a_gate_left_is_no_edit(run, memory):
    run({"run": WORK, "verify": "touch cache", "approval": "after"})

    assert fsm.resolve(memory, "r", "approve").status == "done"


@pytest.mark.parametrize("choice", ["skip", "abort"])
def test_an_answer_from_python_makes_the_branch_final(run, memory, choice):
    run({"run": "touch kept"}, {"run": WORK} | GATED)
    fsm.resolve(memory, "r", choice)

    assert set(files_on("fsm/r")) == {"a", "kept"}


def test_a_drive_that_ends_on_dropped_work_makes_the_branch_final(write, memory):
    extra = {"name": "extra", "run": WORK, "verify": "false", "max_attempts": 1, "critical": False}
    flow = load_workflow(write({"tasks": [{"name": "t", "run": "true"}, extra]}, max_parallel=1))
    fsm.run(flow, memory, run_id="r")

    assert (fsm.load(memory, "r").status, set(files_on("fsm/r"))) == ("done", {"a"})


def test_the_news_of_an_end_that_a_rollback_has_overtaken_changes_nothing(run, memory):
    run({"run": WORK} | GATED)
    fsm.resolve(memory, "r", "skip")
    over = view(memory, "r")
    fsm.rollback(memory, "r", "s1")
    run()
    for plugin in entry_points(group="fsm.plugins"):
        plugin.load()().run_ended(over)

    assert files_on("fsm/r")["b"] == "good"
