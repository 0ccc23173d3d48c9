"""Python puts the current folder first, so in the checkout `fsm/` hides the installed package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "COV"))
}
PROGRAM = """
import fsm.adapters
from fsm.adapters import open_store

flow = fsm.Workflow("flow", [fsm.Stage("only", lambda attempt: "fine")])
print(fsm.__file__, fsm.adapters.__file__, fsm.run(flow, open_store("runs.db")).status, sep="\\n")
"""


def test_after_a_plain_install_python_in_the_checkout_finds_the_adapters(tmp_path):
    checkout, venv = tmp_path / "checkout", tmp_path / "venv"
    for folder in "fsm", "adapters":
        shutil.copytree(ROOT / folder, checkout / folder)
    for file in "pyproject.toml", "README.md":
        shutil.copy(ROOT / file, checkout)

    def call(*command):
        ended = subprocess.run(
            command, cwd=checkout, env=ENVIRONMENT, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    call(sys.executable, "-m", "venv", venv)
    call(venv / "bin/pip", "install", "--no-deps", ".")
    # The dependencies are borrowed. Python ignores the editable install in a borrowed folder.
    [packages] = venv.glob("lib/*/site-packages")
    borrowed = [folder for folder in sys.path if folder.endswith("site-packages")]
    (packages / "borrowed.pth").write_text("\n".join(borrowed))

    assert call(venv / "bin/python", "-c", PROGRAM).splitlines() == [
        str(checkout / "fsm/__init__.py"),
        str(packages / "fsm/adapters/__init__.py"),
        "done",
    ]
