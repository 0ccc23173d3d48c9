"""Faults of the medium, on both stores that live on disk."""

import errno
import fcntl
import gc
import os
import resource
import shutil
import stat
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import fsm
from fsm import StoreError
from fsm.adapters import open_store
from support.stores import add, contents, forking, in_children, is_busy, killed_afterwards

NOBODY = 65534


@contextmanager
def room_for(size):
    """No file can grow past `size`: the write is cut short and then fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def read_only(folder):
    """Root may write anywhere, so for the block it becomes a user who may not."""
    paths = [folder, *folder.rglob("*")]
    modes = [stat.S_IMODE(path.stat().st_mode) for path in paths]
    for path in paths:
        path.chmod(0o555 if path.is_dir() else 0o444)
    as_root = os.getuid() == 0
    if as_root:
        os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        if as_root:
            os.setresuid(0, 0, 0)
        for path, mode in zip(paths, modes, strict=True):
            path.chmod(mode)


@pytest.fixture
def tmp_path():
    """Outside pytest's own folder, which no other user may enter."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder).resolve()


def test_a_full_disk_loses_nothing_and_writing_goes_on_once_there_is_room(location):
    with open_store(location) as store:
        events = add(store, "r", 0)
        with room_for(200_000):
            for run_id, expected in ("r", 1), ("new", 0):
                with pytest.raises(StoreError, match=r"cannot write to the store .*new/runs: "):
                    add(store, run_id, expected, 3, value="x" * 100_000)
            assert store.read("r") == events
            assert [summary.version for summary in store.list()] == [1]
        events += add(store, "r", 1)
        add(store, "new", 0)
    with open_store(location) as store:
        assert store.read("r") == events


def test_a_store_that_a_full_disk_kept_from_being_made_can_be_made_later(location):
    with room_for(0), pytest.raises(StoreError, match="cannot open the store"):
        open_store(location)
    with open_store(location) as store:
        assert add(store, "r", 0) == store.read("r")


@pytest.mark.parametrize("writer_was_killed", [False, True])
def test_a_read_only_store_is_read_and_left_untouched(tmp_path, location, writer_was_killed):
    def write(pause):
        with open_store(location) as store:
            events = add(store, "r", 0, 2)
            if writer_was_killed:
                pause(events)
        pause(events)

    open_store(location).close()
    with killed_afterwards(write) as events:
        pass
    before = contents(tmp_path)
    with read_only(tmp_path), open_store(location) as store:
        assert store.read("r") == events
        assert [summary.run_id for summary in store.list()] == ["r"]
        for change in (
            lambda: add(store, "r", 2),
            lambda: add(store, "new", 0),
            lambda: store.delete("r"),
            lambda: store.hold("r").__enter__(),
        ):
            with pytest.raises(StoreError, match=r"cannot write to .*(read-only|denied)"):
                change()
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_eight_processes_create_a_store_at_once(location):
    start = forking.Barrier(8)

    def create(number):
        for turn in range(20):
            start.wait(30)
            with open_store(f"{location}-{turn}") as store:
                add(store, f"r{number}", 0)

    open_store(location).close()  # imports what the children need, once
    in_children(8, create)
    for turn in range(20):
        with open_store(f"{location}-{turn}") as store:
            assert len(store.list()) == 8


def test_holds_cost_two_descriptors_and_survive_a_copy_of_the_folder(tmp_path, location):
    gc.collect()
    with open_store(location) as store:
        descriptors = len([*Path("/dev/fd").iterdir()])
        with store.hold("a"), store.hold("b"), store.hold("c"):
            assert len([*Path("/dev/fd").iterdir()]) == descriptors + 2
        assert len([*Path("/dev/fd").iterdir()]) == descriptors
        with store.hold("b"):
            shutil.copytree(tmp_path / "new", tmp_path / "copy")
            assert in_children(1, lambda _: is_busy(location, "b")) == [True]


def test_a_run_that_another_process_holds_is_busy_until_that_is_killed(location):
    def drive(pause):
        with open_store(location) as store, store.hold("r"):
            pause()

    with killed_afterwards(drive):
        assert is_busy(location, "r")
    assert not is_busy(location, "r")


def workflow(executed):
    def work(attempt):
        executed.append(attempt.stage)
        return "x" * 30_000

    return fsm.Workflow("flow", [fsm.Stage(f"s{number}", work) for number in range(10)])


