"""Release b23ff89's runs, whose items shared the run's worktree, go on in trees of their own."""

import tarfile

import pytest

import fsm
from fsm.adapters import open_store
from support.repositories import files_on
from support.shared_tree import RECORDED, flow


@pytest.fixture
def store(tmp_path, monkeypatch):
    with tarfile.open(RECORDED) as archive:
        archive.extractall(tmp_path / "recorded", filter="data")
    monkeypatch.chdir(tmp_path / "recorded")
    with open_store("runs.db") as opened:
        yield opened


@pytest.mark.parametrize(
    ("run_id", "files"),
    [
        ("stopped", "x0-try1 x0-try2 y1-try1"),
        ("accepted", "x0-try1 y1-try1"),
        ("killed", "x0-try1 y1-try1 y1-try2"),
        ("nested", "xp-try1 xq-try1 yp-try1 yq-try1 yq-try2"),
    ],
)
def test_no_work_is_lost_or_done_again(store, run_id, files):
    if run_id == "stopped":
        fsm.resolve(store, run_id, "retry", note="go on")

    assert fsm.run(flow(run_id), store, run_id=run_id).status == "done"
    assert set(files_on(f"fsm/{run_id}")) == {"a", *files.split()}


def test_accepted_changes_that_conflict_are_not_dropped_in_silence(store):
    state = fsm.run(flow("conflicting"), store, run_id="conflicting")

    assert "the changes of s/0 conflict" in state.escalation.reason
