"""Inputs as variables, a command that names its stage, and `{run}` and `{item}` in `output`."""

import json

import pytest

import fsm
from support.files import workflow_of, written

WRITE = 'echo "$FSM_RUN:$FSM_ITEM" > "$FSM_OUTPUT"'


def test_inputs_and_instructions_are_variables(run, monkeypatch):
    monkeypatch.setenv("FSM_INPUT_OUTER", "of the run that started this one")
    inputs = {"topic": "$(touch x) é", "max-size": 2, "tags": ["a"], "none": None}
    stage = {"run": "env | grep ^FSM_IN | sort", "instructions": "Be `brief`."}
    assert run(stage, inputs=inputs).outputs["s1"].splitlines() == [
        "FSM_INPUT_MAX_SIZE=2",
        "FSM_INPUT_NONE=",
        'FSM_INPUT_TAGS=["a"]',
        "FSM_INPUT_TOPIC=$(touch x) é",
        "FSM_INSTRUCTIONS=Be `brief`.",
    ]


@pytest.mark.parametrize("odd", [{"a": "x" * 200_000}, {"a": "\0"}, {"a": 1, "A": 2}])
def test_an_input_that_no_variable_can_hold_stops_only_a_command_that_names_it(run, odd):
    stages = {"run": "echo $FSM_INPUT_AB"}, {"run": "echo $FSM_INPUT_A"}
    state = run(*stages, inputs=odd | {"ab": "fine"})
    assert (state.outputs, state.escalation.kind) == ({"s1": "fine\n"}, "invalid_input")
    assert "FSM_INPUT_A cannot be set" in state.escalation.reason


def test_an_answers_input_reaches_the_next_try(run, memory):
    stage = {"run": 'test "$FSM_INPUT_KEY" = new || exit 77'}
    assert run(stage, inputs={"key": "old"}).status == "escalated"
    fsm.resolve(memory, "r", "retry", inputs={"key": "new"})
    assert run(stage).status == "done"


@pytest.mark.parametrize("output", [{}, {"output": "a.txt"}])
@pytest.mark.parametrize(
    ("said", "status"),
    [
        ({"fsm_stage": "s1"}, "done"),
        ({"fsm_stage": "other"}, "aborted"),
        ({"stage": "download"}, "done"),
    ],
)
def test_a_command_says_which_stage_its_result_is_for(run, output, said, status):
    command = f"echo text | tee a.txt; echo noise >&2; echo '{json.dumps(said)}' >&2"
    state = run({"run": command, **output})
    assert (state.status, state.outputs) == (status, {"s1": "text\n"} if status == "done" else {})


@pytest.mark.parametrize(("run_id", "name"), [("r1", "r1"), ("../up", "%2E.%2Fup")])
def test_each_run_has_its_own_file_inside_the_folder(tmp_path, memory, run_id, name):
    stage = {"run": WRITE, "output": "out/{run}/a.txt", "approval": "after"}
    flow = workflow_of(tmp_path, stage)
    assert fsm.run(flow, memory, run_id=run_id).escalation.output == f"{run_id}:\n"
    assert list(tmp_path.rglob("a.txt")) == [tmp_path / "out" / name / "a.txt"]

    (tmp_path / "out" / name / "a.txt").write_text("edited")
    fsm.resolve(memory, run_id, "approve")
    assert fsm.run(flow, memory, run_id=run_id).outputs == {"s1": "edited"}


def test_braces_in_the_workflows_own_folder_mean_nothing(tmp_path, memory):
    (folder := tmp_path / "{run}{item}").mkdir()
    fsm.run(workflow_of(folder, {"run": WRITE, "output": "{run}.txt"}), memory, run_id="r")

    assert (folder / "r.txt").read_text() == "r:\n"


def test_each_item_has_its_own_file_and_baseline(run, tmp_path):
    stage = {
        "each": "inputs.items",
        "run": 'echo "$FSM_ITEM $FSM_ATTEMPT" >> "$FSM_OUTPUT"',
        "output": "{item}.txt",
        "verify": "grep -q 2 $FSM_TASK.txt",
    }
    state = run(stage, {"run": "cat ?.txt"}, inputs={"items": ["a", "b"]})
    assert state.outputs == {"s1": ["a 2\n", "b 2\n"], "s2": "a 2\nb 2\n"}


def test_an_item_finds_its_own_text_after_another_run_had_its_file(tmp_path, memory):
    first = {"each": "inputs.items", "run": WRITE, "output": "{item}.txt"}
    second = {"each": "inputs.items", "run": "cat $FSM_TASK.txt", "approval": "before"}
    flow = workflow_of(tmp_path, first, second)
    for run_id in "AB":
        fsm.run(flow, memory, run_id=run_id, inputs={"items": ["x", "y"]})
    fsm.resolve(memory, "A", "approve")
    assert fsm.run(flow, memory, run_id="A").outputs["s2"] == ["A:x\n", "A:y\n"]


def test_items_within_items_share_no_file(run, tmp_path):
    stages = [
        {"name": "whole", "run": WRITE, "output": "{item}.txt"},
        {"name": "parts", "each": "item", "run": WRITE, "output": "{item}.txt"},
    ]
    written(tmp_path, json.dumps({"name": "child", "stages": stages}), "child.json")
    stage = {"each": "inputs.items", "run": {"workflow": "child.json"}}
    assert run(stage, inputs={"items": [["a"], ["b"]]}).status == "done"
    assert sorted(path.stem for path in tmp_path.glob("*.txt")) == ["0", "0-0", "1", "1-0"]
    assert (tmp_path / "1-0.txt").read_text() == "r:b\n"


def test_a_name_by_item_needs_an_each(run):
    with pytest.raises(fsm.DefinitionError, match=r"'s1' has \{item\}, but it is not under"):
        run({"run": WRITE, "output": "{item}.txt"})


@pytest.mark.parametrize(("score", "meant"), [(6.0, 60), (7.5, 75), (0.6, 60)])
def test_a_score_on_another_scale_is_asked_about(tmp_path, score, meant):
    question = f"line 1: .* is {score}: is that on a scale of .* it would be {meant}"
    with pytest.raises(fsm.DefinitionError, match=question):
        workflow_of(tmp_path, {"run": "true", "rollback": {"score_below": score}})
    with pytest.raises(fsm.DefinitionError, match=question):
        workflow_of(tmp_path, {"run": "true"}, yellow_from=score)
    flow = workflow_of(tmp_path, {"run": "true", "rollback": {"score_below": float(meant)}})
    assert flow.stages[0].rollback.score_below == meant
