"""The index, the records, and whether a run is seen to be held."""

import pytest

import fsm
from fsm.adapters import open_store
from support.across import Across
from support.finding import Indexing, ids, leave
from support.postgres import sql
from support.stores import is_busy, is_held, killed_afterwards


class TestFinding(Indexing, Across):
    @pytest.fixture
    def store(self, location):
        with open_store(location) as store:
            yield store


def test_a_dead_driver_elsewhere_is_seen_to_be_gone_just_when_its_run_can_be_taken(location):
    def drive(pause):
        with open_store(location) as store:
            fsm.run(fsm.Workflow("w", [fsm.Stage("s", lambda _: pause())]), store, run_id="r")

    with open_store(location) as store:
        with killed_afterwards(drive):
            assert fsm.load(store, "r").activity == "working"
        assert ids(fsm.find(store, activity="orphaned")) == ["r"]

        sql(location, "UPDATE fsm_holds SET machine = 'another'")
        assert is_held(location, "r") and is_busy(location, "r")
        sql(location, "UPDATE fsm_holds SET expires = now()")
        assert not is_held(location, "r") and not is_busy(location, "r")


@pytest.mark.parametrize("delivered", [True, False])
def test_an_update_whose_connection_breaks_is_made_once(network, delivered):
    with open_store(network.url) as store:
        store.update_record("count", lambda _: "1")
        network.cut_at(b"SET content", delivered=delivered)
        store.update_record("count", lambda old: str(int(old) + 1))

        assert network.struck.is_set()
        assert store.shared_records() == {"count": "2"}


def test_an_idle_worker_reads_only_indexes(location):
    with open_store(location) as store:
        leave(store, "r")
    fields = "workflow, status, version, started, updated, detailed"
    copies = f"""INSERT INTO fsm_summaries (run_id, activity, wakes_at, {fields})
        SELECT n, 'waiting', 100 + n, {fields} FROM fsm_summaries, generate_series(1, 3000) AS n"""
    sql(location, f"{copies}; ANALYZE")
    with open_store(location) as store:
        store.select_runs(workflow=("single",), activity=("ready", "working"))
        store.select_runs(workflow=("single",), due=50)
    scans = "SELECT indexrelname FROM pg_stat_user_indexes WHERE idx_scan > 0"
    assert {("fsm_summaries_by_activity",), ("fsm_summaries_by_due",)} <= {
        *counted(location, scans)
    }


def test_a_commit_that_leaves_a_run_working_writes_to_no_index(location):
    with open_store(location) as store:
        fsm.run(fsm.Workflow("w", [fsm.Stage(f"s{n}", lambda _: 1) for n in range(20)]), store)
    updates = """SELECT n_tup_upd, n_tup_hot_upd FROM pg_stat_user_tables
        WHERE relname = 'fsm_summaries'"""
    assert counted(location, updates) == [(20, 19)]


def counted(location, query):
    """A session hands in its statistics as it ends, which may be after its client has gone on."""
    others = """SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid()"""
    sql(location, others)
    return sql(location, query)
