import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[3] / "specs/examples/demo/demo.py"


def test_the_demo_recovers_from_each_of_its_failures(tmp_path):
    shown = subprocess.check_output([sys.executable, DEMO], stderr=subprocess.STDOUT, text=True)
    before, _, after = shown.partition("Killed.")
    assert "[report] logic failure: it counts 64 orders, but the shop has 60" in before
    assert "429" in before
    assert "[fetch]" not in after
    assert "[report] attempt" not in after
    assert "60 orders brought in" in after
    assert "served 5 pages of 5" in after
    assert not list(tmp_path.iterdir())
