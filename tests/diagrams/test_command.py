"""`fsm diagram`, and the marked blocks that it refreshes."""

import json
from pathlib import Path

import pytest

import fsm
from fsm.adapters import load_workflow, open_store
from support.recorded import command, single

FLOW = "name: flow\nstages:\n  - {name: über, run: echo}\n"
OPEN, CLOSE = "<!-- fsm diagram -->\n", "<!-- /fsm diagram -->\n"
PAGE = Path("page.md")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("flow.yaml").write_text(FLOW, encoding="utf-8")


def fenced(diagram):
    return f"```mermaid\n{diagram}```\n"


def test_it_draws_each_subject():
    assert command("diagram").stdout == fsm.diagram()
    assert command("diagram --full --format dot").stdout == fsm.diagram(full=True, format="dot")
    assert command("diagram flow.yaml").stdout == fsm.diagram(load_workflow("flow.yaml"))
    assert not Path(".fsm").exists()
    with open_store(".fsm/runs.db") as store:
        path = fsm.diagram(fsm.run(single(1), store, run_id="r"))
    Path("r.jsonl").write_text(command("export r").stdout)
    assert command("diagram --run r").stdout == command("diagram r.jsonl").stdout == path


def test_the_format_follows_the_name_of_the_output():
    assert command("diagram -o machine.dot").stdout == ""
    assert Path("machine.dot").read_text() == fsm.diagram(format="dot")
    printed = json.loads(command("diagram --json").stdout)
    assert printed == {"format": "mermaid", "diagram": fsm.diagram()}


@pytest.mark.parametrize(
    "call", ["flow.yaml --full", "--check", "--update flow.yaml --full", "--update gone", "gone"]
)
def test_wrong_calls(call):
    assert "Error" in command(f"diagram {call}", exits=2).stderr


def test_check_fails_until_the_block_is_refreshed():
    stale = f"# Title\n{OPEN}```mermaid\nold\n```\n{CLOSE}no line end"
    PAGE.write_text(stale)
    PAGE.chmod(0o640)
    assert "stale in page.md" in command("diagram --update page.md --check", exits=1).stderr
    assert PAGE.read_text() == stale

    assert json.loads(command("diagram --update page.md --json").stdout) == {"updated": ["page.md"]}

    assert PAGE.read_text() == f"# Title\n{OPEN}{fenced(fsm.diagram())}{CLOSE}no line end"
    assert PAGE.stat().st_mode & 0o777 == 0o640
    assert "up to date" in command("diagram --update page.md --check").stdout


def test_each_marker_says_what_to_draw_from_the_folder_of_its_page():
    Path("docs").mkdir()
    page = Path("docs/page.md")
    page.write_text(f"<!-- fsm diagram: ../flow.yaml -->\n{CLOSE}<!--fsm diagram:full-->\n{CLOSE}")
    command("diagram --update docs/page.md")
    assert fenced(fsm.diagram(load_workflow("flow.yaml"))) in page.read_text(encoding="utf-8")
    assert fenced(fsm.diagram(full=True)) in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_examples_line_ends_indentation_and_the_encoding_are_kept(encoding):
    def saved(block):
        example = f"````markdown\n```\n{OPEN}{CLOSE}````\n~~~\n{CLOSE}~~~\n"
        item = "".join(f"  {line}" for line in (OPEN + block + CLOSE).splitlines(keepends=True))
        return f"{example}- item\n{item}".replace("\n", "\r\n").encode(encoding)

    PAGE.write_bytes(saved(""))
    command("diagram --update page.md")
    assert PAGE.read_bytes() == saved(fenced(fsm.diagram()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prose\n", "has no block"),
        (f"\n{OPEN}prose\n", "line 2: the block has no"),
        (f"{OPEN}prose\n{OPEN}{CLOSE}", "line 1: the block has no"),
        (CLOSE, "line 1: this closes"),
        (f"<!-- fsm diagram: gone.yaml -->\n{CLOSE}", "gone.yaml: there is no such file"),
        (f"caf\xe9\n{OPEN}{CLOSE}", "not UTF-8"),
    ],
)
def test_a_mistaken_page_is_left_alone(text, message):
    PAGE.write_text(text, encoding="latin-1")
    assert message in command("diagram --update page.md", exits=2).stderr
    assert PAGE.read_text(encoding="latin-1") == text


def test_a_direction_on_the_command_line_and_in_a_marker(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<!-- fsm diagram: LR -->\n<!-- /fsm diagram -->\n")
    command(f"diagram --update {page}")
    drawn = command("diagram --direction lr").stdout
    assert drawn.startswith("flowchart LR")
    assert drawn in page.read_text()
