import runpy
import sys
from pathlib import Path

import pytest

from support.command_line import invoke, invoke_json

EXAMPLE = Path(__file__).parents[2] / "specs" / "examples" / "research" / "research.py"
STORE = "--store", "research.db"


@pytest.fixture
def research(tmp_path, monkeypatch, capsys):
    def research(*words):
        monkeypatch.setattr(sys, "argv", [str(EXAMPLE), *words])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    return research


def test_it_publishes_once_approved(research):
    assert research("tides").startswith("escalated")
    assert not Path("tides.md").exists()
    invoke("resolve", "tides", "approve", *STORE)

    assert research("tides") == "tides.md\n"
    assert Path("tides.md").read_text().count("[note ") == 3
    items = invoke_json("status", "tides", *STORE)["stages"]["dig"]["tasks"]
    assert [item["attempts"] for item in items.values()] == [1, 1, 2]


def test_a_private_run_publishes_nothing(research):
    research("seasons", "--private")
    invoke("resolve", "seasons", "approve", *STORE)

    assert "opposite seasons. [note 2]" in research("seasons", "--private")
    assert not Path("seasons.md").exists()
