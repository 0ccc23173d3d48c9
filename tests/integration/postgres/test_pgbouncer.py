"""The store behind a real PgBouncer."""

import threading

import psycopg
import pytest

import fsm
from fsm.adapters import open_store
from fsm.adapters._stores import postgres_holds
from fsm.testing import RepositoryContract
from support.postgres import Network, at_port, pgbouncer, sql
from support.stores import AcrossProcesses, add, is_busy


@pytest.fixture(scope="module", params=["session", "transaction"])
def port(request, server):
    """In transaction mode, each statement goes to another of two server processes."""
    size = 20 if request.param == "session" else 2
    settings = {"default_pool_size": size, "server_round_robin": 1, "server_idle_timeout": 1}
    with pgbouncer(server, pool_mode=request.param, **settings) as port:
        yield port


class TestContract(RepositoryContract):
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def _pooler(cls, server, port):
        cls.location = at_port(server.new_database(), port)

    def make_store(self, folder):
        sql(self.location, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return open_store(self.location)


class TestProcesses(AcrossProcesses):
    @pytest.fixture
    def location(self, location, port):
        return at_port(location, port)


def test_a_second_driver_on_the_same_server_process_is_refused(server, location):
    def work(attempt):
        with open_store(pooled) as other, pytest.raises(fsm.RunBusyError):
            fsm.run(flow, other, run_id="r")
        refusals.append(attempt.stage)
        return "ours alone"

    refusals, flow = [], fsm.Workflow("flow", [fsm.Stage("only", work)])
    with pgbouncer(server, pool_mode="transaction", default_pool_size=1) as port:
        pooled = at_port(location, port)
        with open_store(pooled) as store:
            assert fsm.run(flow, store, run_id="r").status == "done"
    assert refusals == ["only"]


def test_a_client_that_is_lent_our_server_process_is_unharmed(server, location, monkeypatch):
    monkeypatch.setattr(postgres_holds, "RENEW_EVERY", 60)  # so the other client comes first
    backends = """SELECT pid FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = 'recovery-fsm'"""
    with pgbouncer(server, pool_mode="session", default_pool_size=2) as port:
        pooled = at_port(location, port)
        with Network(pooled) as network, open_store(network.url) as store, store.hold("r"):
            [ours] = sql(location, backends)
            network.cut()
            for _ in range(1000):  # until PgBouncer has noticed
                other = psycopg.connect(pooled, autocommit=True)
                if other.execute("SELECT pg_backend_pid()").fetchone() == ours:
                    break
                other.close()
            with other:
                add(store, "r", 0)
                assert other.execute("SELECT pg_backend_pid()").fetchone() == ours
            assert is_busy(location, "r")


def test_nothing_is_left_in_the_session_or_taken_from_it(server, location):
    session = """SELECT name, setting FROM pg_settings WHERE name <> 'application_name'
        UNION SELECT name, statement FROM pg_prepared_statements
        UNION SELECT locktype, mode FROM pg_locks WHERE locktype = 'advisory' ORDER BY 1"""
    with pgbouncer(server, pool_mode="transaction", default_pool_size=1) as port:
        pooled = at_port(location, port)
        sql(pooled, "SET synchronous_commit = off")
        before = sql(pooled, session)
        with open_store(pooled) as store, store.hold("r"):
            events = [event for number in range(20) for event in add(store, "r", number)]
            assert sql(pooled, session) == before
            sql(pooled, "SET search_path = elsewhere")
            events += add(store, "r", 20)
            assert store.read("r") == events


@pytest.mark.parametrize(
    ("ignored", "cause"), [("", "unsupported startup parameter"), ("options", "ALTER ROLE")]
)
def test_a_search_path_that_does_not_reach_the_server_is_refused(server, location, ignored, cause):
    sql(location, "CREATE SCHEMA team")
    with pgbouncer(server, ignore_startup_parameters=ignored) as port:
        url = f"{at_port(location, port)}?options=-csearch_path%3Dteam"
        with pytest.raises(fsm.StoreError, match=cause):
            open_store(url)
    assert sql(location, "SELECT * FROM pg_tables WHERE schemaname = 'public'") == []


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_a_hold_outlasts_a_restart_behind_the_pooler(server, location, mode):
    with pgbouncer(server, pool_mode=mode, server_login_retry=1) as port:
        pooled = at_port(location, port)
        with open_store(pooled) as store, store.hold("r") as lost:
            server.stop()
            (starting := threading.Thread(target=server.start)).start()
            add(store, "r", 0)
            starting.join()
            assert is_busy(location, "r")
            assert not lost.done()
