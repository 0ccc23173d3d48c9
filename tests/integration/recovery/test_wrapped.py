"""The measures of a wrapped client pass their own checks. Nothing here asserts a speed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def figures(case, folder, **options):
    command = [sys.executable, "-m", "bench.worker", f"wrapped:{case}", folder, json.dumps(options)]
    ended = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


def test_requests_are_timed(tmp_path):
    timed = figures("calls", tmp_path, subject="ours", setting="default", kind="async", size=1)

    assert timed.keys() == {"bare", "added"}


def test_a_worker_has_all_its_agents_at_the_provider_at_once(tmp_path):
    assert figures("agents", tmp_path, subject="ours", size=20)["peak"] > 0


def test_the_log_has_a_conversation_s_text_only_a_few_times(tmp_path):
    """With each request kept whole, it would have it 10 times more."""
    sizes = figures("log", tmp_path, size=20)

    assert 1 < sizes["log"] / sizes["text"] < 6
