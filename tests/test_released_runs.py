"""Release b23ff89's waiting runs, exports and snapshots open whole, and go on."""

import json
import shutil

import pytest

import fsm
from fsm import core
from fsm.adapters import open_store
from fsm.testing import assert_replays
from support import recorded
from support.command_line import invoke
from support.left_open import RECORDED, START, WAITING, WAITS, assert_goes_on_after_its_wait


@pytest.mark.parametrize("run_id", WAITS)
@pytest.mark.parametrize("location", ["sqlite:{}/runs.db", "yaml:{}/runs"])
def test_a_run_that_was_killed_in_a_wait_goes_on_after_it(location, run_id, tmp_path):
    folder = shutil.copytree(WAITING, tmp_path / "copy")

    with open_store(location.format(folder), create=False) as store:
        assert_goes_on_after_its_wait(store, run_id, tmp_path)


@pytest.mark.parametrize("name", ["report.jsonl", "answered.json"])
def test_an_export_is_imported_whole_and_exported_as_it_was(name, tmp_path):
    export, location = RECORDED / name, str(tmp_path / "runs.db")
    then = json.loads((RECORDED / "states.json").read_text())[export.stem]

    invoke("import", str(export), "--store", location)

    with open_store(location) as store:
        assert recorded.fields_as_in(fsm.load(store, export.stem), then) == then
    options = ["--json"] if export.suffix == ".json" else []
    assert invoke("export", export.stem, "--store", location, *options).stdout == export.read_text()
    assert_replays(export)


def test_a_snapshot_goes_on_from_its_open_action():
    lines = json.loads((RECORDED / "snapshot.json").read_text())
    [action] = (snapshot := core.Snapshot(lines)).actions()
    assert (action.attempt.number, action.attempt.feedback) == (2, "too long")

    drafted = core.decide(snapshot, core.Result(action, "short"), now=START + 2)
    approved = core.decide(drafted.snapshot, core.Answer("approve"), now=START + 3)

    assert approved.snapshot.state().outputs == {"draft": "short"}
    assert approved.snapshot.dump()[: len(lines)] == lines
