"""What release b23ff89 stored opens whole, and goes on."""

import pytest

import fsm
from fsm.adapters import open_store
from support import recorded
from support.left_open import RECORDED, WAITING, WAITS, assert_goes_on_after_its_wait
from support.postgres import sql


def test_the_recorded_store_opens_whole_and_goes_on(location, clock):
    sql(location, (RECORDED / "postgresql.sql").read_text())

    with open_store(location, create=False) as store:
        recorded.assert_states(store, RECORDED)
        assert [run.run_id for run in fsm.find(store, status="running")] == ["crashed"]
        assert [run.run_id for run in fsm.find(store, signal="APPROVAL_REQUIRED")] == ["report"]
        before = list(store.read("report"))

        fsm.resolve(store, "report", "approve")
        assert fsm.run(recorded.report(), store, run_id="report").status == "done"
        assert fsm.run(recorded.single(0), store, run_id="crashed").stages["draft"].attempts == 2
        assert fsm.run(recorded.single(0), store, run_id="new").status == "done"

        assert list(store.read("report"))[: len(before)] == before
        assert not any(fsm.replay(store, run.run_id).diverged for run in store.list())


@pytest.mark.parametrize("run_id", WAITS)
def test_a_run_that_was_killed_in_a_wait_goes_on_after_it(location, run_id, tmp_path):
    sql(location, (WAITING / "postgresql.sql").read_text())

    with open_store(location, create=False) as store:
        assert_goes_on_after_its_wait(store, run_id, tmp_path)
