"""A store that the release of format 1 made."""

from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
from support import recorded
from support.finding import ids
from support.postgres import sql
from support.stores import add, in_children, is_busy

RECORDED = Path(__file__).parents[3] / "specs" / "stores" / "format-1"
FORMAT = "SELECT format FROM fsm_format"


@pytest.fixture
def location(location):
    sql(location, (RECORDED / "postgresql.sql").read_text())
    return location


def test_the_recorded_store_opens_whole_and_goes_on(location, clock):
    with open_store(location, create=False) as store:
        recorded.assert_states(store, RECORDED)
        assert sql(location, FORMAT) == [(1,)]  # reading changes nothing
        with store.hold("any"):
            assert sql(location, FORMAT) == [(4,)]
        recorded.assert_states(store, RECORDED)

        fsm.resolve(store, "report", "approve")
        assert fsm.run(recorded.report(), store, run_id="report").status == "done"
        crashed = fsm.run(recorded.single(0), store, run_id="crashed")
        assert (crashed.status, crashed.stages["draft"].attempts) == ("done", 2)
        assert fsm.run(recorded.single(0), store, run_id="new").status == "done"


def test_eight_processes_upgrade_at_once(location):
    assert in_children(8, lambda number: is_busy(location, f"r{number}")) == [False] * 8


def test_the_runs_are_found_before_the_upgrade_and_get_their_details_after(location, monkeypatch):
    with open_store(location) as reader, open_store(location) as store:
        before = repr(fsm.find(reader))
        assert ids(fsm.find(reader, activity="orphaned")) == ["crashed"]
        assert reader.shared_records() == {}
        store.update_record("name", lambda _: "text")
        assert reader.shared_records() == {"name": "text"}
        assert repr(fsm.find(reader)) == before
        monkeypatch.setattr(store, "read", pytest.fail)
        assert ids(fsm.find(store, signal="APPROVAL_REQUIRED")) == ["report"]


def test_a_role_that_may_only_read_finds_the_runs(location):
    assert not is_busy(location, "r")
    sql(location, "CREATE ROLE reader; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader")
    with open_store(f"{location}?options=-crole%3Dreader") as store:
        assert ids(fsm.find(store, activity="orphaned")) == ["crashed"]


def test_the_recorded_store_of_format_3_opens_whole_and_goes_on(server, clock):
    sql(location := server.new_database(), (RECORDED.parent / "postgresql-3.sql").read_text())
    with open_store(location, create=False) as store:
        recorded.assert_states(store, RECORDED)
        assert ids(fsm.find(store, activity="orphaned")) == ["crashed"]
        assert store.shared_records() == {"name": "text"}
        assert fsm.run(recorded.single(0), store, run_id="crashed").status == "done"


@pytest.mark.parametrize("dump", ["format-1/postgresql.sql", "format-2/cut-short/postgresql.sql"])
def test_the_overview_and_a_search_are_the_same_before_and_after_the_upgrade(server, dump):
    def read():
        return fsm.report(store, format="json"), ids(fsm.find(store, text="E"))

    sql(location := server.new_database(), (RECORDED.parent / dump).read_text())
    with open_store(location) as store:
        before = read()
        store.update_record("name", lambda _: "text")
        assert read() == before and before[1]
    assert sql(location, "SELECT count(*) FROM fsm_summaries WHERE tally IS NULL") == [(0,)]


def test_only_the_owner_upgrades_and_other_roles_keep_their_rights(location):
    grant = "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app"
    sql(location, f"CREATE ROLE app; {grant}")
    with open_store(f"{location}?options=-crole%3Dapp") as store:
        with pytest.raises(fsm.StoreError, match=r"cannot upgrade .* owner"), store.hold("r"):
            pass
        assert not is_busy(location, "r")
        with store.hold("r"):
            add(store, "r", 0)
        store.update_record("name", lambda _: "text")
