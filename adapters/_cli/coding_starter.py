"""Fills in the workflow of `fsm init --coding` for the project in a folder."""

import re
import shutil
from pathlib import Path

_EDITING_ARGS = {
    "claude": "[--permission-mode, acceptEdits, --allowedTools, Bash]",
    "codex": "[--sandbox, workspace-write]",
}
# A planner or a reviewer tries the tests unasked, and the run would stop if that were denied.
_RUNNING_ARGS = {"claude": "[--allowedTools, Bash]", "codex": _EDITING_ARGS["codex"]}
_TESTS_BY_FILE = {
    "package.json": "npm test",
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
}


def coding_starter(folder: Path) -> tuple[str, str]:
    """The workflow, and what was chosen for it in words."""
    agent = next(filter(shutil.which, _EDITING_ARGS), "claude")
    tests = _test_command(folder.resolve())
    text = Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")
    args = {"ARGS": _EDITING_ARGS[agent], "RUNNING": _RUNNING_ARGS[agent]}
    for mark, value in ({"AGENT": agent, "TESTS": tests} | args).items():
        text = text.replace(f"@{mark}@", value)
    missing = "" if shutil.which(agent) else " (which is not on the PATH)"
    return text, f"It lets {agent}{missing} edit files and run commands, and tests with: {tests}"


def _test_command(folder: Path) -> str:
    makefile = folder / "Makefile"
    if makefile.is_file() and re.search(rb"(?m)^test *:", makefile.read_bytes()):
        return "make test"
    for file, command in _TESTS_BY_FILE.items():
        if (folder / file).is_file():
            return command
    if (folder / ".git").exists() and (folder / ".venv/bin/python").exists():
        return '"$FSM_CHECKOUT/.venv/bin/python" -m pytest'
    return "python3 -m pytest"
