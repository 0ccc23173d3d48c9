import json
import sqlite3
import threading
from contextlib import closing
from itertools import count

import pytest
from sqlite_utils import Database

from fsm import CorruptRunError, StoreError
from fsm.adapters import open_store
from fsm.adapters._stores import sqlite_connection, sqlite_schema
from support.stores import add, contents, killed_afterwards, summary


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def events(path):
    with open_store(path) as store:
        return add(store, "r", 0, 3)


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def test_an_append_is_one_fully_synced_commit(path, connections, traced):
    with open_store(path) as store:
        settings = "SELECT * FROM pragma_journal_mode, pragma_synchronous, pragma_fullfsync"
        assert connections[-1].execute(settings).fetchone() == ("wal", 2, 1)
        traced.clear()
        add(store, "r", 0, 5)
    assert [each for each in traced if each.startswith(("BEGIN", "COMMIT"))] == [
        "BEGIN IMMEDIATE",
        "COMMIT",
    ]


def test_a_deleted_run_is_in_no_file_though_the_store_is_still_open(tmp_path, path):
    with open_store(path) as store:
        add(store, "r", 0, 3, value="private " * 2000)
        store.delete("r")
        assert not any(b"private" in content for content in contents(tmp_path).values())


def test_an_event_takes_little_more_room_than_its_text(path):
    with open_store(path) as store:
        events = add(store, "r", 0, 2000, value="x" * 730)
    assert path.stat().st_size < 1.15 * sum(map(len, events))


def test_the_views_can_be_queried_with_sqlite_utils(path, events):
    step = {"rule": "output_received", "stage": "s", "to": "VERIFYING"}
    event = json.dumps({"at": 60.5, "input": {"type": "produced"}, "steps": [step]})
    with open_store(path) as store:
        store.append(summary("q", 1), [event], expected=0)
    with closing(Database(path, execute_plugins=False)) as db:
        assert {run["run_id"]: run["events"] for run in db["runs"].rows} == {"r": 3, "q": 1}
        assert [row["event"] for row in db["events"].rows_where("run_id = 'r'")] == events
        assert [tuple(row.values()) for row in db["transitions"].rows] == [
            ("q", 1, 1, "1970-01-01 00:01:00.500", "s", None, "output_received", "VERIFYING")
        ]


@pytest.mark.parametrize(
    ("damage", "position"),
    [
        ("DELETE FROM log", 1),
        ("DELETE FROM log WHERE id % 8 = 2", 2),
        ("DELETE FROM log WHERE id % 8 = 3", 3),
        ("UPDATE summaries SET version = 2", 3),
        ("UPDATE summaries SET version = 'many'", None),
    ],
)
def test_events_that_do_not_match_the_summary_are_reported(path, events, damage, position):
    sql(path, damage)
    with open_store(path) as store, pytest.raises(CorruptRunError, match="damaged") as caught:
        store.read("r")
    assert caught.value.position == position


def test_bytes_that_are_not_text_are_left_for_the_hash_chain_to_find(path, events):
    sql(path, "UPDATE log SET event = CAST(x'7bff7d' AS TEXT) WHERE id % 8 = 3")
    with open_store(path) as store:
        assert store.read("r") == [*events[:2], "{\ufffd}"]


def test_a_damaged_summary_is_reported(path, events):
    sql(path, "UPDATE summaries SET status = 'lost'")
    with open_store(path) as store, pytest.raises(CorruptRunError, match="summary of 'r'"):
        store.list()


def test_a_missing_table_is_not_taken_for_an_empty_store(path, events):
    sql(path, "DROP TABLE summaries")
    with pytest.raises(CorruptRunError, match="table is missing"):
        open_store(path)


def test_a_damaged_page_is_reported(path, events):
    data = bytearray(path.read_bytes())
    page = data.index(events[0].encode()) // 4096 * 4096
    data[page : page + 8] = b"\xff" * 8
    path.write_bytes(data)
    with open_store(path) as store, pytest.raises(CorruptRunError, match="malformed"):
        store.read("r")


