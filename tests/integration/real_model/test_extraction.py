"""Runs the extraction example as a user does: a copy of its folder, and the real models."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store

ROOT = Path(__file__).parents[3]
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
FALLBACK_GETS_IT = True, False, True, True, False  # by itself, for each of the five messages


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "specs/examples/extraction", tmp_path / "extraction")


def python(folder, *arguments):
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | QUIET,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_a_message_becomes_an_order_or_goes_to_a_person_after_every_attempt(folder):
    """What the first model samples differs between CPUs. The fallback samples nothing."""
    shown = python(folder, "extract.py")

    results = re.findall(r"^  \w+ at attempt \d+: (\S+)$", shown, re.M)
    assert len(results) == 5, shown
    attempts = []
    with open_store(folder / "orders.db") as store:
        for run_id, rescued in zip(results, FALLBACK_GETS_IT, strict=True):
            state = fsm.load(store, run_id)
            attempts.append(state.stages["order"].attempts)
            assert not fsm.replay(store, run_id).diverged
            if state.status == "done":
                order = state.outputs["order"]
                [message] = re.findall(rf"^(.+)\n  .+\n  .+: {run_id}$", shown, re.M)
                assert list(map(type, order.values())) == [str, int, str]
                assert order["customer"] in message and order["city"] in message
            else:
                assert not rescued, shown
                assert (state.escalation.signal, attempts[-1]) == ("ATTEMPTS_EXHAUSTED", 4), shown
    assert max(attempts) > 1, "no answer was rejected, so nothing was tried again"


def test_a_message_with_no_order_goes_through_the_fallback_and_then_to_a_person(folder):
    shown = python(folder, "extract.py", "?")

    assert "attempt 4 (field-by-field): logic" in shown
    assert "blocked at attempt 4" in shown


def test_the_measurement_has_the_rows_of_the_page(folder):
    def names(table):
        return re.findall(r"^\| (.+?) \| \d+ \(\d+%\) \| \d+ \(\d+%\) \|$", table, re.M)

    measured = names(python(folder, "measure.py", "2"))

    assert measured
    assert measured == names((ROOT / "docs/stages.md").read_text())
