import subprocess
import sys
from pathlib import Path

from support import tutorial


def test_each_command_prints_what_the_tutorial_shows(tmp_path):
    programs = Path(sys.executable).parent

    exits = tutorial.follow(programs, tmp_path)

    assert [command for command, code in exits if code] == [
        "TROUBLE=kill python refund.py 2",
        "fsm replay order-2 --policy strict.yaml",
    ]
    assert sorted(file.name[-1] for file in tmp_path.glob("receipt-*")) == ["2", "3", "4"]
    report = [programs / "fsm", "report", "order-2", "-o", "report.html"]
    subprocess.run(report, cwd=tmp_path, check=True)
    assert "its process died" in (tmp_path / "report.html").read_text()
