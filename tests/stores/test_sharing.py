"""The stores on disk, while their own process reads their files, forks, or moves them away."""

import gc
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

import fsm
from fsm import StoreError
from fsm.adapters import open_store
from support.stores import (
    AcrossProcesses,
    add,
    assert_intact,
    forking,
    in_children,
    is_busy,
    is_held,
    killed_afterwards,
    meanwhile,
    touch_every_file,
    write_while_touching,
)

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the loss is detected")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store/runs.db"


@pytest.fixture
def without_linux_locks(monkeypatch):
    monkeypatch.setattr("fsm.adapters._stores.locks.AVAILABLE", False)


def other_client(path, script):
    """Another program that uses SQLite. Unlike a fork, starting it leaves our connections open."""
    code = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(sys.argv[2])"
    subprocess.run([sys.executable, "-IS", "-c", f"{code}; db.close()", path, script], check=True)


def stored(location, run_id="r"):
    with open_store(location, create=False) as store:
        return store.read(run_id)


@linux_only
def test_commits_survive_a_search_of_the_folder_a_visitor_and_a_kill(path):
    def drive(pause):
        store = open_store(path)
        events = add(store, "r", 0)
        touch_every_file(path.parent)
        other_client(path, "SELECT * FROM runs")
        pause(events + add(store, "r", 1))

    with killed_afterwards(drive) as events:
        pass
    assert stored(path) == events


@linux_only
def test_writers_that_keep_losing_their_locks_lose_nothing(path):
    write_while_touching(path, processes=3, turns=40, reopen_every=20)


@linux_only
def test_a_reader_that_lost_its_mark_still_sees_one_moment(path):
    with open_store(path) as store:
        events = add(store, "r", 0, 50, pad="x" * 3000)
    with open_store(path) as store, store._connection.reading() as db:
        assert db.execute("SELECT version FROM summaries").fetchall() == [(50,)]
        touch_every_file(path.parent)
        other_client(path, "UPDATE log SET event = '{}'; PRAGMA wal_checkpoint")
        assert [event for (event,) in db.execute("SELECT event FROM log")] == events


@linux_only
def test_an_opener_that_lost_its_mark_still_sees_one_moment(path, monkeypatch):
    with open_store(path) as store:
        events = add(store, "r", 0, 50, pad="x" * 3000)
    seen = []

    def vet(path, db, may_be_empty):
        if not seen:
            db.begin()
            db.execute("SELECT version FROM summaries").fetchall()
            touch_every_file(path.parent)
            other_client(path, "UPDATE log SET event = '{}'; PRAGMA wal_checkpoint")
            seen.extend(event for (event,) in db.execute("SELECT event FROM log"))
            db.rollback()
        return True

    with open_store(path):
        monkeypatch.setattr("fsm.adapters._stores.sqlite.is_ours", vet)
        open_store(path).close()
    assert seen == events


def test_closing_one_store_leaves_another_on_the_same_file_safe(path):
    with open_store(path) as first:
        with open_store(path) as second:
            events = add(first, "r", 0) + add(second, "r", 1)
        other_client(path, "SELECT * FROM runs")
        events += add(first, "r", 2)
        assert stored(path) == events
    assert not Path(f"{path}-wal").exists()


def test_closing_a_store_leaves_the_programs_own_connection_its_locks(path):
    open_store(path).close()
    with closing(sqlite3.connect(path)) as theirs:
        theirs.execute("SELECT * FROM runs").fetchall()
        open_store(path).close()
        descriptors = len(os.listdir("/dev/fd"))  # noqa: PTH208
        for _ in range(5):
            open_store(path).close()
        assert len(os.listdir("/dev/fd")) <= descriptors  # noqa: PTH208
        other_client(path, "SELECT * FROM runs")
        assert Path(f"{path}-wal").exists()


def test_a_store_that_is_never_closed_ends_as_one_whole_file(tmp_path, path):
    events = add(open_store(path), "r", 0)
    gc.collect()
    assert stored(shutil.copy(path, tmp_path)) == events


@pytest.mark.parametrize("inherits", [True, False])
def test_a_forked_child_writes_on_after_its_parent_has_closed(location, inherits):
    ours, theirs = forking.Pipe()

    def work():
        mine = store if inherits else open_store(location)
        theirs.send(add(mine, "r", 1))
        theirs.recv()
        theirs.send(add(mine, "r", 2))

    with open_store(location) as store:
        events = add(store, "r", 0)
        (child := forking.Process(target=work)).start()
        assert ours.poll(30)
        events += ours.recv()
    ours.send("closed")
    child.join()
    assert child.exitcode == 0
    assert stored(location) == events + ours.recv()


