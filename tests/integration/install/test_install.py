"""Installs the package as users do, outside the checkout, and runs the starter and tutorial."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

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
    """Built from Git, as `pip install git+URL` builds it, in the environment that is to get it."""
    folder = tmp_path_factory.mktemp("venv")
    call(sys.executable, "-m", "venv", folder)
    call(folder / "bin/pip", "wheel", "--no-deps", "-w", folder, f"git+{repository.as_uri()}")
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel):
    call(wheel.parent / "bin/pip", "install", "--no-compile", wheel)
    return wheel.parent / "bin"


@pytest.fixture(scope="module")
def with_extras(wheel, tmp_path_factory):
    """The wheel, with this environment's packages. Python ignores the editable install in those."""
    folder = tmp_path_factory.mktemp("extras")
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    call(wheel.parent / "bin/pip", "--python", folder, "install", "--no-deps", wheel)
    [packages] = folder.glob("lib/*/site-packages")
    borrowed = [path for path in sys.path if path.endswith("site-packages")]
    (packages / "borrowed.pth").write_text("\n".join(borrowed))
    return folder / "bin"


def test_the_wheel_holds_every_module_and_data_file_and_nothing_else(wheel, repository):
    sources = {
        f"{target}/{file.relative_to(repository / folder).as_posix()}"
        for folder, target in PACKAGES.items()
        for file in (repository / folder).rglob("*")
        if file.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources


def test_init_then_run(installed, tmp_path):
    call(installed / "fsm", "init", cwd=tmp_path)
    state = json.loads(call(installed / "fsm", "run", "workflow.yaml", "--json", cwd=tmp_path))
    assert state["status"] == "done"
    assert state["stages"]["fetch"]["attempts"] == 2


def test_every_subcommand_has_help_without_the_extras(installed, tmp_path):
    listed = call(installed / "fsm", "--help").partition("Commands:")[2]
    names = re.findall(r"(?m)^  (\w+) ", listed)
    script = (  # in one process, as each start takes a second
        "import sys, importlib.metadata as m\n"
        "for sys.argv[1:] in [[name, '--help'] for name in sys.argv[1:]]:\n"
        "    try: m.entry_points(group='console_scripts')['fsm'].load()()\n"
        "    except SystemExit as end: assert not end.code"
    )
    shown = call(installed / "python", "-c", script, *names, cwd=tmp_path)
    assert len(names) > 20
    assert re.findall(r"Usage: \S+ (\w+)", shown) == names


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


IN_THE_CHECKOUT = """
import fsm.adapters
from fsm.adapters import open_store

flow = fsm.Workflow("flow", [fsm.Stage("only", lambda attempt: "fine")])
print(fsm.__file__, fsm.adapters.__file__, fsm.run(flow, open_store("runs.db")).status, sep="\\n")
"""


def test_python_in_the_checkout_finds_the_installed_adapters(installed, repository, tmp_path):
    """Python puts the current folder first, so there `fsm/` hides the installed package."""
    checkout = shutil.copytree(repository, tmp_path / "checkout")
    [packages] = installed.parent.glob("lib/*/site-packages")

    assert call(installed / "python", "-c", IN_THE_CHECKOUT, cwd=checkout).splitlines() == [
        str(checkout / "fsm/__init__.py"),
        str(packages / "fsm/adapters/__init__.py"),
        "done",
    ]


def test_each_command_prints_what_the_tutorial_shows(with_extras, tmp_path):
    exits = tutorial.follow(with_extras, tmp_path, ENVIRONMENT)

    assert [command for command, code in exits if code] == ["TROUBLE=kill python refund.py 3"]
    assert sorted(file.name for file in tmp_path.glob("receipt-*")) == ["receipt-3", "receipt-4"]


def test_a_workflow_file_and_a_program_lose_nothing_to_disturbances(installed, tmp_path):
    trials = ROOT / "tests" / "faults" / "trials.py"
    shown = call(installed / "python", trials, "--trials", "1", cwd=tmp_path)
    assert f"Testing {installed.parent}" in shown
    assert "0 of 1 trials failed" in shown
    assert "'kills'" in shown
