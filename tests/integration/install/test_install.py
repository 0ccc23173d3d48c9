"""Installs the package as users do, outside the checkout, and runs the starter."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from fsm.adapters._cli import COMMANDS
from support import tutorial

ROOT = Path(__file__).parents[3]
PACKAGES = {"fsm": "fsm", "adapters": "fsm/adapters"}  # folder: where it installs
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("PYTHON", "GIT_DIR", "GIT_INDEX", "GIT_WORK", "COV"))
}


def call(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def new_environment(folder):
    call(sys.executable, "-m", "venv", folder)
    return folder / "bin"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The sources as they are now, committed, with no leftovers of earlier builds."""
    copy = tmp_path_factory.mktemp("repository")
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / file, copy)
    author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    call("git", "init", cwd=copy)
    call("git", "add", ".", cwd=copy)
    call("git", *author, "-c", "commit.gpgsign=false", "commit", "-m", "Sources", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(new_environment(folder / "venv") / "pip", "wheel", "--no-deps", "-w", folder, repository)
    return next(folder.glob("*.whl"))


def install(source, folder):
    programs = new_environment(folder)
    call(programs / "pip", "install", "--no-compile", source)
    return programs


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("venv"))


def test_the_wheel_holds_every_module_and_data_file_and_nothing_else(wheel, repository):
    sources = {
        f"{target}/{file.relative_to(repository / folder).as_posix()}"
        for folder, target in PACKAGES.items()
        for file in (repository / folder).rglob("*")
        if file.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_then_run(source, installed, repository, tmp_path):
    if source == "git":
        installed = install(f"git+{repository.as_uri()}", tmp_path / "venv")
    call(installed / "fsm", "init", cwd=tmp_path)
    state = json.loads(call(installed / "fsm", "run", "workflow.yaml", "--json", cwd=tmp_path))
    assert state["status"] == "done"
    assert state["stages"]["fetch"]["attempts"] == 2


def test_the_tutorial_needs_nothing_else(installed, tmp_path):
    assert dict(tutorial.follow(installed, tmp_path))["python refund.py 4"] == 0


def test_every_subcommand_has_help_without_the_extras(installed, tmp_path):
    script = (
        "from fsm.adapters._cli import COMMANDS, main\n"
        "for name in COMMANDS: main([name, '--help'], 'fsm', standalone_mode=False)"
    )
    shown = call(installed / "python", "-c", script, cwd=tmp_path)
    assert re.findall(r"Usage: fsm (\w+)", shown) == list(COMMANDS)


def test_beside_a_users_own_adapters_package(installed, tmp_path):
    (tmp_path / "adapters").mkdir()
    (tmp_path / "adapters/__init__.py").write_text("def work(attempt):\n    return 'mine'\n")
    call(installed / "fsm", "init", cwd=tmp_path)
    with (tmp_path / "workflow.yaml").open("a") as workflow:
        workflow.write('  - {name: own, run: {call: "adapters:work"}}\n')
    # With -m, the user's folder comes first on the path.
    for program in [installed / "fsm"], [installed / "python", "-m", "fsm.adapters._cli"]:
        state = json.loads(call(*program, "run", "workflow.yaml", "--json", cwd=tmp_path))
        assert state["outputs"]["own"] == "mine"


def test_a_workflow_file_and_a_program_lose_nothing_to_disturbances(installed, tmp_path):
    trials = ROOT / "tests" / "faults" / "trials.py"
    shown = call(installed / "python", trials, "--trials", "1", cwd=tmp_path)
    assert f"Testing {installed.parent}" in shown
    assert "0 of 1 trials failed" in shown
    assert "'kills'" in shown