def test_a_child_that_closes_an_inherited_store_does_its_parent_no_harm(location):
    with open_store(location) as store, store.hold("r"):
        events = add(store, "r", 0)
        in_children(1, lambda _: store.close())
        events += add(store, "r", 1)
        seen = in_children(1, lambda _: (stored(location), is_busy(location, "r")))
        assert seen == [(events, True)]


def test_a_fork_in_the_middle_of_another_threads_commits(location, monkeypatch, caplog):
    # The made-up events bring warnings, and a child could inherit the lock of pytest's log file.
    caplog.set_level("ERROR", "fsm.store")
    monkeypatch.setattr("support.stores.PATIENCE", 20)
    events = []
    with open_store(location) as store:
        with meanwhile(lambda: events.extend(add(store, "r", len(events)))):
            children = in_children(6, lambda number: add(store, f"child-{number}", 0))
        assert store.read("r") == events
        assert [store.read(f"child-{number}") for number in range(6)] == children


def test_a_yaml_log_is_free_once_its_writer_dies_though_a_child_forked_in_mid_write_lives(tmp_path):
    location, (reading, writing) = f"yaml:{tmp_path}", os.pipe()

    def drive(pause):
        def fork_and_wait(_):
            if os.fork() == 0:
                os.close(writing)
                os.read(reading, 1)
                os._exit(0)
            pause()

        store = open_store(location)
        add(store, "r", 0)
        os.fsync = fork_and_wait
        add(store, "r", 1)

    with killed_afterwards(drive):
        pass
    reader = threading.Thread(target=stored, args=(location,), daemon=True)
    reader.start()
    reader.join(20)
    was_blocked = reader.is_alive()
    os.close(writing)
    os.close(reading)
    assert not was_blocked


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def swap_for_a_copy(path):
    path.rename(old := path.with_name("old"))
    (shutil.copytree if old.is_dir() else shutil.copy)(old, path)


def move(path):
    path.rename(path.with_name("old"))


@pytest.mark.parametrize("part", ["new/runs", "new"])
@pytest.mark.parametrize("mishap", [remove, move, swap_for_a_copy])
def test_a_run_stops_when_its_store_is_taken_away(tmp_path, location, part, mishap):
    later = []
    stages = [fsm.Stage("a", lambda _: mishap(tmp_path / part)), fsm.Stage("b", later.append)]
    with open_store(location) as store:
        with pytest.raises(StoreError, match="moved, deleted or replaced"):
            fsm.run(fsm.Workflow("w", stages), store, run_id="r")
        for use in store.list, store.hold("q").__enter__, lambda: add(store, "q", 0):
            with pytest.raises(StoreError, match="moved, deleted or replaced"):
                use()
    assert later == []


@linux_only
def test_a_database_that_is_copied_over_is_noticed(tmp_path, path):
    open_store(tmp_path / "backup.db").close()
    with open_store(path) as store:
        add(store, "r", 0)
        os.utime(shutil.copy(tmp_path / "backup.db", path), (1, 1))
        with pytest.raises(StoreError, match="replaced"):
            add(store, "r", 1)


@linux_only
def test_an_older_copy_of_the_same_size_is_noticed(tmp_path, path):
    with open_store(path) as store:
        add(store, "r", 0)
    backup = shutil.copy(path, tmp_path / "backup.db")
    with open_store(path) as store:
        add(store, "r", 1)
    assert backup.stat().st_size == path.stat().st_size
    with open_store(path) as store:
        add(store, "r", 2)
        os.utime(shutil.copy(backup, path), (1, 1))
        with pytest.raises(StoreError, match="replaced"):
            add(store, "r", 3)
    assert path.read_bytes() == backup.read_bytes()


