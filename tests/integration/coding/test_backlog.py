"""A night's backlog from `fsm init --backlog`, with the real programs and a scripted model."""

import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from support.coding_models import Shell
from support.command_line import invoke
from support.repositories import NO_CONFIGURATION, files_on, git, repository

PROJECT = {
    "colors.txt": "black\n",
    "money.py": "def fmt(cents):\n    return f'{cents / 100:.2f}'\n",
    "test_money.py": "import money\ndef test_it():\n    assert money\n",
    ".gitignore": "__pycache__\n",
    "Makefile": f"test:\n\t{shlex.quote(sys.executable)} -m pytest -q -p no:cacheprovider\n",
}
STORIES = """
      - {name: red, run: *story, instructions: STORY-RED}
      - {name: blue, run: *story, instructions: STORY-BLUE}
      - {name: rename, run: *story, instructions: STORY-RENAME}
      - {name: receipt, run: *story, instructions: STORY-RECEIPT}
      - {name: magic, run: *story, instructions: STORY-MAGIC, critical: false}
      - {name: total, run: *story, instructions: STORY-TOTAL, needs: cart}
      - {name: cart, run: *story, instructions: STORY-CART}
"""
FIX_RECEIPT = "sed -i s/fmt/show/ test_receipt.py"
EDITS = {
    "RED": "echo red >> colors.txt",
    "BLUE": "echo blue >> colors.txt",
    "RENAME": "sed -i s/fmt/show/ money.py",
    "RECEIPT": "echo 'from money import fmt' > test_receipt.py",
    "MAGIC": "echo 'assert 1 == 2' > test_magic.py",
    "CART": "echo 'PRICES = [2, 3]' > cart.py",
    "TOTAL": "echo 'from cart import PRICES' > test_total.py",
}


def scripts():
    """Each pair is at work at once, so that neither sees the other's change."""
    pairs = threading.Barrier(2, timeout=600), threading.Barrier(2, timeout=600)
    unmet = {"RED": pairs[0], "BLUE": pairs[0], "RENAME": pairs[1], "RECEIPT": pairs[1]}

    def edit(story):
        if barrier := unmet.pop(story, None):
            barrier.wait()
        return Shell(EDITS[story])

    return {
        "Does the diff": ['{"passed": true}'],
        "conflicts with other work": [Shell("sed -i '/^[<=>]/d' colors.txt"), "Kept both."],
        "it passed alone": [Shell(FIX_RECEIPT), "Followed the new name."],
        **{f"STORY-{story}": [lambda story=story: edit(story), "Done."] for story in EDITS},
    }


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_seven_stories_end_with_main_green_and_no_person(agent, model, tmp_path, monkeypatch):
    for name, value in NO_CONFIGURATION.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(repository(tmp_path / "shop", PROJECT))
    with monkeypatch.context() as installed:
        installed.setattr("shutil.which", lambda name: name == agent)
        invoke("init", "--backlog")
    starter = Path("workflow.yaml").read_text()
    Path("workflow.yaml").write_text(starter[: starter.index("\n      - name: first")] + STORIES)
    model.scripts = scripts()

    invoke("run", "workflow.yaml", "--id", "night")

    files = files_on("main")
    assert sorted(files["colors.txt"].split()) == ["black", "blue", "red"]
    assert files["test_receipt.py"] == "from money import show"
    assert "test_total.py" in files and "test_magic.py" not in files
    assert len(git("reflog", "main").splitlines()) == 2
    git("worktree", "add", "-q", "--detach", tmp_path / "each")
    for commit in git("rev-list", "main").split():
        git("checkout", "-q", commit, folder=tmp_path / "each")
        subprocess.run(["make", "test"], cwd=tmp_path / "each", check=True, capture_output=True)

    status = invoke("status", "night").stdout
    assert "degraded" in status and "It is in main." in status