@pytest.mark.slow
def test_a_commit_torn_anywhere_leaves_the_last_whole_batch(tmp_path, path, events):
    wal = tmp_path / "runs.db-wal"
    with open_store(path) as store:
        events += add(store, "r", 3)
        whole = wal.stat().st_size
        add(store, "r", 4, 2)
        database, log = path.read_bytes(), wal.read_bytes()
    for size in [*range(whole, len(log), 197), len(log) - 1]:
        path.write_bytes(database)
        wal.write_bytes(log[:size])
        with open_store(path) as store:
            more = add(store, "r", 4, again=True)
            assert store.read("r") == events + more


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE runs (theirs)",
        "PRAGMA journal_mode = WAL; CREATE TABLE log (theirs)",
        "PRAGMA application_id = 7",
        "PRAGMA user_version = 1",
    ],
)
def test_someone_elses_database_is_refused_untouched(tmp_path, path, script):
    sql(path, script)
    before = contents(tmp_path)
    with pytest.raises(StoreError, match="someone else's"):
        open_store(path)
    assert contents(tmp_path) == before


def test_the_wal_of_someone_elses_database_is_not_folded_in(tmp_path, path):
    def write(pause):
        db = sqlite3.connect(path)
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE theirs (a)")
        pause()

    with killed_afterwards(write):
        files = path, tmp_path / "runs.db-wal"
    before = [file.read_bytes() for file in files]
    with pytest.raises(StoreError, match="someone else's"):
        open_store(path)
    assert [file.read_bytes() for file in files] == before


@pytest.mark.parametrize("data", [b"x", b"notes\n", b"notes\n" * 1000])
def test_a_file_that_is_no_database_is_refused_untouched(tmp_path, path, data):
    path.write_bytes(data)
    with pytest.raises(StoreError, match=r"runs\.db"):
        open_store(path)
    assert contents(tmp_path) == {path: data}


def test_a_folder_is_refused(path):
    path.mkdir()
    with pytest.raises(StoreError, match="not a file"):
        open_store(path)


def test_a_newer_format_is_refused_untouched(tmp_path, path, events):
    sql(path, "PRAGMA user_version = 2")
    before = contents(tmp_path)
    with pytest.raises(StoreError, match=r"has format 2.*upgrade"):
        open_store(path)
    assert contents(tmp_path) == before


def test_an_empty_file_becomes_a_private_store_only_if_asked(path):
    path.touch(0o644)
    with pytest.raises(StoreError, match="there is no store"):
        open_store(path, create=False)
    open_store(path).close()
    assert path.stat().st_mode & 0o777 == 0o600


def test_creating_waits_for_another_writer_but_not_for_ever(path, monkeypatch):
    with closing(sqlite3.connect(path, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="locked"):
            patch.setattr(sqlite_connection, "TIMEOUT", 0.02)
            open_store(path)
        finishing = threading.Timer(0.05, other.rollback)
        finishing.start()
        with open_store(path) as store:
            assert store.list() == []
        finishing.join()


@pytest.mark.parametrize("moment", range(4))
def test_a_store_that_another_is_creating_is_not_taken_for_someone_elses(path, monkeypatch, moment):
    connect, statements = sqlite3.connect, count()

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(lambda _: next(statements) == moment and creator.commit())
        return db

    with closing(connect(path, isolation_level=None)) as creator:
        creator.executescript("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE")
        sqlite_schema.migrations.apply(Database(creator))
        monkeypatch.setattr(sqlite3, "connect", traced)
        with open_store(path) as store:
            assert add(store, "r", 0) == store.read("r")


def test_a_closed_store_says_so(path):
    with open_store(path) as store:
        pass
    with pytest.raises(StoreError, match="closed"):
        store.list()