def test_a_run_stopped_by_a_full_disk_resumes_and_redoes_only_what_was_not_recorded(location):
    executed = []
    flow = workflow(executed)
    with open_store(location) as store:
        with room_for(200_000), pytest.raises(StoreError, match="cannot write to the store"):
            fsm.run(flow, store, run_id="r")
        recorded = len(fsm.load(store, "r").outputs)
        assert 0 < recorded >= len(executed) - 1
        executed.clear()
        assert fsm.run(flow, store, run_id="r").status == "done"
    assert executed == [f"s{number}" for number in range(recorded, 10)]


def test_a_run_on_a_read_only_store_can_be_loaded_and_no_work_starts(tmp_path, location):
    executed = []
    with open_store(location) as store:
        finished = fsm.run(workflow([]), store, run_id="old")
        fsm.load(store, "old")  # imports what loading needs, while we still may
    with read_only(tmp_path), open_store(location) as store:
        assert fsm.load(store, "old").outputs == finished.outputs
        with pytest.raises(StoreError, match="cannot write to the store"):
            fsm.run(workflow(executed), store, run_id="new")
    assert executed == []


def test_an_append_that_does_not_fit_leaves_room_for_those_that_do(location):
    with open_store(location) as store, store.hold("r"):
        events = add(store, "r", 0, value="x" * 300_000)
        with room_for(500_000):
            with pytest.raises(StoreError):
                add(store, "r", 1, value="x" * 600_000)
            events += add(store, "r", 1, note="that did not fit")
            store.require_room(100_000)
            events += add(store, "r", 2, value="x" * 99_000)
        with pytest.raises(StoreError, match="the disk is full"):
            store.require_room(1 << 60)
        assert store.read("r") == events


def test_a_folder_named_fsm_that_we_make_is_ignored_by_git(tmp_path):
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=tmp_path, text=True)

    git("init", "-q")
    (tmp_path / "theirs/.fsm").mkdir(parents=True)
    for location in "sqlite:{}/.fsm/runs.db", "yaml:{}/a/.fsm/runs", "yaml:{}/theirs/.fsm/runs":
        open_store(location.format(tmp_path)).close()
    assert git("status", "--porcelain") == "?? theirs/\n"


@pytest.mark.parametrize("failure", [None, errno.ENOTSUP, errno.EIO])
def test_a_yaml_append_flushes_the_drive_where_the_system_can(tmp_path, monkeypatch, failure):
    calls = []

    def full_sync(descriptor, command):
        calls.append(command)
        if failure:
            raise OSError(failure, os.strerror(failure))

    with open_store(f"yaml:{tmp_path}") as store:
        add(store, "r", 0)
        monkeypatch.setattr(fcntl, "F_FULLFSYNC", "full", raising=False)
        monkeypatch.setattr(fcntl, "fcntl", full_sync)
        monkeypatch.setattr(os, "fsync", lambda _: calls.append("plain"))
        if failure == errno.EIO:
            with pytest.raises(StoreError, match="Input/output error"):
                add(store, "r", 1)
        else:
            add(store, "r", 1)
    assert calls == (["full", "plain"] if failure == errno.ENOTSUP else ["full"])


@pytest.mark.parametrize("location", ["sqlite:{}/runs.db", "yaml:{}/runs"])
@pytest.mark.parametrize("fault", [read_only, lambda _: room_for(1)], ids=["read-only", "full"])
def test_a_released_store_that_cannot_be_written_is_searched_and_loaded(tmp_path, location, fault):
    released = Path(__file__).parents[2] / "specs" / "stores" / "format-1"
    with open_store(location.format(shutil.copytree(released, tmp_path / "first"))) as store:
        expected = repr(fsm.find(store)), fsm.load(store, "crashed")  # and all is imported
    folder = shutil.copytree(released, tmp_path / "copy")

    with fault(tmp_path), open_store(location.format(folder), create=False) as store:
        assert (repr(fsm.find(store)), fsm.load(store, "crashed")) == expected
        assert [run.run_id for run in fsm.find(store, activity="orphaned")] == ["crashed"]
        assert store.shared_records() == {}
        with pytest.raises(StoreError, match="cannot write to"):
            store.update_record("name", lambda _: "text")