def test_new_dates_on_the_files_stop_nothing(path):
    events = []
    with open_store(path) as store, open_store(path) as other:
        for version in range(150):  # enough for each of them to make a checkpoint
            events += add(other if version // 50 == 1 else store, "r", version)
            for file in path.parent.iterdir():
                os.utime(file, (version, version))
    assert stored(path) == events


@linux_only
@pytest.mark.parametrize("is_restored", [False, True])
def test_a_moved_database_keeps_its_commits_and_its_successor_gets_none(path, is_restored):
    backup, moved = path.with_name("backup.db"), path.with_name("moved.db")
    open_store(backup).close()
    with open_store(path) as store:
        events = add(store, "r", 0, 3)
        path.rename(moved)
        if is_restored:
            backup.rename(path)
        with open_store(path) as successor:
            others = add(successor, "q", 0)
            store.close()
            others += add(successor, "q", 1)
            assert [summary.run_id for summary in successor.list()] == ["q"]
    assert (stored(moved), stored(path, "q")) == (events, others)
    assert_intact(path)


@linux_only
@pytest.mark.parametrize("suffix", ["-wal", "-shm"])
def test_deleting_the_wal_or_its_index_loses_no_commit(path, suffix):
    with open_store(path) as store:
        events = add(store, "r", 0)
        os.utime(path.parent, (1.5, 1.5))  # nothing in the folder has changed for long
        store.list()
        Path(f"{path}{suffix}").unlink()
        with pytest.raises(StoreError, match="parted from its -wal or -shm file"):
            open_store(path)
        with suppress(StoreError):
            events += add(store, "r", 1)
        assert len(events) == (1 if suffix == "-wal" else 2)
    assert stored(path) == events


@linux_only
def test_a_hold_outlasts_the_deletion_of_the_holds_file(tmp_path, location):
    with open_store(location) as store, store.hold("r"):
        next(tmp_path.rglob("*holds")).unlink()
        assert in_children(1, lambda _: is_busy(location, "r")) == [True]
        assert (is_busy(location, "r"), is_busy(location, "q")) == (True, False)


def test_stores_in_one_folder_hold_runs_of_the_same_id_apart(tmp_path):
    with open_store(tmp_path / "a.db") as store, store.hold("r"):
        assert not is_busy(tmp_path / "b.db", "r")


@pytest.mark.usefixtures("without_linux_locks")
class TestOnOtherSystems:
    def test_a_lost_wal_stops_the_writer_and_harms_no_later_one(self, path):
        with open_store(path) as store:
            events = add(store, "r", 0)
            touch_every_file(path.parent)
            other_client(path, "SELECT * FROM runs")
            Path(f"{path}-wal").write_bytes(b"")  # as the next process to come would
            with pytest.raises(StoreError, match="-wal was moved, deleted or replaced"):
                add(store, "r", 1)
        assert Path(f"{path}-wal").exists()
        assert stored(path) == events

    def test_a_deleted_holds_file_stops_the_holder(self, tmp_path, location):
        with open_store(location) as store, store.hold("r"):
            next(tmp_path.rglob("*holds")).unlink()
            with pytest.raises(StoreError, match="holds was moved, deleted or replaced"):
                add(store, "r", 0)

    def test_a_dropped_hold_that_another_driver_took_stops_the_first(self, path):
        def take_over(pause):
            with open_store(path) as other, other.hold("r"):
                pause()

        with open_store(path) as store, store.hold("r"):
            touch_every_file(path.parent)
            with killed_afterwards(take_over), pytest.raises(StoreError, match="has taken run"):
                add(store, "r", 0)


@pytest.mark.parametrize("auto_vacuum", ["INCREMENTAL", "NONE"])  # the second is an old store's
def test_the_file_shrinks_after_runs_are_deleted(path, auto_vacuum):
    open_store(path).close()
    other_client(path, f"PRAGMA auto_vacuum = {auto_vacuum}; VACUUM")
    with open_store(path) as store:
        runs = [add(store, f"r{number}", 0, 20, pad="x" * 9000) for number in range(10)]
    before = path.stat().st_size
    with open_store(path) as bystander:
        with open_store(path) as store:
            for number in range(9):
                store.delete(f"r{number}")
        assert path.stat().st_size < before / 5
        assert bystander.read("r9") == runs[9]
    assert_intact(path)


def test_a_hold_is_seen_without_linux_locks_and_looking_does_not_drop_it(
    location, without_linux_locks
):
    AcrossProcesses().test_a_hold_is_seen_until_its_process_is_killed(location)


@linux_only
def test_a_hold_is_seen_though_the_holds_file_was_deleted(path):
    with open_store(path) as store, store.hold("r"):
        path.with_name("runs.db-holds").unlink()
        assert in_children(1, lambda _: is_held(path, "r")) == [True]
