"""`run: {workflow: FILE}`."""

import json
from pathlib import Path

import pytest

import fsm
from fsm.adapters import load_workflow
from support.command_line import invoke, invoke_json, lines_in, write_workflow


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FSM_STORE", "runs.db")


def including(file, child, times=1):
    stages = ({"name": f"s{n}", "run": {"workflow": child}} for n in range(times))
    return write_workflow(*stages, file=file)


def nested(levels, times=1):
    write_workflow({"name": "leaf", "run": "true"}, file=f"{levels}.json")
    for level in range(1, levels):
        including(f"{level}.json", f"{level + 1}.json", times)
    return "1.json"


def refusal(file):
    return invoke("check", file, code=2).output


def test_a_file_that_contains_itself_is_refused_with_the_chain():
    Path("sub").mkdir()
    including("sub/b.json", "../a.json")
    assert "itself: a.json -> b.json -> a.json" in refusal(including("a.json", "sub/b.json"))
    assert "itself: c.json -> c.json" in refusal(including("c.json", "./c.json"))


def test_ten_files_may_nest_and_no_more():
    invoke("check", nested(10))
    shallow, deep = ({"name": n, "run": {"workflow": f"{n}.json"}} for n in ("2", "1"))
    chain = " -> ".join(f"{level}.json" for level in range(1, 11))
    assert f"limit of 10: flow.json -> {chain}" in refusal(write_workflow(shallow, deep))


def test_a_child_that_is_named_often_is_read_once():
    """Or this would take 20 ** 9 readings."""
    assert "stages; the limit is 10,000" in refusal(nested(10, times=20))


def test_a_mistake_in_a_child_names_its_file_and_line():
    assert "flow.json, line 1: " in (told := refusal(including("flow.json", "story.yaml")))
    assert "story.yaml" in told
    Path("story.yaml").write_text("name: story\nstages:\n  - name: a\n    rn: ls\n")
    assert "story.yaml, line 4: unknown key 'rn'" in refusal("flow.json")


def test_a_child_cannot_have_a_workspace():
    Path("story.yaml").write_text("name: story\nworkspace: git\nstages: [{name: a, run: ls}]\n")
    assert "a child works in its parent's workspace" in refusal(including("a.json", "story.yaml"))


def test_a_path_into_a_child_must_name_one_of_its_stages():
    child = {"name": "child", "run": {"workflow": nested(1)}}
    later = {"name": "later", "run": "true", "each": "child.laef"}
    assert "did you mean 'leaf'?" in refusal(write_workflow(child, later))


def stories(build='echo "$FSM_ITEM" >> built; echo "$(cat) in ${PWD##*/}"', merge="cat"):
    Path("sub").mkdir(exist_ok=True)
    ask = {"name": "ask", "run": "cat", "approval": "before", "when": {"item": "login"}}
    stages = {"name": "build", "run": build, "verify": "grep -q sub"}, ask
    write_workflow(*stages, {"name": "merge", "run": merge}, file="sub/story.json")
    each = {"name": "stories", "each": "plan", "run": {"workflow": "sub/story.json"}}
    return write_workflow({"name": "plan", "run": "echo search; echo login"}, each)


def test_a_child_under_each_is_answered_from_the_command_line_and_kept_with_its_parent():
    stop = invoke_json("run", stories(), "--id", "r", code=3)["escalation"]
    assert (stop["signal"], stop["within"]) == ("APPROVAL_REQUIRED", "stories/1/ask")
    Path("r.jsonl").write_text(invoke("export", "r").stdout)
    elsewhere = "--store", "other.db"
    invoke("import", "r.jsonl", *elsewhere)

    invoke("resolve", "r", "approve", *elsewhere)
    outputs = invoke_json("resume", "r", *elsewhere)["outputs"]["stories"]

    assert [story["merge"] for story in outputs] == ["", "login in sub\n"]
    assert sorted(lines_in("sub/built")) == ["login", "search"]
    invoke("replay", "r", *elsewhere)
    invoke("prune", "--older-than", "0", "--yes", *elsewhere)
    assert json.loads(invoke("list", "--json", *elsewhere).stdout) == []


def test_resume_takes_a_changed_child():
    invoke("run", stories(), "--id", "r", code=3)
    stories(merge="echo changed")
    invoke("resolve", "r", "approve")

    outputs = invoke_json("resume", "r")["outputs"]["stories"]

    assert [story["merge"] for story in outputs] == ["", "changed\n"]
    assert "echo changed" in invoke("export", "r").stdout


def test_a_file_with_a_branch_a_batch_and_a_child_runs():
    write_workflow(
        {"name": "plan", "run": """echo '["search", "login"]'"""},
        {"name": "stories", "each": "plan", "run": {"workflow": "story.yaml"}},
        {"name": "announce", "when": {"inputs.channel": "stable"}, "run": "echo released"},
        file="flow.yaml",
    )
    write_workflow({"name": "build", "run": "cat"}, file="story.yaml")

    assert invoke_json("run", "flow.yaml", "--input", "channel=stable")["outputs"] == {
        "plan": '["search", "login"]\n',
        "stories": [{"build": "search"}, {"build": "login"}],
        "announce": "released\n",
    }


def test_items_cannot_share_a_fallbacks_file():
    fallback = {"name": "f", "run": "ls", "output": "a.md"}
    stage = {"name": "a", "run": "ls", "each": "inputs.a", "fallbacks": [fallback]}
    with pytest.raises(fsm.DefinitionError, match="cannot declare output"):
        load_workflow(write_workflow(stage))
