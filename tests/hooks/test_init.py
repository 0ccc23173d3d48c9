"""`fsm init --hooks`, and what it writes."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support.command_line import invoke, write_workflow
from support.hooks import Session, context, let_go, runs, sent_back
from support.pages import blocks

CLAUDE, CODEX = Path(".claude/settings.json"), Path(".codex/hooks.json")


def installed(settings, event="Stop"):
    groups = json.loads(settings.read_text())["hooks"][event]
    return [hook["command"] for group in groups for hook in group["hooks"]]


def test_it_keeps_what_is_there_and_adds_nothing_twice():
    own = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say é"}]}]}, "model": "x"}
    CLAUDE.parent.mkdir()
    CLAUDE.write_text(json.dumps(own))
    invoke("init", "--hooks")
    Path("workflow.yaml").write_text("{name: mine, stages: [{name: a}]}")

    assert "Kept workflow.yaml" in invoke("init", "--hooks").stdout

    assert installed(CLAUDE) == ["say é", *installed(CODEX)] and len(installed(CODEX)) == 1
    assert json.loads(CLAUDE.read_text())["model"] == "x"
    assert "mine" in Path("workflow.yaml").read_text()


def test_settings_keep_their_layout_mode_and_link_and_may_be_empty():
    for settings in CLAUDE, CODEX:
        settings.parent.mkdir()
    CODEX.touch(0o640)
    CLAUDE.symlink_to(shared := Path("shared.json").absolute())
    shared.write_bytes(b'\xef\xbb\xbf{\r\n\t"half": "\\ud83d",\r\n\t"disableAllHooks": true\r\n}')

    assert "take disableAllHooks out of .claude/settings.json" in invoke("init", "--hooks").stderr

    assert shared.read_bytes().startswith(b'{\r\n\t"half": "\\ud83d",\r\n') and CLAUDE.is_symlink()
    assert installed(shared) == installed(CODEX) and CODEX.stat().st_mode & 0o777 == 0o640


def test_the_hooks_use_the_store_that_is_named():
    invoke("init", "--hooks", "--store", "yaml:my runs")

    assert "--store 'yaml:my runs'" in installed(CLAUDE)[0]
    assert "another store" in invoke("init", "--hooks", "--store", "other.db", code=1).stderr


@pytest.mark.parametrize(
    "text",
    ['{"hooks": ', "[]", '{"hooks": {"Stop": {}}}', "\udcff", '{"hooks": {}, "hooks": {}}'],
    ids=ascii,
)
def test_settings_that_it_cannot_read_are_left_and_nothing_is_written(text):
    CODEX.parent.mkdir()
    CODEX.write_bytes(before := os.fsencode(text))

    assert "cannot read .codex/hooks.json" in invoke("init", "--hooks", code=1).stderr

    assert CODEX.read_bytes() == before and list(Path().iterdir()) == [CODEX.parent]


def test_it_refuses_a_workflow_that_leaves_a_session_nothing():
    file = write_workflow({"name": "a", "run": "true"})

    assert "none is left" in invoke("init", "--hooks", file, code=2).stderr
    assert not CLAUDE.exists()


@pytest.mark.slow
@pytest.mark.parametrize("in_git", [True, False])
def test_the_starter_lets_a_question_go_and_tests_a_change(in_git):
    Path("Makefile").write_text("test:\n\t@echo 2 is not 5; false\n")
    Path("src/lib").mkdir(parents=True)
    for folder in (".", "src/lib") if in_git else ():
        subprocess.run(["git", "init", "--quiet", folder], check=True)
    invoke("init", "--hooks")
    session = Session()
    # As a program starts it: in the agent's current folder, with no virtual environment.
    session.command = ["env", f"PATH={os.defpath}", "sh", "-c", f"cd src; {installed(CODEX)[0]}"]

    session.prompt("What does it do?")
    assert "No file was changed" in let_go(session.stop("It parses."))
    session.prompt("Mend it.")
    Path("src/lib/parser.py").touch()
    assert "2 is not 5" in sent_back(session.stop())
    Path("src/lib/parser.py").unlink()
    assert "2 is not 5" in sent_back(session.stop("I took it back."))

    assert [run["status"] for run in runs()] == ["done", "running"]


@pytest.mark.parametrize("store", ["runs.db", "yaml:runs"])
def test_the_store_and_a_granted_permission_are_no_change_of_the_project(store):
    write_workflow({"name": "mend", "verify": [{"tests": 'test -n "$FSM_UNCHANGED"'}]})
    subprocess.run(["git", "init", "--quiet"], check=True)
    (session := Session("s", "--store", store)).prompt("What does it do?")
    Path(".claude").mkdir(exist_ok=True)
    Path(".claude/settings.local.json").write_text("{}")

    assert "No file was changed" in let_go(session.stop("It parses."))
    session.prompt()
    Path("runs-report.py").touch()
    assert "attempt 2" in sent_back(session.stop())


@pytest.mark.slow
def test_a_change_is_seen_in_a_project_that_an_outer_repository_ignores(monkeypatch):
    subprocess.run(["git", "init", "--quiet"], check=True)
    Path(".gitignore").write_text("project\n")
    Path("project").mkdir()
    monkeypatch.chdir("project")
    write_workflow({"name": "mend", "verify": [{"tests": 'test -n "$FSM_UNCHANGED"'}]})
    (session := Session()).prompt()
    Path("parser.py").touch()

    assert "attempt 2" in sent_back(session.stop())


@pytest.mark.slow
def test_the_workflow_on_the_page_can_guard_a_session():
    (file := Path("workflow.yaml").absolute()).write_text(blocks("hooks.md", "yaml")[0])

    assert "'plan'" in context(Session(file=str(file)).prompt())
