"""What is refused, and `Workspace` in Python."""

import asyncio
import re
import threading
from pathlib import Path

import pytest

import fsm
from fsm.adapters import Workspace, load_workflow
from fsm.adapters.coding import agent
from support.repositories import files_on, git
from support.timeouts import TIMEOUT


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"run": {"workflow": "own.json"}}, "a child works in its parent's workspace"),
        ({}, "'s1' has no `run`"),
    ],
)
def test_what_has_no_sense_is_refused(write, stage, message):
    write({"run": "true"}, file="own.json")

    with pytest.raises(fsm.DefinitionError, match=message):
        load_workflow(write(stage))


def test_only_git_is_a_workspace(write):
    with pytest.raises(fsm.DefinitionError, match=r"line 1: workspace .*git"):
        load_workflow(write({"run": "true"}, workspace="svn"))


def test_the_example_of_the_manual_works(memory):
    page = (Path(__file__).parents[3] / "docs/coding-agents.md").read_text()
    examples = dict(re.findall(r"^```(\w+)\n(.*?)^```$", page, re.M | re.S))
    exec(examples["python"], names := {})
    workspace = names["workspace"]

    fsm.run(workspace.around(fsm.Workflow("tides", [names["notes"]])), memory, run_id="r1")

    assert workspace.branch(memory, "r1") == "fsm/r1"
    assert git("show", "fsm/r1:notes.md") == "High tide is at 06:12."


def test_the_files_of_the_manual_are_valid():
    page = (Path(__file__).parents[3] / "docs/coding-agents.md").read_text()
    names = []
    for example in re.findall(r"^```yaml\n(.*?)^```$", page, re.M | re.S):
        Path("flow.yaml").write_text(example)
        names.append(load_workflow("flow.yaml").name)

    assert names == ["backlog", "ticket", "ticket"]


def flow_of(*handlers, **options):
    stages = [fsm.Stage(f"s{n}", handler, **options) for n, handler in enumerate(handlers)]
    return Workspace().around(fsm.Workflow("flow", stages, fsm.Policy(wait=0)))


def touch(attempt):
    (Workspace().folder(attempt) / attempt.stage).touch()


async def touch_later(attempt):
    touch(attempt)


def test_handlers_of_every_sort_work_in_the_worktree(memory):
    flow = flow_of(touch, touch_later, lambda attempt: touch_later(attempt))
    asyncio.run(fsm.arun(flow, memory, run_id="r"))

    assert set(files_on("fsm/r")) == {"a", "s0", "s1", "s2"}


def test_an_agent_works_in_the_worktree_wherever_the_program_is_started(memory, monkeypatch):
    workspace = Workspace()
    monkeypatch.chdir("..")
    work = agent("claude", "Go.", command=["sh", "-c", "touch here"])
    fsm.run(workspace.around(fsm.Workflow("flow", [fsm.Stage("s", work)])), memory, run_id="r")

    assert [path.parent.name for path in Path().rglob("here")] == ["r"]


def test_a_stepping_host_has_the_workspace_too(memory):
    stepper = fsm.Stepper(flow_of(touch), memory, run_id="r")
    while actions := stepper.actions():
        stepper.perform(actions[0])

    assert set(files_on(Workspace().branch(memory, "r"))) == {"a", "s0"}


def test_a_handler_that_timed_out_does_not_end_the_next_ones_turn(memory, monkeypatch, timeouts):
    monkeypatch.setattr("fsm._limits.LATE_EFFECT", 0)
    threads, release = [], threading.Event()

    def work(attempt):
        if attempt.number == 1:
            threads.append(threading.current_thread())
            timeouts.expire()
            release.wait(60)
            raise ValueError("too late")
        release.set()
        for thread in threads:
            thread.join(60)
        touch(attempt)

    assert (
        fsm.run(flow_of(work, timeout=TIMEOUT), memory, run_id="r").escalation.rule
        == "still_at_work"
    )
    fsm.resolve(memory, "r", "retry")
    assert fsm.run(flow_of(work, timeout=TIMEOUT), memory, run_id="r").status == "done"
    assert set(files_on("fsm/r")) == {"a", "s0"}


def test_a_wrapped_handler_can_be_called_by_hand_but_has_no_folder():
    plain, awaited = (stage.run for stage in flow_of(touch, touch_later).stages)

    for call in plain, lambda attempt: asyncio.run(awaited(attempt)):
        with pytest.raises(fsm.DefinitionError, match="has no workspace"):
            call(fsm.Attempt())


def test_a_child_cannot_have_a_workspace_of_its_own():
    with pytest.raises(fsm.DefinitionError, match="a child works in its parent's workspace"):
        fsm.Stage("inner", flow_of(touch))


def test_a_run_that_has_not_begun_has_no_branch(memory):
    fsm.start(flow_of(touch), memory, run_id="r")

    assert Workspace().branch(memory, "r") is None
