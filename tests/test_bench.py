"""The benchmark's own cases still run, and its page is current. Nothing here asserts a speed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def python(*words):
    return subprocess.run([sys.executable, *words], cwd=ROOT, capture_output=True, text=True)


def printed(*words):
    ended = python(*words)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def figures(case, folder, **options):
    return json.loads(printed("-m", "bench.worker", case, folder, json.dumps(options)))


def test_the_page_and_the_chart_match_the_results():
    assert printed("-m", "bench", "--check") == ""


@pytest.mark.slow
@pytest.mark.parametrize("case", ["ours/default", "ours/steps", "raw/default"])
def test_a_step_or_a_stage_without_gates_is_one_commit(case, tmp_path):
    subject, setting = case.split("/")

    line = figures("line:run", tmp_path, subject=subject, setting=setting, stages=3)

    assert line["commits"] == 1


@pytest.mark.slow
def test_a_gate_is_one_commit_and_a_wait_that_is_already_over_is_none(tmp_path):
    line = figures("line:run", tmp_path, subject="ours", setting="default", stages=5, gated=True)

    assert line["commits"] == (7 + 6) / 5  # five stages take seven attempts and six checks


GROWTH = "reading team items large_input earlier_outputs shell_line commands_at_once answers crowd"
GROWTH += " finding"


@pytest.mark.slow
@pytest.mark.parametrize("case", [*(f"growth:{name}" for name in GROWTH.split()), "cold:ours"])
def test_a_case_passes_its_own_checks(case, tmp_path):
    assert min(figures(case, tmp_path, size=3).values()) > 0


@pytest.mark.parametrize(
    ("outputs", "fault"),
    [("[work.do(0)[:-1]]", "the outputs are not"), ("work.outputs", "not often enough")],
)
def test_a_run_that_skips_work_ends_the_benchmark(outputs, fault):
    ended = python("-c", f"from bench.work import Work; work = Work(1); work.check({outputs})")

    assert ended.returncode == 1
    assert fault in ended.stderr


MERGE = """
import json, pathlib, sys
from bench import __main__ as bench
for name in "RESULTS", "PAGE", "CHART":
    original = getattr(bench, name)
    setattr(bench, name, copy := pathlib.Path(sys.argv[1], original.name))
    copy.write_text(original.read_text())
bench.FULL = bench.FULL | {"some": 2, "many": 3}
sys.argv[1:] = "answers", "--publish", "--rounds", "1"
bench.main()
"""


@pytest.mark.slow
def test_one_measure_is_merged_into_the_results(tmp_path):
    printed("-c", MERGE, tmp_path)

    before, after = (
        json.loads((d / "results.json").read_text()) for d in (ROOT / "bench", tmp_path)
    )
    assert after["samples"] == before["samples"] | {"answers": after["samples"]["answers"]}
    assert after["versions"] == before["versions"]
    page = (tmp_path / "performance.md").read_text()
    assert " ms at 3 | " in page
    assert "`answers`: measured on" in page


@pytest.mark.slow
def test_the_profile_shows_time_bytes_and_imports():
    profile = printed("-m", "bench", "profile", "--quick")

    assert "| Deciding in `transitions` |" in profile
    assert "| The output | 200 (" in profile
    assert "| `fsm` |" in profile
