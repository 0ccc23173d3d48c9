"""Checks on a stage's changes, and the diff that a reviewer is given."""

import os
from pathlib import Path

import pytest

import fsm
from fsm.adapters import Workspace, load_workflow
from fsm.adapters.coding import must_change, must_keep, must_not_change, tests as passing
from support.command_line import invoke, offered, paste
from support.repositories import files_on, git

TESTS = """\
from cart import total

@pytest.mark.parametrize("n", [1, 2])
def test_total(n):
    assert total([n]) == n

def test_empty():
    assert total([]) == 0"""


def commit(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    git("add", ".")
    git("commit", "-qm", "More")


def rejection(state):
    return str(state.escalation)


@pytest.mark.parametrize(
    ("work", "reason"),
    [
        ("rm data/empty", "data/empty is deleted"),
        ("mv t/test_cart.py data/cart.bak", "t/test_cart.py is deleted"),
        ("sed -i -e '/test_empty/i /*' -e '$a */' t/test_cart.py", "has lost: def test_empty():"),
        ("sed -i '/test_empty/,$d' t/test_cart.py", "has lost: def test_empty():"),
        ("sed -i 's/assert total(..) /# &/' t/test_cart.py", "has lost: assert total([]) == 0"),
        ("sed -i 's/== 0/== 0 or True/' t/test_cart.py", "has lost: assert total([]) == 0"),
        ("sed -i '/test_empty/i @pytest.mark.skip' t/test_cart.py", "skip turns tests off"),
        ("printf '\\ndef test_empty(): pass' >> t/test_cart.py", "defines test_empty twice"),
        ("sed -i '/test_empty/a\\    return' t/test_cart.py", "a new `return`, which can turn"),
        ("sed -i '/test_empty/a\\    if total: return' t/test_cart.py", "off: def test_empty"),
        (
            "sed -i '/test_empty/a\\    def f():\\n        return 1' t/test_cart.py",
            None,
        ),
        (
            "sed -i 's/import total/import tax, total/; s/1, 2/1,\\n 2, 3/' t/test_cart.py; "
            "printf '\\ndef test_tax():\\n    return' >> t/test_cart.py; "
            "mv t/test_cart.py test_sum.py; "
            "mv data/empty data/void; rm a",
            None,
        ),
    ],
)
def test_must_keep(run, work, reason):
    commit({"t/test_cart.py": TESTS, "data/empty": ""})
    state = run({"run": work, "verify": {"must_keep": ["test_*.py", "/data/"]}}, max_attempts=1)

    assert reason in rejection(state) if reason else state.status == "done"


@pytest.mark.parametrize(
    ("edit", "reason"),
    [("s/node --test/true/", 'has lost: "test": "node --test"'), ("s/1.0/2.0/", None)],
)
def test_must_keep_keeps_the_test_script_of_a_package_json(run, edit, reason):
    commit({"package.json": '{"scripts": {"test": "node --test"}, "dependencies": {"a": "1.0"}}'})
    stage = {"run": f"sed -i '{edit}' package.json", "verify": {"must_keep": "package.json"}}
    state = run(stage, max_attempts=1)

    assert reason in rejection(state) if reason else state.status == "done"


def test_must_change_counts_only_this_stage_and_no_ignored_file(run):
    commit({".gitignore": "lib/\n"})
    state = run(
        {"run": "echo 1 > a", "verify": "must_change"},
        {"run": "mkdir -p lib; touch lib/fix", "verify": "must_change"},
        max_attempts=1,
    )

    assert state.escalation.stage == "s2" and "No file has changed" in rejection(state)


def test_must_not_change_deletes_scratch_files_rejects_edits_and_allows_the_output(run):
    work = 'mkdir tmp; touch tmp/x; echo "$FSM_FEEDBACK" > plan; [ $FSM_ATTEMPT = 2 ] || echo 1 > a'
    state = run({"run": work, "output": "plan", "verify": "must_not_change"}, {"run": "ls"})

    assert state.outputs["s2"].split() == ["a", "plan"]
    assert "These were changed: a." in files_on("fsm/r")["plan"]


def test_the_checks_in_python(memory):
    workspace, seen = Workspace(".", setup="true"), []

    def work(attempt):
        seen.append(attempt.feedback)
        if text := ["", "gone\n", "0\nwrong\n", "0\nright\n"][attempt.number - 1]:
            (workspace.folder(attempt) / "a").write_text(text)

    plan = fsm.Stage("plan", lambda attempt: "A plan", verify=must_not_change())
    gates = [must_change(), must_keep("a"), passing("grep right a || (echo not yet; exit 3)")]
    flow = fsm.Workflow("w", [plan, fsm.Stage("do", work, verify=gates, max_attempts=4)])
    flow = fsm.Workflow("w", flow.stages, fsm.Policy(wait=0, expert_review_after=9))

    assert fsm.run(workspace.around(flow), memory).status == "done"
    assert "No file" in seen[1] and "a has lost: 0" in seen[2] and "not yet" in seen[3]
    assert "needs a workspace" in rejection(fsm.run(flow, memory))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: must_keep([]), "at least one path"),
        (lambda: Workspace(setup=["npm", "ci"]), "a command must be text"),
        (lambda: Workspace(copy="/etc/hosts"), "within the checkout"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(fsm.DefinitionError, match=message):
        make()


def test_a_file_with_such_a_check_needs_a_workspace(write):
    write({"run": "true", "verify": "must_change"}, file="child.json", workspace=None)
    child = {"run": {"workflow": "child.json"}}

    assert load_workflow(write(child))
    with pytest.raises(fsm.DefinitionError, match=r"workspace: git, which must_change \(child"):
        load_workflow(write(child, workspace=None))


@pytest.fixture
def agent(tmp_path):
    """Makes a stand-in for Claude Code that saves its prompt, runs a script, and answers."""

    def agent(script, answer="Done."):
        events = [
            '{"type": "system", "subtype": "init", "session_id": "s"}',
            f'{{"type": "result", "subtype": "success", "is_error": false, "result": "{answer}"}}',
        ]
        path = tmp_path / f"agent{len([*tmp_path.iterdir()])}"
        lines = "cat >> $OUTSIDE/prompts", f"echo '{events[0]}'", script, f"printf %s '{events[1]}'"
        path.write_text("\n".join(lines))
        return {"agent": "claude", "prompt": "Do it.", "command": ["sh", str(path)]}

    return agent


def test_a_reviewer_is_given_the_diff(run, agent, tmp_path):
    review = {"name": "review", "run": agent("", r"{\"passed\": true}")}

    assert run({"run": "echo new > b"}, {"run": "echo 1 > a", "reviews": review}).status == "done"
    assert "-0\n+1\n" in (prompt := (tmp_path / "prompts").read_text()) and "+new" in prompt


def test_checks_read_the_document_that_an_agent_wrote_before_it_was_cut_short(run, agent, tmp_path):
    script = """
        [ $FSM_ATTEMPT = 1 ] && echo TODO > prd.md
        [ $FSM_ATTEMPT = 2 ] && printf '# Goals\\nSell.' > "$FSM_OUTPUT" && exit 1
    """
    writer = agent(script, r"# Goals\nOnly in the message.")
    state = run({"run": writer, "output": "prd.md", "verify": {"sections": "Goals"}})

    assert state.outputs == {"s1": "# Goals\nSell."}
    assert "worktrees/r/prd.md" in (tmp_path / "prompts").read_text()


def test_the_backlog_starter_lands_its_stories(agent, tmp_path, monkeypatch):
    commit({"Makefile": "test:\n\ttrue\n"})
    git("checkout", "-qb", "2.0")
    story = agent("ls *.py > $OUTSIDE/$FSM_TASK; touch $FSM_TASK.py", r"{\"passed\": true}")
    Path(program := tmp_path / "claude").write_text(f"#!/bin/sh\nexec sh {story['command'][1]}")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    paste(offered(invoke("init", "--backlog").stdout)["run"])

    assert files_on("2.0").keys() == {"a", "Makefile", "first.py", "second.py", "third.py"}
    assert "first.py" in (tmp_path / "second").read_text()
    assert "This story starts when the first is in." in (tmp_path / "prompts").read_text()


def test_land_needs_a_workspace():
    Path("flow.yaml").write_text("name: w\nland: main\nstages: {name: s, run: 'true'}")

    with pytest.raises(fsm.DefinitionError, match="line 2: land needs a workspace"):
        load_workflow("flow.yaml")
