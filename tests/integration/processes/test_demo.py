import re
import shutil
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[3] / "specs/examples/demo"


def play(folder):
    """What the demo shows, and the counts at its end."""
    command = [sys.executable, folder / "demo.py"]
    shown = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, timeout=300)
    story, _, counts = shown.partition("Counted by the server:")
    return story, {what: int(count) for what, count in re.findall(r"(\w.*?) +(\d+)\n", counts)}


def test_the_agent_gets_through_its_three_troubles_with_one_refund_and_no_person():
    story, counts = play(DEMO)

    in_order = [
        "503 Service Unavailable",
        "PAYS 40 euros",
        "is killed",
        "whether order 1042 was refunded: yes",
        "refunded 400 euros",
        "the refund was 40 euros, not 400",
        'ends with "Sorry about your teapot. We have refunded 40 euros."',
    ]
    assert re.search(".*".join(map(re.escape, in_order)), story, re.S), story
    assert "Traceback" not in story
    assert counts == {
        "Model requests that failed": 4,
        "Model answers paid for twice": 0,
        "Refunds that the model asked for": 2,
        "Refunds paid": 1,
        "People called": 0,
    }


def test_the_counts_show_the_harm_when_the_agent_loses_its_decorators(tmp_path):
    copy = shutil.copytree(DEMO, tmp_path / "demo")
    agent = copy / "agent.py"
    bare = re.sub(r"(?m)^@fsm\..*\n", "", agent.read_text())
    agent.write_text(bare.replace("returns=Reply", 'returns=Reply, uses=fsm.Service("model")'))

    _, counts = play(copy)

    assert counts["Refunds paid"] > 1
    assert counts["Model answers paid for twice"] > 0
    assert counts["People called"] == 1
