"""What was deleted is in none of a store's files, while the store is still open."""

import random
import sqlite3
import threading
from contextlib import closing

import pytest

import fsm
from fsm._drivers import requests
from fsm._machine.inputs import Sent
from fsm.adapters import open_store
from fsm.adapters._stores import sqlite_connection, sqlite_room
from support.across import start
from support.stores import add, contents


def is_in(folder, text):
    return any(text.encode() in content.lower() for content in contents(folder).values())


def test_its_id_inputs_and_the_requests_that_nobody_took_are_gone(location, tmp_path):
    with open_store(location) as store, open_store(location) as other:
        start(store, "a private", name="Private")
        start(other, "pri")
        for run_id in "a private", "pri":
            requests.post(store, run_id, Sent("topic", run_id, "1"))  # its sender then dies
            store.update_record(f"abort {run_id}", lambda _: "{}")
        store.delete("a private")
        fsm.resolve(other, "pri", "approve")

        assert not is_in(tmp_path, "private")
        assert len(store.shared_records()) == 2


def test_a_yaml_folder_that_a_crash_left_half_deleted_goes_with_the_next(tmp_path):
    with open_store(f"yaml:{tmp_path}") as store:
        start(store, "a", name="private")
        start(store, "b")
        (tmp_path / "a").rename(tmp_path / ".deleted-1234")
        store.delete("b")
        assert not is_in(tmp_path, "private")


@pytest.mark.slow
@pytest.mark.parametrize("secure_delete", ["ON", "OFF"])  # as an older release left it
def test_sqlite_keeps_no_copy_of_rows_that_it_had_moved(tmp_path, monkeypatch, secure_delete):
    settings = f"{sqlite_connection._SETTINGS} PRAGMA secure_delete = {secure_delete};"
    monkeypatch.setattr(sqlite_connection, "_SETTINGS", settings)
    chance, logs = random.Random(0), {number: [] for number in range(120)}
    with open_store(path := tmp_path / "runs.db") as store, open_store(path) as other:

        def write():
            log = logs[number := chance.choice([*logs])]
            value = f"<{number}>" * chance.choice([1500, *range(3, 160, 9)])
            log += add(chance.choice([store, other]), str(number), len(log), value=value)

        for _ in range(1200):
            write()
        for number in (gone := chance.sample([n for n in logs if logs[n]], 60)):
            store.delete(str(number))
            del logs[number]
            assert not is_in(tmp_path, f"<{number}>" * 3)
            write()  # from pages that a connection may have cached

        assert not any(is_in(tmp_path, f"<{number}>" * 3) for number in gone)
        assert all(other.read(str(number)) == log for number, log in logs.items() if log)
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_sqlite_waits_for_a_reader_and_says_if_one_does_not_end(tmp_path, monkeypatch, caplog):
    with open_store(path := tmp_path / "runs.db") as store:
        for run_id in "ab":
            add(store, run_id, 0, value="private")
        with closing(sqlite3.connect(path, check_same_thread=False)) as reader:
            reader.execute("BEGIN").execute("SELECT * FROM log").fetchall()
            with monkeypatch.context() as patch:
                patch.setattr(sqlite_room, "_PATIENCE", 0.01)
                store.delete("a")
            assert "may still have parts of deleted runs" in caplog.text

            ending = threading.Timer(0.05, reader.rollback)
            ending.start()
            store.delete("b")
            ending.join()
        assert not is_in(tmp_path, "private")
