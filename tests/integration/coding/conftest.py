import os
import subprocess

import pytest

from support.coding_models import Model, installed


@pytest.fixture
def model(tmp_path_factory, monkeypatch):
    """The model behind the `claude` and `codex` that are now first on the PATH."""
    folder = tmp_path_factory.mktemp("model")
    served = Model(folder, installed())
    monkeypatch.setenv("PATH", f"{served.bin}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CODEX_HOME", str(folder / "home/.codex"))
    yield served
    served.close()


@pytest.fixture
def repository(tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    return tmp_path
