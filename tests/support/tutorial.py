"""Follows docs/tutorial.md as a reader does: saves its files, and types its commands."""

import os
import re
import subprocess

from .pages import DOCS


def follow(programs, folder, environment):
    """Checks what each command prints, and gives its exit code. `programs` has python and fsm."""
    environment = environment | {"PATH": f"{programs}{os.pathsep}{environment['PATH']}"}
    page = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    exits = []
    for language, block in re.findall(r"(?ms)^```(python|console)\n(.*?)^```", page):
        if language == "python":
            (folder / re.match(r"# (\w+\.py)\n", block)[1]).write_text(block)
            continue
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$\n].*\n)*)", block):
            ended = subprocess.run(
                command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
            )
            pattern = ".*".join(map(re.escape, shown.split("...")))
            assert re.fullmatch(pattern, ended.stdout, re.S), (command, ended.stdout, ended.stderr)
            assert "Traceback" not in ended.stderr, (command, ended.stderr)
            exits.append((command, ended.returncode))
    return exits
