"""Commands under `each`, and within children."""

import json

import pytest

import fsm
from fsm.adapters import load_workflow
from support.command_line import write_workflow

LIST = {"run": "echo a; echo b; echo c"}
PAGE = {"name": "page", "run": 'echo "$FSM_ITEM" >> page.md', "output": "page.md"}
READ = {"name": "read", "run": "cat page.md"}


@pytest.fixture
def child(tmp_path):
    return lambda *stages: {
        "run": {"workflow": write_workflow(*stages, file=tmp_path / "c.json").name}
    }


@pytest.fixture(autouse=True)
def files_by_name(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_a_command_gets_its_item(run):
    items = ["$(touch x) é", {"a": [1]}]
    stages = [
        {"each": "inputs.items", "run": command}
        for command in ('printf %s "$FSM_ITEM"', "cat", 'cat "$FSM_CONTEXT"')
    ]
    outputs = run(*stages, inputs={"items": items}).outputs

    assert outputs["s1"] == outputs["s2"] == ["$(touch x) é", '{"a": [1]}']
    contexts = [json.loads(text) for text in outputs["s3"]]
    assert [context["item"] for context in contexts] == items
    assert all(context["inputs"] == {"items": items} for context in contexts)


def test_each_child_has_only_its_own_outputs(run, child):
    keep = {"name": "keep", "run": 'cat "$FSM_CONTEXT"'}
    each = child({"name": "own", "run": "cat"}, keep) | {"each": "s1", "verify": "true"}

    outputs = run(LIST, each, max_parallel=1).outputs

    seen = [json.loads(story["keep"])["outputs"] for story in outputs["s2"]]
    assert seen == [{"own": item} for item in "abc"]


def test_an_input_that_an_answer_changed_reaches_the_next_command(run, memory):
    stage = {"run": 'grep -q mended "$FSM_CONTEXT" || exit 77'}
    assert run(stage, inputs={"a": "broken"}).escalation
    fsm.resolve(memory, "r", "retry", inputs={"a": "mended"})
    assert run(stage).status == "done"


def test_parallel_children_each_find_their_own_output_file(run, child):
    page = PAGE | {"run": 'echo "$FSM_ITEM" > page.md', "verify": 'grep -qx "$FSM_ITEM" page.md'}
    each = child(page, READ) | {"each": "s1", "verify": 'grep -qx "$FSM_ITEM" page.md'}

    state = run(LIST, each, max_attempts=1)

    assert state.outputs["s2"] == [{"page": f"{item}\n", "read": f"{item}\n"} for item in "abc"]


def test_children_that_add_to_their_parents_file_each_start_from_it(run, child):
    heading = PAGE | {"run": "echo top > page.md"}
    outputs = run(heading, LIST, child(PAGE) | {"each": "s2"}, READ).outputs

    assert outputs["s3"] == [{"page": f"top\n{item}\n"} for item in "abc"]
    assert outputs["read"] == "top\n"


def test_children_that_only_read_their_parents_file_work_at_once(run, child):
    meet = "if [ $FSM_ITEM = a ]; then cat pipe; else cat page.md > pipe; fi"
    first = PAGE | {"run": "mkfifo pipe; echo top > page.md"}
    each = child({"name": "meet", "run": meet, "timeout": 20}) | {"each": "echo a; echo b"}

    assert run(first, each, max_attempts=1).outputs["s2"][0] == {"meet": "top\n"}


def test_a_childs_file_is_its_parents_even_after_another_run(run, child, memory, tmp_path):
    from_child = child(PAGE | {"run": "echo $FSM_RUN > page.md"})
    stages = PAGE, from_child, READ | {"approval": "before"}
    run(*stages)
    fsm.run(load_workflow("flow.json"), memory, run_id="other")
    assert (tmp_path / "page.md").read_text() == "other\n"
    fsm.resolve(memory, "r", "approve")

    assert run(*stages).outputs["read"] == "r\n"


@pytest.mark.parametrize("each", [{}, {"each": "echo a"}])
def test_a_persons_edit_of_a_childs_file_is_taken(run, child, memory, tmp_path, each):
    stage = child(PAGE | {"verify": "false", "max_attempts": 1}, READ) | each
    run(stage)
    (tmp_path / "page.md").write_text("mended")
    fsm.resolve(memory, "r", "accept", **({"item": 0} if each else {}))

    mended = {"page": "mended", "read": "mended"}
    assert run(stage).outputs["s1"] == ([mended] if each else mended)
