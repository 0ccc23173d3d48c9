"""The recovery benchmark's page is current. tests/integration/recovery runs its subjects."""

import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]

SUBJECT = """
def default():
    return _shared()

def advised():
    retry = 1  # recovery
    return _shared(retry)  # recovery

raised = advised

def _shared():
    return "store"  # recovery
"""


def test_the_page_and_the_readme_match_the_results():
    command = [sys.executable, "-m", "bench.recovery", "--check"]

    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert (ended.returncode, ended.stderr) == (0, "")


def test_a_setting_has_its_own_marked_lines_and_those_of_what_it_uses():
    count = runpy.run_path(str(ROOT / "bench" / "recovery" / "lines.py"))["count"]

    assert [count(SUBJECT, name) for name in ("default", "advised", "raised")] == [1, 3, 3]
