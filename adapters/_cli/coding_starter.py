"""Fills in the workflows of `fsm init --coding` and `--backlog` for the project in a folder."""

import json
import re
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fsm import StageError

_EDITING_ARGS = {
    "claude": "[--permission-mode, acceptEdits, --allowedTools, Bash]",
    "codex": "[--sandbox, workspace-write]",
}
# A planner or a reviewer tries the tests unasked, and the run would stop if that were denied.
_RUNNING_ARGS = {"claude": "[--allowedTools, Bash]", "codex": _EDITING_ARGS["codex"]}
_NODE_INSTALLS = {"pnpm-lock.yaml": "pnpm install", "yarn.lock": "yarn install"}
# A project that names one of these may have syntax in its .js files that Node cannot read.
_TRANSPILERS = r"babel|react|jsx|flow-bin|vite|webpack|esbuild|rollup|parcel|swc|\"next\""


class Project(NamedTuple):
    tests: str
    test_files: tuple[str, ...]
    syntax: str = ""  # a command that fails if a changed file cannot be parsed
    setup: str = ""


def coding_starter(folder: Path, *, backlog: bool = False) -> tuple[str, str]:
    """The workflow, and what was chosen for it in words."""
    agent = next(filter(shutil.which, _EDITING_ARGS), "claude")
    found, branch = project(folder), _branch(folder) if backlog else ""
    marks = {
        "AGENT": agent,
        "ARGS": _EDITING_ARGS[agent],
        "RUNNING": _RUNNING_ARGS[agent],
        "TESTS": found.tests,
        "TEST_FILES": json.dumps(found.test_files),
        "SYNTAX": found.syntax,
        "SETUP": found.setup,
        "BRANCH": json.dumps(branch),
    }
    name = "backlog_starter.yaml" if backlog else "coding_starter.yaml"
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    if not found.syntax:
        text = re.sub(r".*#.*\n.*\n.*@SYNTAX@\n", "", text)
    if not found.setup:
        text = text.replace(" |\n    @SETUP@", "")
    text = re.sub(r"@([A-Z_]+)@", lambda mark: marks[mark[1]], text)
    missing = "" if shutil.which(agent) else " (which is not on the PATH)"
    choices = f"It lets {agent}{missing} edit files and run commands, and tests with: {found.tests}"
    if backlog:
        choices += f"\nWhat passes lands on {branch}. Write your stories into it."
    return text, choices


def _branch(folder: Path) -> str:
    from .._workspace.git import Git

    with suppress(StageError):
        return Git(folder)("symbolic-ref", "--short", "HEAD")
    return "main"


def project(folder: Path) -> Project:
    if _is_node(folder):
        found = _node(folder)
    elif (folder / "Cargo.toml").is_file():
        found = Project("cargo test", ("tests/",))
    elif (folder / "go.mod").is_file():
        found = Project("go test ./...", ("*_test.go",))
    else:
        found = _python(folder)
    has_target = re.search(r"(?m)^test *:", _text(folder / "Makefile"))
    return found._replace(tests="make test") if has_target else found


def _is_node(folder: Path) -> bool:
    """A Python project may have a package.json for its tools."""
    manifest = _text(folder / "package.json")
    has_tests = re.search(r'"test" *:', manifest) and "no test specified" not in manifest
    return bool(has_tests or (manifest and not (folder / "pyproject.toml").exists()))


def _node(folder: Path) -> Project:
    managers = (command for lock, command in _NODE_INSTALLS.items() if (folder / lock).exists())
    setup = _if_changed("'*package.json'", next(managers, "npm install"))
    manifests = folder / "package.json", *folder.glob("[!n]*/*/package.json")  # not node_modules
    is_plain = not any(re.search(_TRANSPILERS, _text(file)) for file in manifests)
    syntax = _on_changed("'*.js' '*.mjs' '*.cjs'", "node --check") if is_plain else ""
    test_files = "*.test.*", "*.spec.*", "*[-_]test.*js", "test[-_]*.*js", "test.*js"
    kept = *test_files, "test/", "tests/", "__tests__/", "package.json"
    return Project("npm test", kept, syntax, setup)


def _python(folder: Path) -> Project:
    venvs = (f"{name}/bin/python" for name in (".venv", "venv", "env"))
    python = next((path for path in venvs if (folder / path).exists()), "python3")
    setup = ""
    if python.startswith(".venv") and (folder / "uv.lock").exists():
        setup = _if_changed("uv.lock", "uv sync")
    elif python != "python3" and (folder / "requirements.txt").exists():
        setup = _if_changed("requirements.txt", f"{python} -m pip install -r requirements.txt")
    syntax = _on_changed("'*.py'", f"{python} -m py_compile")
    tests = f"{python} -m {_python_runner(folder, python)}"
    return Project(tests, ("test_*.py", "*_test.py", "tests.py"), syntax, setup)


def _python_runner(folder: Path, python: str) -> str:
    """unittest only if pytest is missing, and if it would find every test."""
    files = [*folder.glob("test*.py"), *folder.glob("test*/**/test*.py")]
    places = {file.parent.relative_to(folder) for file in files}
    if len(places) != 1 or not all("TestCase" in _text(file) for file in files):
        return "pytest"
    asking = f"{python} -c 'import pytest'"
    if subprocess.run(asking, shell=True, cwd=folder, capture_output=True).returncode == 0:
        return "pytest"
    return f"unittest discover -s {shlex.quote(str(places.pop()))}"


def _if_changed(files: str, install: str) -> str:
    return f'git diff --quiet "$FSM_BASE" -- {files} || {install}'


def _on_changed(files: str, command: str) -> str:
    changed = f'git diff -z --name-only --relative --diff-filter=d "$FSM_BASE" -- {files}'
    return f"{changed} | xargs -0 -r -n1 {command} || exit 1"


def _text(file: Path) -> str:
    return file.read_text(errors="replace") if file.is_file() else ""
