import re
import subprocess
import sys

import pytest

import fsm
from fsm import classify
from fsm.adapters import open_store
from fsm.ports.handle import CommandError

BUILD = "".join(f"cc -c part{n}.c -o part{n}.o\n" for n in range(400))


def failure_lines(printed):
    return CommandError(1, printed).printed()


def summary_line(reason):
    """As an escalation lists an earlier try."""

    def work(attempt):
        raise fsm.StageError("logic", reason if attempt.number == 1 else "at last")

    with open_store("memory:") as store:
        stop = fsm.run(fsm.Workflow("w", [fsm.Stage("s", work)]), store).escalation
    return re.search(r"attempt 1.*?: logic: ?(.*)", str(stop))[1]


def run_pytest(folder, source):
    (folder / "test_sums.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "--color=yes", "-p", "no:cacheprovider"]
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_failing_test(tmp_path):
    ended = run_pytest(tmp_path, "def test_total():\n    status = 503\n    assert status == 200\n")
    told = failure_lines(ended.stdout)
    assert told.splitlines()[:4] == [
        "___ test_total ___",
        ">       assert status == 200",
        "E       assert 503 == 200",
        "test_sums.py:3: AssertionError",
    ]
    failure = classify(CommandError(ended.returncode, ended.stderr, ended.stdout))
    assert failure.kind == "unknown"
    assert "session starts" not in failure.reason
    for reason in ended.stdout, told, failure.reason:
        assert summary_line(reason) == "FAILED test_sums.py::test_total - assert 503 == 200"


def test_a_test_file_that_does_not_compile(tmp_path):
    told = failure_lines(run_pytest(tmp_path, "def test_total(:\n").stdout)
    assert "test_sums.py" in told
    assert summary_line(told).startswith("E SyntaxError")


def test_an_error_deep_in_a_build():
    error = "sum.c:4:2: error: 'n' undeclared\n    4 |  n++;\n"
    told = failure_lines(f"{BUILD}{error}{BUILD}make: *** [all] Error 1\n")
    assert error in told
    assert len(told.splitlines()) < 10
    assert summary_line(told) == "sum.c:4:2: error: 'n' undeclared"


def test_short_output_loses_only_its_colours_and_blank_lines():
    assert failure_lines("\x1b[1m100%\x1b[0m\r\n\r\nadd a title\r\n") == "100%\nadd a title"


def test_long_output_that_names_no_failure_keeps_its_ends():
    told = failure_lines(f"first\n{BUILD * 100}last")
    assert (told[:5], told[-4:], len(told) <= 3_000) == ("first", "last", True)


@pytest.mark.parametrize(
    ("reason", "line"),
    [
        ("CommandError: exit 3: no seats", "CommandError: exit 3: no seats"),
        ("CommandError: exit 3: starting\nno seats", "no seats"),
        ("CommandError: exit 2: no seats\nafter printing: ./book.sh", "no seats"),
        ("Too long.\nCut the second part.", "Too long."),
        ("Traceback (most recent call last):\n  File 'a'\n    f()\nKeyError: 'n'", "KeyError: 'n'"),
        ("x" * 300, "x" * 197 + "..."),
    ],
)
def test_summaries(reason, line):
    assert summary_line(reason) == line
