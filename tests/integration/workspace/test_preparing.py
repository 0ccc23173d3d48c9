"""Tests see the run's own code and no ignored file of the work's, and must be able to start."""

import json
import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import fsm
from fsm.adapters import load_workflow
from support.command_line import FSM, invoke
from support.repositories import checkout_state, files_on, git

PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.quote(sys.executable)} -m pytest -q"
PAID = "echo paid >> $OUTSIDE/paid"


def put(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def commit(files):
    put({".gitignore": ".env\nlib/\nbuild/\nnode_modules/\n"} | files)
    git("add", ".")
    git("commit", "-qm", "More")


def own_files():
    return {path: text for path, text in checkout_state()[0].items() if path.name != "flow.json"}


# setuptools' finder, in short. Like that, it comes after the usual ones.
FINDER = """
import importlib.util, sys
MAPPING, NAMESPACES = {"shop": "%s/src/shop"}, {"ns": ["/elsewhere"]}
class Finder:
    def find_spec(name, path, target):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize(
    ("kind", "python"),
    [
        ("path", "PYTHONPATH= .venv/bin/python"),
        ("path", '"$FSM_CHECKOUT/.venv/bin/python"'),
        ("finder", "script"),  # of the environment, which is active
        ("copy", ".venv/bin/python"),
    ],
)
def test_python_imports_the_runs_code(kind, python, run, checkout, monkeypatch):
    commit({"src/shop/__init__.py": "n = 1", "src/gone.py": ""})
    venv.create(".venv", symlinks=True)
    installs = {
        "path": {"shop.pth": f"{checkout}/src"},
        "finder": {"shop.pth": "import __editable__s", "__editable__s.py": FINDER % checkout},
        "copy": {
            "shop/__init__.py": "n = 1",
            "shop-1.dist-info/direct_url.json": json.dumps({"url": checkout.as_uri()}),
        },
    }[kind] | {"dependency.py": ""}
    site = next(Path(".venv").glob("lib/*/site-packages"))
    put({site / name: text for name, text in installs.items()})
    put({".venv/bin/script": f'#!/bin/sh\nexec "{checkout}/.venv/bin/python" -EB "$@"'})
    Path(".venv/bin/script").chmod(0o755)
    monkeypatch.setenv("PATH", f"{checkout}/.venv/bin:{os.environ['PATH']}")
    before = own_files()
    tests = f"{python} -c 'import dependency, shop; assert shop.n == 2' && ! {python} -m gone"
    work = "echo n = 2 > src/shop/__init__.py; rm src/gone.py; touch $(echo .venv/lib/*/*)/new.py"

    assert run({"run": work, "verify": {"tests": tests}}, max_attempts=1).status == "done"
    assert own_files() == before and ".venv/pyvenv.cfg" not in files_on("fsm/r")


def test_node_finds_the_runs_packages_and_not_the_works_patch_of_a_dependency(run, checkout):
    commit({f"packages/{name}/index.js": "module.exports = 1" for name in "abd"})
    put({"node_modules/dep/index.js": "module.exports = 10"})
    Path("node_modules/a").symlink_to("../packages/a")
    Path("node_modules/b").symlink_to(checkout / "packages/b")
    Path("node_modules/d").symlink_to("../packages/d")
    Path("node_modules/c").symlink_to("dep")
    before = own_files()
    tests = "node -p \"require('a') + require('b') + require('c')\" | grep -x 14 && ! node -r d"
    work = "sed -i s/1/2/ packages/*/index.js node_modules/dep/index.js; rm -r packages/d"

    assert run({"run": work, "verify": {"tests": tests}}, max_attempts=1).status == "done"
    assert own_files() == before


def test_tests_see_no_ignored_file_that_the_work_made_and_say_so(run):
    commit({})
    work = "mkdir -p lib; touch lib/fix; [ $FSM_ATTEMPT = 1 ] || echo $FSM_FEEDBACK > fix"
    state = run({"run": work, "verify": {"tests": "test -e lib || test -e fix"}}, {"run": "ls lib"})

    assert "the tests ran without them: lib/fix." in files_on("fsm/r")["fix"]
    assert state.outputs["s2"] == "fix\n"


def test_files_that_a_first_stage_installs_or_a_person_brings_are_seen(run, memory):
    commit({})
    stages = {"run": "mkdir lib; echo true > lib/runner"}, {"run": "true"}
    stages[1]["verify"] = {"tests": "sh lib/runner && test -e .env"}

    assert "cannot start" not in run(*stages, max_attempts=1).escalation.reason
    Path(".fsm/worktrees/r/.env").touch()
    fsm.resolve(memory, "r", "retry")
    assert run().status == "done"


def test_setup_and_copies_serve_work_and_tests_and_are_never_committed(run):
    commit({})
    put({".env": "secret", "lib/data/x": "x"})
    workspace = {"copy": [".en*", "lib"], "setup": "mkdir -p build; cp a build/a; touch lock"}
    work = "cat .env build/a lib/data/x; echo 1 > a; echo fake | tee .env build/a > build/b"
    tests = "grep secret .env && grep 1 build/a && test ! -e build/b"
    state = run({"run": work, "verify": {"tests": tests}}, workspace=workspace, max_attempts=1)

    assert state.outputs == {"s1": "secret0\nx"}
    assert files_on("fsm/r").keys() == {".gitignore", "a"}


def test_work_that_breaks_the_setup_is_rejected(run):
    stage = {"run": "[ $FSM_ATTEMPT = 1 ] && rm a; echo $FSM_FEEDBACK", "verify": {"tests": "true"}}

    assert "set-up command exited with 1" in run(stage, workspace={"setup": "cat a"}).outputs["s1"]


@pytest.mark.parametrize(
    ("workspace", "reason"),
    [
        ({"setup": "echo no network >&2; exit 7"}, "set-up command exited with 7:\nno network"),
        ({"copy": ".env"}, "cannot copy .env: it is not in the checkout"),
        ({"copy": "../*"}, "it is not in the checkout"),
        ({"copy": "flow.json"}, "which would then be committed"),
    ],
)
def test_a_worktree_that_cannot_be_prepared_stops_the_run(workspace, reason, run, tmp_path):
    stage = {"run": PAID, "fallbacks": {"name": "f", "run": PAID}}

    assert reason in run(stage, workspace=workspace).escalation.reason
    assert not (tmp_path / "paid").exists()


FIXTURE = {"conftest.py": "import os, pytest\n@pytest.fixture\ndef database(): os.environ['DB']"}


def in_test(text):
    return {"test_it.py": f"{text}\ndef test_it(): assert 0"}


@pytest.mark.parametrize(
    ("files", "tests", "starts"),
    [
        (in_test(""), PYTEST, True),
        ({}, PYTEST, True),
        (in_test("from cart import tax") | {"cart.py": ""}, PYTEST, True),
        (in_test("import tax") | {"pyproject.toml": '[project]\nname = "tax"'}, PYTEST, True),
        ({"t.js": "require('./tax')"}, "node t.js", True),
        (in_test("import left_pad") | {"requirements.txt": "left-pad>=1"}, PYTEST, False),
        (in_test("import shop.paid") | {"shop/__init__.py": ""}, PYTEST, True),
        ({"test_it.py": "def test_it(database): pass"} | FIXTURE, f"{PYTEST} --color=yes", False),
        ({"t.js": "require('./flow')"}, "node t.js", False),  # flow.json is not committed
        (in_test("import cart") | {"cart.py": "import left_pad"}, PYTEST, False),
        (in_test("") | {"conftest.py": "import os; os.environ['DB']"}, PYTEST, False),
        ({"test_it.py": "def test_it(database): pass"}, f"{PYTEST} --cov-it", False),
        (
            {"t.js": "require('x')", "package.json": '{"dependencies": {"x": "1"}}'},
            "node t.js",
            False,
        ),
        ({"Makefile": "test:\n\tno-such-runner"}, "make test", False),
        ({}, "no-such-runner", False),
    ],
)
def test_work_begins_only_if_the_tests_can_start(files, tests, starts, run):
    commit(files)
    put({"paid.py": "def work(attempt): raise SystemError('paid')"})
    plan = {"run": {"call": "paid:work"}}
    state = run(plan, {"run": "true", "verify": {"tests": tests}}, max_attempts=1)

    assert ("paid" if starts else "the tests cannot start") in state.escalation.reason


@pytest.mark.parametrize("mended", [True, False])
def test_tests_that_lack_an_ignored_file_go_on_with_a_copy_or_a_note(mended, run, memory, tmp_path):
    commit({})
    put({".env": ""})
    stage = {"run": PAID, "verify": {"tests": "touch report; cat .env"}}

    assert "They need .env" in run(stage).escalation.reason
    fsm.resolve(memory, "r", "retry")
    assert run().escalation and not (tmp_path / "paid").exists()
    fsm.resolve(memory, "r", "retry", note="" if mended else "Do without it.")
    state = run(stage, workspace={"copy": [".env"] * mended})
    assert (state.status == "done") == mended and (tmp_path / "paid").exists()
    assert "report" not in files_on("fsm/r")


def test_no_task_is_dropped_because_the_tests_cannot_start(run, memory):
    commit({})
    put({".env": ""})
    task = {"name": "t", "run": "touch b", "critical": False, "verify": {"tests": "cat .env"}}

    assert "They need .env" in run({"tasks": task}).escalation.reason
    fsm.resolve(memory, "r", "retry")
    assert run({"tasks": task}, workspace={"copy": ".env"}).status == "done"
    assert "b" in files_on("fsm/r")


def test_tests_that_hang_before_the_work_have_started(run):
    stage = {"run": "touch b", "timeout": 8, "verify": {"tests": "test -e b || sleep 600"}}

    assert run(stage).status == "done"


def test_a_kill_while_files_are_hidden_loses_none(write):
    commit({})
    tests = "test ! -e b || test -e $OUTSIDE/once || { touch $OUTSIDE/once; kill -9 $PPID; }"
    stages = {"run": "mkdir lib; touch b lib/x", "verify": {"tests": tests}}, {"run": "cp lib/x c"}
    command = [*FSM, "run", write(*stages), "--id", "r"]

    assert subprocess.run(command, capture_output=True).returncode == -9
    invoke("resume", "r")
    assert "c" in files_on("fsm/r")


@pytest.mark.parametrize("option", ["--coding", "--backlog"])
@pytest.mark.parametrize(
    ("files", "tests", "setup"),
    [
        ({"Cargo.toml": ""}, "cargo test", None),
        ({"package.json": '{"scripts": {"test": "vitest"}}', "yarn.lock": ""}, "npm test", "yarn"),
        ({"pyproject.toml": "", "package.json": "{}"}, "python3 -m pytest", None),
        ({".venv/bin/python": "", "uv.lock": ""}, ".venv/bin/python -m pytest", "uv sync"),
        (
            {"env/bin/python": "", "test.py": "TestCase"},
            "env/bin/python -m unittest discover -s .",
            "",
        ),
        ({"Makefile": "test: all", "go.mod": ""}, "make test", None),
        ({"venv/bin/python": "", "requirements.txt": ""}, "venv/bin/python -m pytest", "pip"),
    ],
)
def test_a_starter_fits_the_project(option, files, tests, setup):
    put(files)

    assert f"tests with: {tests}\n" in invoke("init", option, "flow.json").stdout
    workspace = json.loads(Path("flow.json").read_text())["workspace"]
    assert setup in workspace["setup"] if setup else not workspace["setup"]
    assert load_workflow("flow.json")


def test_a_python_from_outside_the_checkout_still_runs_its_own_sitecustomize(run, monkeypatch):
    put({Path("../own/sitecustomize.py"): "print('its own')"})
    monkeypatch.setenv("PYTHONPATH", str(Path("../own").resolve()))

    assert run({"run": f"{sys.executable} -c pass 2>&1"}).outputs["s1"] == "its own\n"
