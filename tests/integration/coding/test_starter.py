"""`fsm init --coding` as a new user tries it, with the real programs and a scripted model."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support.coding_models import Error, Shell
from support.command_line import invoke, offered, paste
from support.repositories import NO_CONFIGURATION, checkout_state, files_on, git, repository

PROJECT = {
    "prices.py": "def total(prices):\n    return max(prices)\n",
    "test_prices.py": "from prices import total\ndef test_it():\n    assert total([2, 3]) == 5\n",
    "Makefile": f"test:\n\t{shlex.quote(sys.executable)} -m pytest -q\n",
}


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_failing_test_becomes_a_reviewed_branch(agent, model, tmp_path, monkeypatch, clock):
    for name, value in NO_CONFIGURATION.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(repository(tmp_path / "shop", PROJECT))
    Path("notes.txt").write_text("not committed")
    model.replies += [
        Shell("touch scratch && rm scratch"),  # as the tests might; it takes a permission
        "Mend total in prices.py.",
        Shell("sed -i 's/max(prices)/prices[0]/' prices.py; echo once >> scratch.txt"),
        Error(529, "overloaded_error", "Overloaded"),
        "It now takes the first price.",
        Shell("sed -i 's/max(prices)/sum(prices)/' prices.py"),  # fits only the clean file
        "It now adds the prices up.",
        json.dumps({"passed": True, "reason": "A sum is right."}),
    ]

    with monkeypatch.context() as installed:
        installed.setattr("shutil.which", lambda name: name == agent)
        run = offered(invoke("init", "--coding").stdout)["run"]
    before = checkout_state()
    asked = paste(f"{run} --id t1", code=3)
    done = paste(offered(asked.stdout)["approve"])

    assert "without your uncommitted changes to notes.txt" in asked.stderr
    assert "prices.py | 2 +-" in asked.stdout and "It now adds the prices up." in asked.stdout
    assert model.replies == []
    assert "Mend total in prices.py." in model.asked(2)
    assert "assert 2 == 5" in model.asked(5)
    assert "none of the earlier tries' edits" in model.asked(5)
    assert "+    return sum(prices)" in model.asked(7)
    assert files_on("refs/fsm/t1/" + wrong_attempt())["scratch.txt"] == "once"
    assert git("diff", "--name-only", "main", "fsm/t1") == "prices.py"
    assert git("log", "--format=%s", "main..fsm/t1") == "implement (run t1 of ticket)"
    assert checkout_state() == before

    assert "git merge fsm/t1" in done.stdout
    git("merge", "fsm/t1")
    subprocess.run(["make", "test"], check=True, capture_output=True)


def wrong_attempt():
    return git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/fsm/t1").split()[0]
