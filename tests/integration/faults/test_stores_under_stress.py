"""The stores on disk with real processes, real kills and a real disk that fills up."""

import errno
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
from support.stores import (
    add,
    assert_intact,
    forking,
    in_children,
    meanwhile,
    touch_every_file,
    write_while_touching,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's locks and mounts")


@pytest.mark.parametrize("reopen_every", [1, 25, 150])
def test_writers_that_keep_losing_their_locks_lose_nothing(tmp_path, reopen_every):
    write_while_touching(tmp_path / "runs.db", processes=4, turns=150, reopen_every=reopen_every)


@pytest.mark.parametrize("system", ["linux", "other"])
def test_no_acknowledged_commit_is_lost_to_copies_forks_and_kills(tmp_path, monkeypatch, system):
    path, chance = tmp_path / "store/runs.db", random.Random(1)
    if system == "other":
        monkeypatch.setattr("fsm.adapters._stores.locks.AVAILABLE", False)

    def write(run_id, report):
        sys.setswitchinterval(0.0001)
        version = 0
        with meanwhile(lambda: touch_every_file(path.parent)):
            while True:
                try:
                    with open_store(path) as store:
                        with suppress(fsm.RunNotFoundError):
                            version = len(store.read(run_id))
                        for turn in range(15):
                            add(store, run_id, version, pad="x" * 3000)
                            report.send(version := version + 1)
                            if turn == 7:
                                os.waitpid(os.fork() or os._exit(0), 0)
                except fsm.StoreError as error:
                    if system == "linux" or "-wal was moved" not in str(error):
                        report.send(repr(error))

    def start(run_id):
        receiver, sender = forking.Pipe(duplex=False)
        (child := forking.Process(target=write, args=(run_id, sender))).start()
        sender.close()
        return run_id, child, receiver

    def kill(run_id, child, receiver, after):
        reports = [receiver.recv() for _ in range(after)]
        child.kill()
        child.join()
        with suppress(EOFError):
            while True:
                reports.append(receiver.recv())
        assert [report for report in reports if isinstance(report, str)] == []
        acknowledged[run_id] = reports[-1]

    open_store(path).close()
    acknowledged, writers = {}, [start(f"first-{number}") for number in range(3)]
    try:
        for trial in range(30):
            kill(*writers.pop(chance.randrange(3)), after=chance.randint(1, 30))
            writers.append(start(f"r{trial}"))
    finally:
        for _, child, _ in writers:
            os.kill(child.pid, signal.SIGKILL)
            child.join()
    with open_store(path) as store:
        for run_id, version in acknowledged.items():
            assert len(store.read(run_id)) >= version
    assert_intact(path)


@pytest.fixture(params=["tmpfs", "ext4"])
def disk(request, tmp_path):
    """A file system of 16 MB."""
    folder, image = tmp_path / "disk", tmp_path / "image"
    folder.mkdir()
    commands = {
        "tmpfs": [["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]],
        "ext4": [["mkfs.ext4", "-q", image, "16M"], ["mount", "-o", "loop", image, folder]],
    }
    for command in commands[request.param]:
        if not shutil.which(command[0]) or subprocess.run(command, check=False).returncode:
            pytest.skip(f"cannot mount {request.param} here")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, leaving=0):
    with (disk / "filler").open("ab", buffering=0) as filler:
        for size in 1 << 16, 1 << 10:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                while True:
                    filler.write(bytes(size))
            os.fsync(filler.fileno())
        filler.truncate(filler.tell() - leaving)


def command(location, *arguments):
    program = Path(sys.executable).with_name("fsm")
    ended = subprocess.run(
        [program, *arguments, "--store", location, "--json"], capture_output=True, check=False
    )
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


def flow(work):
    return fsm.Workflow("w", [fsm.Stage("s", work)])


def finish_runs(location, count, size=100_000, name="r"):
    with open_store(location) as store:
        for number in range(count):
            fsm.run(flow(lambda _: "x" * size), store, run_id=f"{name}{number}")


@pytest.mark.parametrize("kind", ["sqlite", "yaml"])
def test_a_disk_with_no_byte_free_starts_no_work_and_can_be_listed_and_pruned(disk, kind):
    location, started = f"{kind}:{disk}/runs", []
    finish_runs(location, 30)
    with open_store(location) as store:
        unfinished = add(store, "unfinished", 0, 30, pad="x" * 100_000)
    fill(disk)
    with open_store(location) as store:
        assert len(store.list()) == 31
        with pytest.raises(fsm.StoreError, match="the disk is full"):
            fsm.run(flow(started.append), store, run_id="new")
    assert started == []
    assert len(command(location, "prune", "--older-than", "0s", "--yes")["runs"]) == 30
    assert shutil.disk_usage(disk).free > 1_000_000
    with open_store(location) as store:
        assert store.read("unfinished") == unfinished
        assert fsm.run(flow(started.append), store, run_id="new").status == "done"


@pytest.mark.parametrize("size", [2_000, 50_000, 700_000])
def test_a_store_that_filled_the_disk_itself_can_be_pruned(disk, size):
    path = disk / "runs.db"
    finish_runs(path, 30)
    fill(disk, leaving=2_000_000)

    def write_until_full(_):
        store, version = open_store(path), 0
        with pytest.raises(fsm.StoreError):
            while True:
                version += len(add(store, "long", version, pad="x" * size))
        return version + len(add(store, "long", version, note="that did not fit"))

    (version,) = in_children(1, write_until_full)  # which leaves its WAL behind
    fill(disk)
    assert len(command(path, "prune", "--older-than", "0s", "--yes")["runs"]) == 30
    assert shutil.disk_usage(disk).free > 1_000_000
    with open_store(path) as store:
        assert len(store.read("long")) == version
    assert_intact(path)


def test_a_store_of_the_first_release_is_listed_with_no_room_and_pruned_with_little(disk):
    path = disk / "runs.db"
    finish_runs(path, 40)
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    Path(f"{path}-spare").unlink(missing_ok=True)
    fill(disk)
    assert len(command(path, "list")) == 40
    fill(disk, leaving=128 * 1024)
    assert len(command(path, "prune", "--older-than", "0s", "--yes")["runs"]) == 40
    assert path.stat().st_size < 100_000
    assert_intact(path)
