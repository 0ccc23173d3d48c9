from pathlib import Path

import pytest

from fsm.adapters import _files, open_store
from support.command_line import invoke, invoke_json, write_workflow


@pytest.mark.parametrize(
    ("call", "code", "message"),
    [
        ("run missing.yaml", 2, "missing.yaml"),
        ("run wrong.yaml", 2, "wrong.yaml"),
        ("check wrong.yaml", 2, "verfy"),
        ("check", 2, "either FILE or --schema"),
        ("run flow.json --input topic", 2, "KEY=VALUE"),
        ("run flow.json --input a=1 --input a=2", 2, "twice"),
        ("run flow.json --input a:={", 2, "not JSON"),
        ("run flow.json --input a:=NaN", 2, "not JSON"),
        ("run flow.json --id=", 2, "--id"),
        ("run flow.json --store runs", 2, "what kind of store"),
        ("run flow.json --colour", 2, "--colour"),
        ("rnu flow.json", 2, "Did you mean 'run'?"),
        ("xyzzy", 2, "No such command"),
        ("resolve r maybe", 2, "maybe"),
        ("resolve r accept --output a --output-json 1", 2, "either"),
        ("audit missing.json", 2, "missing.json"),
        ("init flow.json/inner.yaml", 1, "flow.json"),
        ("status r", 1, "no store"),
        ("resume r", 1, "no store"),
        ("log r", 1, "no store"),
        ("resolve r retry", 1, "no store"),
        ("rollback r a", 1, "no store"),
        ("list --store typo.db", 1, "no store"),
    ],
)
def test_a_mistake_gets_a_short_message_and_leaves_nothing_behind(call, code, message):
    write_workflow({"name": "a", "run": "touch ran"})
    Path("wrong.yaml").write_text("name: w\nstages:\n  - {name: a, run: touch ran, verfy: []}\n")
    result = invoke(*call.split(), code=code)
    assert message in result.stderr
    assert result.stdout == ""
    assert message in invoke_json(*call.split(), code=code)["error"]["message"]
    assert {path.name for path in Path().iterdir()} == {"flow.json", "wrong.yaml"}


def test_a_busy_run_exits_6():
    write_workflow({"name": "a", "run": "touch ran"})
    with open_store("runs.db") as store, store.hold("r"):
        invoke("run", "flow.json", "--id", "r", "--store", "runs.db", code=6)
    assert not Path("ran").exists()


@pytest.mark.parametrize("command", ["status", "log", "resume"])
def test_a_damaged_log_exits_1_and_names_the_event(command):
    write_workflow({"name": "a", "run": "echo genuine"})
    invoke("run", "flow.json", "--id", "r", "--store", "yaml:runs")
    for file in Path("runs/r").iterdir():
        file.write_text(file.read_text().replace("genuine\\n", "changed\\n"))
    error = invoke_json(command, "r", "--store", "yaml:runs", code=1)["error"]
    assert error["type"] == "CorruptRunError"
    assert "event" in error["message"]


def test_ctrl_c_outside_a_run_is_still_one_document(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(_files, "load_workflow", interrupt)
    assert invoke_json("check", "flow.json", code=130)["error"]["message"] == "interrupted"
