"""Pipes, encodings, terminals and imports: what only a real process shows."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
from pathlib import Path

from support.command_line import FSM, execute, finished, offered, started, write_workflow

NOISY = """
import atexit, os, subprocess, sys
print("on import")
atexit.register(print, "at exit")

def work(attempt):
    print("by print")
    os.write(1, b"by descriptor\\n")
    subprocess.run(["echo", "by a child"])
    return 1
"""


def test_nothing_that_a_handler_prints_reaches_the_json():
    Path("noisy.py").write_text(NOISY)
    write_workflow({"name": "work", "run": {"call": "noisy:work"}})
    result = execute("run", "flow.json", "--json")
    assert json.loads(result.stdout)["outputs"] == {"work": 1}
    for noise in "on import", "by print", "by descriptor", "by a child", "at exit":
        assert noise in result.stderr
    assert json.loads(execute("check", "flow.json", "--json").stdout)["valid"]


def test_a_closed_pipe_is_no_traceback():
    write_workflow({"name": "work", "run": "true"})
    execute("run", "flow.json", "--id", "r")
    reader, writer = os.pipe()
    os.close(reader)
    for words in ["log", "r"], ["resume", "r", "--json"], ["status", "none", "--json"]:
        stderr = execute(*words, stdout=writer, code=1).stderr
        assert "Traceback" not in stderr
        assert "BrokenPipe" not in stderr
    os.close(writer)


def test_text_that_the_terminal_cannot_encode_is_escaped():
    write_workflow({"name": "潮", "run": "echo 汐"})
    result = execute("run", "flow.json", env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert "Output of \\u6f6e:\n  \\u6c50" in result.stdout


def test_the_printed_commands_work_in_a_real_shell():
    write_workflow({"name": "ship", "run": "echo shipped", "approval": "before"})
    words = "--id", "-it's $HOME `id` *", "--store", "my runs/a;b.db"
    commands = offered(execute("run", "flow.json", *words, code=3).stdout)
    script = f'fsm() {{ {shlex.join(FSM)} "$@"; }}; {commands["approve"]}; {commands["resume"]}'
    assert "  shipped" in subprocess.check_output(["sh", "-ec", script], text=True)


def test_a_terminal_shows_the_wait_counting_down_and_gets_its_cursor_back():
    write_workflow({"name": "[bold]x", "run": "exit 75"}, wait=200)
    screen, terminal = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "100"}
    shown = b""
    with started("run", "flow.json", stderr=terminal, env=environment) as process:
        os.close(terminal)
        while len(set(re.findall(rb"waiting (\d+\.\d)s(?! to)", shown))) < 3:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGTERM)
        while b"Interrupted" not in shown:
            shown += os.read(screen, 4096)
        finished(process, 143)
    os.close(screen)
    assert b"[bold]x" in shown
    assert b"after attempt 1" in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")


def test_help_and_status_import_no_heavy_library():
    write_workflow({"name": "work", "run": "true"})
    execute("run", "flow.json", "--id", "r")
    for words in ["--help"], ["status", "r"]:
        report = execute(*words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
        assert "click" in imported
        assert not imported & {"rich", "jinja2", "jsonschema", "graphviz", "mcp", "temporalio"}
