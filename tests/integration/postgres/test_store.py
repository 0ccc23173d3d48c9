import json
import traceback
from urllib.parse import quote

import pytest

from fsm import CorruptRunError, DefinitionError, Error, StoreError
from fsm.adapters import open_store
from fsm.testing import RepositoryContract
from support.postgres import PASSWORD, sql
from support.stores import AcrossProcesses, add, is_busy, summary


class TestContract(RepositoryContract):
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def _server(cls, server):
        cls.location = server.new_database()

    def make_store(self, folder):
        sql(self.location, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return open_store(self.location)


class TestProcesses(AcrossProcesses):
    pass


class TestProcessesWhereSerializableIsTheDefault(AcrossProcesses):
    @pytest.fixture
    def location(self, location):
        return f"{location}?options=-cdefault_transaction_isolation%3Dserializable"


def test_a_commit_survives_a_crash_though_the_default_is_not_to_wait(server, location):
    with open_store(f"{location}?options=-csynchronous_commit%3Doff") as store:
        sql(location, "CHECKPOINT")
        events = [event for number in range(20) for event in add(store, "r", number)]
        server.restart("immediate")
        assert store.read("r") == events


def test_a_missing_store_is_not_made_unless_asked(location):
    with pytest.raises(StoreError, match="there is no store at postgresql://fsm@127"):
        open_store(location, create=False)
    assert sql(location, "SELECT * FROM pg_tables WHERE schemaname = 'public'") == []


def test_a_newer_format_is_refused(location):
    open_store(location).close()
    sql(location, "UPDATE fsm_format SET format = 5")
    with pytest.raises(StoreError, match="has format 5"):
        open_store(location)


def test_tables_of_the_same_name_are_refused_untouched(location):
    sql(location, "CREATE TABLE fsm_log (theirs text)")
    with pytest.raises(StoreError, match='"fsm_log" already exists'):
        open_store(location)
    tables = sql(location, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    assert tables == [("fsm_log",)]


@pytest.mark.parametrize("schema", ['"Team"', '"100%s{x}\'s"'])
def test_each_schema_is_a_store_of_its_own(location, schema):
    other = f"{location}?options={quote(f'-csearch_path={schema}')}"
    with pytest.raises(StoreError, match="no schema on the search path exists"):
        open_store(other)
    sql(location, f"CREATE SCHEMA {schema}")
    with open_store(location) as store, store.hold("r"), open_store(other) as theirs:
        add(store, "r", 0)
        assert theirs.list() == []
        assert not is_busy(other, "r")


def test_a_read_only_server_is_read_and_refuses_writes(location):
    with open_store(location) as store:
        events = add(store, "r", 0)
    with open_store(f"{location}?options=-cdefault_transaction_read_only%3Don") as store:
        assert store.read("r") == events
        with pytest.raises(StoreError, match="read-only"):
            add(store, "r", 1)
        with pytest.raises(StoreError, match="read-only"), store.hold("r"):
            pass
        assert not is_busy(location, "r")


def test_a_closed_store_does_not_connect_again(location):
    store = open_store(location)
    store.close()
    with pytest.raises(StoreError, match="it is closed"):
        store.list()


@pytest.mark.parametrize("seq", [1, 2, 3])
def test_a_missing_event_is_reported(location, seq):
    with open_store(location) as store:
        add(store, "r", 0, 3)
        sql(location, f"DELETE FROM fsm_log WHERE seq = {seq}")
        with pytest.raises(CorruptRunError) as caught:
            store.read("r")
    assert caught.value.position == seq


def test_the_views_show_any_event(location):
    step = {"rule": "output_received", "stage": "s", "to": "VERIFYING"}
    value = "a\0b\ud800c\U0001f600 \\u0000"
    event = {"at": 60.5, "input": {"type": "produced", "value": value}, "steps": [step]}
    with open_store(location) as store:
        store.append(summary("r", 1), [json.dumps(event)], expected=0)
    assert sql(location, "SELECT run_id, status, events FROM fsm_runs") == [("r", "running", 1)]
    events = sql(location, "SELECT type, event #>> '{input,value}' FROM fsm_events")
    assert events == [("produced", "abc\U0001f600 \\u0000")]
    steps = sql(location, "SELECT seq, step, stage, task, rule, state FROM fsm_transitions")
    assert steps == [(1, 1, "s", None, "output_received", "VERIFYING")]


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("postgresql://fsm:hunter2@{server}/postgres", StoreError),
        ("postgres://fsm@{server}/postgres?password=hunter2", StoreError),
        ("postgresql://fsm:hunter2%zz@{server}/postgres", DefinitionError),
        ("postgresql://fsm:hunter2%ff@{server}/postgres", DefinitionError),
        ("postgresql://fsm:x@hunter2@{server}/postgres", DefinitionError),
        ("postgresql://fsm:hunter2/hunter2@{server}/postgres", DefinitionError),
        ("postgresql://fsm:12/hunter2@{server}/postgres", DefinitionError),
        ("postgresql://fsm:hunter2@[::1/postgres", DefinitionError),
        ("postgresql://fsm:hunter2@{server}/postgres?nonsense=1", DefinitionError),
        ("postgresql:fsm:hunter2@{server}", DefinitionError),
    ],
)
def test_a_password_reaches_no_error_or_log(server, caplog, url, kind):
    caplog.set_level("DEBUG")
    location = url.format(server=f"127.0.0.1:{server.port}")
    with pytest.raises(Error) as caught:
        open_store(location)
    assert type(caught.value) is kind
    assert caught.value.__context__ is caught.value.__cause__ is None
    assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_the_store_is_shown_without_its_password(server, location):
    with open_store(location) as store:
        assert f"fsm@127.0.0.1:{server.port}/" in repr(store)
        assert PASSWORD not in repr(store)
