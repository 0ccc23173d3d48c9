"""What a worker asks of a YAML store follows other writers, without a look at every folder."""

import os

import fsm
from fsm.adapters import open_store

FLOW = fsm.Workflow("w", [fsm.Stage("s", lambda a: 1)])


def ready(store, limit=None):
    return [
        run.run_id for run in store.select_runs(workflow=("w",), activity=("ready",), limit=limit)
    ]


def test_it_sees_what_another_starts_ends_and_deletes(tmp_path, monkeypatch):
    listings, listdir = [], os.listdir
    with open_store(f"yaml:{tmp_path}") as ours, open_store(f"yaml:{tmp_path}") as theirs:
        assert ready(ours) == []
        fsm.start(FLOW, theirs, run_id="a")
        assert ready(ours) == ["a"]
        for run_id in "b", "c", "d":
            fsm.start(FLOW, theirs, run_id=run_id)
        fsm.run(FLOW, theirs, run_id="a")

        with monkeypatch.context() as patch:
            patch.setattr(os, "listdir", lambda path: listings.append(path) or listdir(path))
            assert (ready(ours), ready(ours, 2), listings) == (["b", "c", "d"], ["b", "c"], [])

        theirs.delete("c")
        for run_id in "efghijklmn":  # so that the file of changes is longer than it was
            fsm.start(FLOW, theirs, run_id=run_id)
        assert "".join(ready(ours)) == "bdefghijklmn"
