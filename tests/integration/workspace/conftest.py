import json
from pathlib import Path

import pytest

import fsm
from fsm.adapters import load_workflow
from support.repositories import NO_CONFIGURATION, repository


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    for name, value in NO_CONFIGURATION.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    monkeypatch.setenv("OUTSIDE", str(tmp_path))
    monkeypatch.chdir(repository(tmp_path / "my project", {"a": "0\n"}))
    return Path.cwd()


@pytest.fixture
def write():
    """Writes a workflow with these stages, which are named s1, s2... unless they say otherwise."""

    def write(*stages, file="flow.json", workspace="git", **policy):
        named = [{"name": f"s{number}"} | stage for number, stage in enumerate(stages, 1)]
        flow = {"name": Path(file).stem, "workspace": workspace, "stages": named}
        Path(file).parent.mkdir(exist_ok=True)
        Path(file).write_text(json.dumps(flow | {"policy": {"wait": 0} | policy}))
        return file

    return write


@pytest.fixture
def run(write, memory):
    """Starts the run "r" of these stages. With none, it resumes that run."""

    def run(*stages, run_id="r", **policy):
        file = write(*stages, **policy) if stages else "flow.json"
        return fsm.run(load_workflow(file), memory, run_id=run_id, inputs={"items": ["x", "y"]})

    return run
